import pytest

from gatepress.text.front_matter import read_post
from gatepress.text.front_matter_edits import with_fields

FIELDS = ":Date: 2027-03-01 10:20\n:summary:\n    Two\n    lines\n\n:status: draft\n"


@pytest.mark.parametrize("path", ["a.rst", ""])
@pytest.mark.parametrize(
    "top",
    [
        f"Herons\n######\n\n{FIELDS}",
        f"Herons\n------\n{FIELDS}",
        f"\n========\n Herons\n========\n\nA subtitle\n----------\n\n{FIELDS}",
        f".. -*- coding: utf-8 -*-\n\n.. _herons:\n\nHerons\n~~~~~~ \n\n.. A note\n\n{FIELDS}",
        f"{FIELDS}\nHerons\n******\n",
        f":title: Herons\n{FIELDS}",
    ],
)
def test_the_title_and_the_fields_are_read(top, path):
    post = read_post(f"{top}\nWords.\n\n:later: no\n", path)
    assert post.front_matter == {
        "title": "Herons",
        "date": "2027-03-01 10:20",
        "summary": "Two lines",
        "status": "draft",
    }
    assert (post.title, post.body) == ("Herons", "\nWords.\n\n:later: no\n")
    assert top.split("\n")[post.line_of("status") - 1] == ":status: draft"


@pytest.mark.parametrize(("text", "path"), [(":tada: Out now\n", ""), (":date: Friday\n", "a.md")])
def test_an_emoji_in_markdown_is_no_field(text, path):
    assert read_post(text, path).head is None


@pytest.mark.parametrize(
    ("before", "fields", "after"),
    [
        (
            f"Herons\n######\n\n{FIELDS}\nWords.\n",
            {"date": "2026-01-02", "summary": "null", "draft": "null", "tags": ["a", "b"]},
            "Herons\n######\n\n:date: 2026-01-02\n\n:status: draft\n:tags: a, b\n\nWords.\n",
        ),
        ("A\n=\nWords.", {"status": "published"}, "A\n=\n\n:status: published\n\nWords.\n"),
        ("==\nAb\n==\n\nWords.\n", {"title": "하루 1"}, "======\n하루 1\n======\n\nWords.\n"),
        ("Words.\n", {"title": "A: b"}, ":title: A: b\n\nWords.\n"),
        ("---\na: 1\n---\nWords.\n", {"a": "2"}, "---\na: 2\n---\nWords.\n"),
    ],
)
def test_fields_are_set_in_kind(before, fields, after):
    assert with_fields(before, fields, "a.rst") == after
