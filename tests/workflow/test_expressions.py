import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gatepress.errors import BadValue
from gatepress.workflow import expressions, rendering
from gatepress.workflow.expressions import render, render_file

NAMES = {
    "steps": {"feed": {"items": [1, 2], "none": None}},
    "vars": {
        "code": "{{ 7 * 7 }}",
        "time": "2027-03-02T04:00:00+09:00",
        "site": "https://a.test/b",
    },
}


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("{{ steps.feed.items }}", [1, 2]),
        ("{{ steps.feed.items[0] }}{{ steps.feed.items[1] }}", "12"),
        ("{{ vars.code }}", "{{ 7 * 7 }}"),
        ("a {{ vars.code }}", "a {{ 7 * 7 }}"),
        ("[{{ steps.feed.none }}] {{ true }}", "[] true"),
        ("{{ vars.absent | default('x') }}", "x"),
        ("{{ vars.time | date }}", "2027-03-02"),
        ("{{ vars.time | date('%H:%M %z') }}", "04:00 +0900"),
        ('{{ "L\'été: C++ & ../Go!" | slug }}', "lete-c-go"),
        ("{{ '하루 공부 हिन्दी' | slug }}", "하루-공부-हिन्दी"),
        ("{{ 'Party 🎉: \"now\"' | yaml }}", '"Party 🎉: \\"now\\""'),
    ],
)
def test_values(source, value):
    assert render(source, NAMES) == value


@pytest.mark.parametrize(
    "source",
    [
        "{{ vars.absent }}",
        "{{ [vars.absent] }}",
        "a {{ vars.absent }}",
        "{{ vars.code.__class__.__mro__ }}",
        "{{ steps.feed.items.append(3) }}",
        "{{ cycler.__init__.__globals__ }}",
        "{{ 1 / 0 }}",
        "{{ [namespace()] }}",
        "{{ '?!' | slug }}",
        "{{ 'soon' | date }}",
    ],
)
def test_expressions_are_strict_and_sandboxed(source):
    with pytest.raises(BadValue):
        render(source, NAMES)


def test_a_markdown_heading_id_opens_no_comment(tmp_path):
    text = "# One {#one}\n\nKept\n\n# Two {#two#}\n{% raw %}{{< figure >}}{% endraw %}\n"
    (tmp_path / "t").write_text("{## Dropped ##}" + text)
    assert render_file(tmp_path, "t", {}) == text.replace("{% raw %}", "").replace(
        "{% endraw %}", ""
    )


def test_a_template_can_include_another(tmp_path):
    (tmp_path / "a").write_text("{% include 'b' %}!")
    (tmp_path / "b").write_text("{{ steps.feed.items | sum }}")
    assert render_file(tmp_path, "a", NAMES) == "3!"


def test_a_value_in_a_url_stays_text():
    source = "{{ vars.site }}/{{ 'a b/c?d#e 100%' }}?q={{ 'x&y=z' }}"
    assert rendering.url(source, NAMES) == "https://a.test/b/a%20b/c%3Fd%23e%20100%25?q=x%26y%3Dz"


@given(st.text())
def test_the_yaml_filter_reads_back_any_text(text):
    assert yaml.safe_load("title: " + render("{{ text | yaml }}", {"text": text})) == {
        "title": text
    }


BITS = [
    "{{ vars.a }}",
    "{{vars.n}}",
    "{{ vars.items }}",
    "{{ item }}",
    "{{ vars.no }}",
    "{{ vars.yes }}",
]
BITS += [*"{}%#-\n\r\x0b\u2028 a/", "{{", "}}", "{##", "{% raw %}"]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(BITS), max_size=6).map("".join), st.text(max_size=5))
def test_a_lookup_gives_what_jinja_would(source, value):
    names = {"vars": {"a": value, "n": 7, "items": "{{ 1 }}", "yes": True}, "item": "x"}
    if pieces := rendering.looked_up(source, names):
        assert rendering.text(source, names) == expressions.render(source, names)
        assert list(map(str, pieces)) == expressions.url_pieces(source, names)
