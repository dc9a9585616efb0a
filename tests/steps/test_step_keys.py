"""The keys that every step takes."""

import pytest
from harness.sites import POST, WRITE_POST, step

WRITE = step("write", WRITE_POST)


def when(condition, base):
    return base | {"if": condition}


def test_a_failure_skips_the_rest_with_the_reason(site):
    site.workflow(checks=[step("lint", "echo Bad >&2; exit 2"), step("build", "true")])
    run = site.run().failed_at("lint")
    assert run.classes == ("verification", "requires_change", "local_draft_only")
    assert run.verification == {
        **dict.fromkeys(("scope", "whitespace", "secrets", "rules"), "pass"),
        "lint": "fail",
        "build": "skipped",
        "remote_head": "skipped",
    }
    assert run.evidence("build") == {"reason": "Not reached: lint failed."}


def test_a_false_condition_skips_a_step_and_its_outputs_are_null(site):
    site.workflow(
        vars={"cover": "false"},
        draft=[WRITE, when("vars.cover", step("cover", "false"))],
        checks=[
            when("steps.cover.path", step("image", "false")),
            when(
                "steps.cover.result == 'skipped' and steps.cover.path is none", step("ok", "true")
            ),
        ],
    )
    run = site.run().ended("success")
    assert [run.results(name) for name in ("cover", "image", "ok")] == [
        ["skipped"],
        ["skipped"],
        ["pass"],
    ]


def test_for_each_runs_every_item_and_the_worst_result_wins(site):
    each = step("each", ["test", "{{ item }}", "!=", "b"], for_each="vars.letters")
    run = site.workflow(vars={"letters": ["a", "b", "c"]}, checks=[each]).run().failed_at("each")
    assert (run.results("each"), run.verification["each"]) == (["pass", "fail", "pass"], "fail")


def test_for_each_gives_a_list_of_outputs(site):
    out = 'echo "{\\"n\\": $N}" > "$GATEPRESS_OUTPUT"'
    each = step("each", out, env={"N": "{{ item * 2 }}"}, for_each="[1, 2, 3]")
    echo = step("echo", ["echo", "{{ steps.each.each | map(attribute='n') }}"])
    run = site.workflow(draft=[WRITE, when("item != 2", each), echo | {"if": "false"}]).run()
    assert run.results("each") == ["pass", "skipped", "pass"]
    run = site.workflow(draft=[each, echo]).run()
    assert run.evidence("echo")["output_tail"] == "2 4 6"


@pytest.mark.parametrize(
    ("phase", "result", "code"), [("checks", "skipped", 0), ("probes", "inconclusive", 3)]
)
def test_for_each_over_nothing_proves_nothing(site, phase, result, code):
    run = site.workflow(**{phase: [step("each", "true", for_each="[]")]}).run()
    assert (run.verification["each"], run.code) == (result, code)


def test_for_each_refuses_text(site):
    run = site.workflow(checks=[step("each", "true", for_each="'abc'")]).run().failed_at("each")
    assert "gives text" in run.failure["message"]


def test_a_retry_starts_from_the_last_checkpoint(site):
    spoil = f"echo Half >> {POST}; echo x > content/half.md; rm content/index.md; exit 1"
    agent = step("agent", f"{site.once(spoil)}; echo Whole >> {POST}", retries=2, interval="1ms")
    run = site.workflow(draft=[WRITE, agent]).run().ended("success")
    assert [(a["attempt"], a["result"]) for a in run.attempts("agent")] == [
        (1, "fail"),
        (2, "pass"),
    ]
    assert run.trace["scope"]["files"] == [POST]
    assert site.published(POST).endswith("ships.\nWhole")
    assert [(r["step"], r["recoverability"]) for r in run.trace["recovered"]] == [
        ("agent", "retried_and_succeeded")
    ]


def test_retries_run_out(site):
    run = site.workflow(checks=[step("no", "false", retries=2, interval="1ms")]).run()
    assert (run.failed_at("no").results("no"), run.trace["recovered"]) == (["fail"] * 3, [])


def test_the_timeout_covers_all_retries(site):
    slow = step("slow", "sleep 600", retries=5, interval="1ms", timeout="300ms")
    assert site.workflow(checks=[slow]).run().results("slow") == ["fail"]


def test_an_optional_failure_warns_and_is_undone(site):
    spoil = f"mkdir content/img; echo x > content/img/a.png; echo Cover >> {POST}; exit 1"
    run = site.workflow(draft=[WRITE, step("cover", spoil, optional=True)]).run().ended("success")
    assert (run.results("cover"), run.trace["scope"]["files"]) == (["warn"], [POST])
    assert "Cover" not in site.published(POST)
    assert "cover warned" in run.trace["summary"]


def test_an_optional_check_that_rewrites_and_fails_is_undone(site):
    site.workflow(checks=[step("style", f"echo x > {POST}; exit 1", optional=True)])
    assert site.run().ended("success").verification["style"] == "warn"


@pytest.mark.parametrize(("decider", "outcome"), [("true", "success"), ("false", "failed")])
def test_a_fallback_decides_in_place_of_an_inconclusive_gate(site, decider, outcome):
    visual = step("visual", "exit 77", inconclusive_on=[77], fallback=step("manual", decider))
    run = site.workflow(checks=[visual]).run()
    assert run.outcome == outcome
    assert run.verification["visual"] == "inconclusive"
    assert run.verification["manual"] == ("pass" if decider == "true" else "fail")


def test_a_fallback_does_not_overrule_a_failure(site):
    run = site.workflow(checks=[step("gate", "false", fallback=step("manual", "true"))]).run()
    assert run.failed_at("gate").attempts("manual") == []


@pytest.mark.parametrize("keys", [{}, {"fallback": when("false", step("manual", "true"))}])
def test_an_inconclusive_gate_stops_the_run(site, keys):
    run = site.workflow(checks=[step("gate", "exit 77", inconclusive_on=[77], **keys)]).run()
    assert (run.failed_at("gate").verification["gate"], site.subjects) == ("inconclusive", [])


def test_parallel_checks_run_together_and_all_are_heard(site):
    def meeting(mine, other, ending):
        wait = f"until test -e {site.root}/{other}; do sleep 0.01; done"
        return step(mine, f"touch {site.root}/{mine}; {wait}; {ending}", parallel=True)

    site.workflow(checks=[meeting("a", "b", "false"), meeting("b", "a", "true"), step("c", "true")])
    run = site.run().failed_at("a")
    assert [run.verification[name] for name in "abc"] == ["fail", "pass", "skipped"]


def test_a_workflow_without_a_repo_runs_in_the_projects_folder(site):
    site.workflows(post={"draft": [step("note", "pwd > here")], "checks": [step("ok", "true")]})
    run = site.run().ended("success")
    assert (site.project / "here").read_text() == f"{site.project}\n"
    assert (run.trace["scope"]["checkout"], run.verification) == ("none", {"ok": "pass"})


def test_a_workflow_without_a_commit_pushes_nothing(site):
    run = site.workflow(commit=None, checks=[step("ok", f"test -e {POST}")]).run().ended("success")
    assert (site.subjects, site.drafts, run.trace["effects"]) == ([], "", [])


def test_the_summary_says_what_was_not_checked(site):
    summary = site.workflow().run().trace["summary"]
    assert "its deploy was not checked, the public page was not checked" in summary


def test_for_each_takes_a_plain_list(site):
    run = site.workflow(checks=[step("each", ["echo", "{{ item }}"], for_each=["a", "b"])]).run()
    assert [each["evidence"]["output_tail"] for each in run.attempts("each")] == ["a", "b"]


@pytest.mark.parametrize("name", ["commit", "push", "isolate", "memory"])
def test_a_check_may_have_the_name_of_one_of_the_engines_steps(site, name):
    run = site.workflow(checks=[step(name, "false", optional=True)]).run().ended("success")
    assert run.trace["summary"].endswith(f"; {name} warned.")
    proved = site.gatepress("show", "last").out.partition("Proved")[2].partition("Evidence")[0]
    assert [line.split()[0] for line in proved.splitlines() if line.split()[1:2] == [name]] == [
        "warn"
    ]
    failed = site.workflow(draft=[step("write", "false")], checks=[step(name, "true")]).run()
    assert failed.verification[name] == "skipped"


@pytest.mark.parametrize(
    ("condition", "runs"),
    [
        ("vars.x", False),
        ("not vars.x", True),
        ("not vars.x | upper", True),
        ("vars.x and vars.y", False),
        ("vars.x or vars.y", True),
        ("not (vars.x or not vars.y)", True),
        ("vars.x == 'no'", True),
    ],
)
def test_a_word_for_false_is_false_in_each_part_of_a_condition(site, condition, runs):
    check = step("maybe", "true") | {"if": condition}
    run = site.workflows(post={"vars": {"x": "no", "y": "yes"}, "checks": [check]}).run()
    assert run.results("maybe") == ["pass" if runs else "skipped"]
