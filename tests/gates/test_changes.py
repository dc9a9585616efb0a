"""The `changes` check, and `review_if`."""

import pytest
from harness.pictures import picture
from harness.sites import POST, WRITE_POST, step, write

OLD = "content/old.md"


def changes(**options):
    return [{"name": "shape", "uses": "changes", **options}]


@pytest.mark.parametrize(
    ("draft", "options", "problem"),
    [
        (
            WRITE_POST,
            {"only": ["{{ vars.post }}", "img/**"], "max_files": 1, "min_words": 10},
            None,
        ),
        (WRITE_POST, {"min_words": 11}, f"{POST} has 10 words"),
        (f"{WRITE_POST}; echo x >> {OLD}", {"only": POST}, f"changed {OLD}, and may change only"),
        (f"{WRITE_POST}; echo x >> {OLD}", {"max_files": 1}, "2 files; the most is 1"),
        (f"echo x > {OLD}", {"max_removed_lines": 2}, f"removed 3 lines from {OLD}"),
        (f"printf '\\nfour five\\n' >> {OLD}", {"max_removed_lines": 0, "min_words": 3}, None),
        (f"printf 'more\\n' >> {OLD}", {"max_removed_lines": 0}, "removed 1 line"),
        ("printf '\\0b' > content/a.png", {"max_removed_lines": 0}, "from content/a.png"),
        (
            f"echo '*.md -diff' > content/.gitattributes; echo x > {OLD}",
            {"max_removed_lines": 2},
            "removed 3 lines",
        ),
        (f"printf 'x\\0\\n' > {OLD}", {"max_removed_lines": 2}, "removed 3 lines"),
        (f"printf 'if a<b:\\n\\none two\\n\\n> three\\n' > {POST}", {"min_words": 5}, None),
        (f"echo 'ผู้เฝ้าประภาคารนับเรือสิบเอ็ดลำ' > {POST}", {"min_words": 6}, None),
        ("echo x > content/data.json", {"min_words": 1}, "has 0 words"),
        (f"echo '灯台守は十一隻の船を数えた。' > {POST}", {"min_words": 13}, None),
        (
            f"printf -- '---\\ntitle: A b\\n---\\n<!-- e f -->\\n- I cannot. [x](a/b)\\n' > {POST}",
            {"min_words": 4},
            "has 3 words",
        ),
    ],
)
def test_the_draft_is_held_to_its_shape(site, draft, options, problem):
    site.commit({OLD: "one\ntwo\nthree", "content/a.png": b"\0a"})
    site.workflow(draft=[step("write", draft)], checks=changes(**options), vars={"post": POST})
    if problem:
        assert problem in site.run().failed_at("shape").failure["message"]
    else:
        assert site.run().ended("success").results("shape") == ["pass"]


def test_a_queues_move_removes_no_line(site):
    site.commit({"queue/a.md": "# A\n\nText\n"})
    site.workflow(
        draft=[{"name": "post", "uses": "queue", "from": "queue/**", "to": "content"}],
        checks=changes(only="content/**", max_files=1, max_removed_lines=0),
        commit={"paths": ["queue/**", "content/**"]},
    ).run().ended("success")


def test_it_needs_an_option(site):
    assert "could never fail" in site.workflow(checks=changes()).gatepress("validate").err


@pytest.mark.parametrize(
    ("condition", "outcome"),
    [
        ("run.warnings", "waiting"),
        ("steps.lint.result == 'pass'", "success"),
        ("run.added_lines > 2", "waiting"),
        ("run.removed_lines > 0", "success"),
        ("run.posts[0].front_matter.absent.more", "failed"),
    ],
)
def test_review_if_is_judged_after_the_checks(site, condition, outcome):
    site.workflow(checks=[step("lint", "false", optional=True)], review_if=condition)
    assert ("A real run would wait" in site.run("--dry-run").decisions) == (outcome == "waiting")
    assert (site.run().outcome, len(site.subjects)) == (outcome, outcome == "success")
    if outcome == "waiting":
        site.gatepress("approve", "last", "--json").ended("success")


def test_a_draft_that_a_person_sent_back_waits_for_them_again(site):
    draft = [step("write", f'{WRITE_POST}; test -s "$GATEPRESS_FEEDBACK" || echo Long >> {POST}')]
    site.workflow(draft=draft, repair=1, review_if="run.added_lines > 3").run().ended("waiting", 4)
    site.gatepress("reject", "last", "--feedback", "Shorter", "--json").ended("waiting", 4)


def test_a_steps_reason_is_what_was_not_yet_known_and_images_are_artifacts(site):
    write(site.root, {"cover.png": (cover := picture())})
    site.workflow(
        draft=[step("write", f"{WRITE_POST}; cp {site.root}/cover.png content")],
        checks=[step("build", "true", reason="Whether the new page builds")],
    )
    run = site.run().ended("success")
    before = run.attempts("build")[0]["state_change"]["before"]
    assert before == "Not yet known: Whether the new page builds."
    assert [each.read_bytes() for each in run.artifacts("image")] == [cover]


def test_a_renamed_post_has_no_new_words(site):
    site.commit({OLD: "one two three\n"})
    commit = {"paths": ["content/**"], "allow": ["add", "delete"]}
    site.workflow(
        draft=[step("write", f"mv {OLD} {POST}")], checks=changes(min_words=1), commit=commit
    )
    assert "has 0 words" in site.run().failed_at("shape").failure["message"]
