import pytest
from harness.models import ENV, Model, messages_of
from harness.sites import NEXT_DAY, POST, step, write

LINT = step("lint", "! grep -rn BAD content")
AGENT = step(
    "agent",
    'if test -s "$GATEPRESS_FEEDBACK"; then cat "$GATEPRESS_FEEDBACK" >> ../heard; sed '
    f'-i s/BAD/good/ {POST}; else echo "BAD words" > {POST}; fi',
)


def heard(site):
    return next((site.root / "state").rglob("heard")).read_text()


def with_model(site, model, **keys):
    write(site.project, {"prompt.j2": "Write."})
    draft = [NEXT_DAY[0], model.step(to="{{ steps.day.path }}")]
    return site.workflow(**{"draft": draft, "checks": [LINT], "repair": 2} | keys)


def test_a_model_continues_its_conversation_with_the_evidence(site, server):
    model = Model(server, "# BAD one", "# BAD two", "# Good")
    run = with_model(site, model).run(env=ENV).ended("success")
    assert (site.published("content/day1.md"), site.subjects) == ("# Good", ["Add a post"])
    assert [role for role, _ in model.said()] == ["user", "assistant"] * 2 + ["user"]
    assert "content/day1.md:1:# BAD two" in model.said()[-1][1]
    assert (run.results("day"), run.results("lint")) == (["pass"], ["fail", "fail", "pass"])
    assert [(f["step"], f["recoverability"]) for f in run.trace["recovered"]] == [
        ("lint", "retried_and_succeeded")
    ] * 2
    said = messages_of(run)
    assert [each["parent"] for each in said[1:]] == [each["id"] for each in said[:-1]]
    drafts = [
        each["verification_status"] for each in run.trace["artifacts"] if each["kind"] == "draft"
    ]
    assert drafts == ["failed", "failed", "verified"]


@pytest.mark.parametrize("repair", [0, 2])
def test_a_draft_that_stays_bad_is_never_pushed(site, server, repair):
    run = (
        with_model(site, model := Model(server, "# BAD"), repair=repair)
        .run(env=ENV)
        .failed_at("lint")
    )
    assert (len(model.asked), site.subjects, run.trace["recovered"]) == (repair + 1, [], [])
    assert ("sent back 2 times" in run.trace["summary"]) == bool(repair)


def test_an_agent_hears_every_failed_check_and_their_debris_stays_out(site):
    other = step("build", f"touch content/debris.html; ! grep -q BAD {POST}", parallel=True)
    run = site.workflow(draft=[AGENT], checks=[LINT | {"parallel": True}, other], repair=1).run()
    assert run.ended("success").trace["scope"]["files"] == [POST]
    assert site.published(POST) == "good words"
    for words in ('"lint" failed', f"{POST}:1:BAD words", '"build" failed'):
        assert words in heard(site)


def test_a_built_in_gate_sends_the_draft_back_too(site):
    agent = step(
        "agent",
        f'echo ok > {POST}; if test -s "$GATEPRESS_FEEDBACK"; then rm '
        "notes; else echo x > notes; fi",
    )
    run = site.workflow(draft=[agent], repair=1).run().ended("success")
    assert (run.trace["recovered"][0]["step"], "notes" in site.files) == ("scope", False)


@pytest.mark.parametrize(
    "check",
    [
        step("lint", "no-such-tool"),
        step("lint", "exit 9", inconclusive_on=9),
        step("lint", "sleep 9", timeout="50ms"),
    ],
)
def test_what_is_not_the_drafts_fault_is_not_sent_back(site, check):
    run = site.workflow(draft=[AGENT], checks=[check], repair=3).run().failed_at("lint")
    assert run.results("agent") == ["pass"]


def test_a_repair_that_deletes_the_draft_is_no_success(site):
    agent = step("agent", f"if test -e {POST}; then rm {POST}; else echo BAD > {POST}; fi")
    run = site.workflow(draft=[agent], checks=[LINT], repair=1).run().failed_at("commit")
    assert "took the whole draft away" in run.failure["message"]


def test_a_workflow_without_a_site_repairs_too(site):
    (site.project / "content").mkdir()
    run = site.workflow(repo=None, commit=None, draft=[AGENT], checks=[LINT], repair=1).run()
    assert run.ended("success").results("lint") == ["fail", "pass"]


@pytest.mark.parametrize(
    ("where", "line"),
    [
        ("before", "repair_begun"),
        ("after", "repair_begun"),
        ("before", "message_kept m004"),
        ("after", "message_kept m004"),
        ("after", "recovered"),
    ],
)
def test_a_crash_in_a_repair_is_resumed(site, server, where, line):
    model = Model(server, lambda said: "# Good" if len(said) > 1 else "# BAD")
    with_model(site, model, repair=1).die_at(line, where=where, env=ENV)
    run = site.run(env=ENV).ended("success")
    assert (site.published("content/day1.md"), len(site.subjects)) == ("# Good", 1)
    assert [each["step"] for each in run.trace["recovered"]].count("lint") >= 1
    assert sum("exited 1" in each["message"] for each in run.trace["recovered"]) == 1
    assert sum(len(each["messages"]) == 1 for each in model.asked) == 1
    assert len({each["id"] for each in messages_of(run)}) == len(messages_of(run))


def test_a_persons_words_go_back_any_number_of_times(site, server, clock):
    model = Model(server, "# Long", "# BAD", "# Short", "# Shorter")
    first = with_model(site, model, repair=1, review="manual").run(env=ENV).ended("waiting", 4)
    env = ENV | clock.set("2099-01-01T00:00Z")
    assert site.gatepress("reject", "last", "--feedback", "No key is set").code == 2
    for words in ("Shorter, {{ please }}", "Again"):
        run = site.gatepress("reject", "last", "--feedback", words, "--json", env=env).ended(
            "waiting", 4
        )
        assert any(words in text for _, text in model.said())
    assert (run.trace["run_id"], site.subjects) == (first.trace["run_id"], [])
    site.gatepress("approve", "last", "--json", env=env).ended("success")
    assert site.published("content/day1.md") == "# Shorter"


def test_a_rejection_without_words_still_cancels(site):
    site.workflow(draft=[AGENT], repair=1, review="manual").run().ended("waiting", 4)
    assert site.gatepress("reject", "last", "--json").ended("cancelled", 1).results("agent") == [
        "pass"
    ]


def test_a_repair_that_names_another_file_takes_the_first_back(site, server):
    model = Model(server, "First", "# BAD", "Second", "# Good")
    draft = [
        model.step("title", to=None),
        model.step(to="content/{{ steps.title.text | slug }}.md"),
    ]
    run = with_model(site, model, draft=draft).run(env=ENV).ended("success")
    assert run.trace["scope"]["files"] == ["content/second.md"]


def test_a_model_is_not_asked_again_about_a_text_that_it_failed(site, server):
    verdicts = ['{"verdict": "fail", "reasons": ["Thin"]}', '{"verdict": "pass"}']
    model = Model(server, lambda said: verdicts.pop(0) if said[0]["role"] == "system" else "# Same")
    checks = [model.step("editor", "llm_review", rubric="It is rich.")]
    run = with_model(site, model, checks=checks).run(env=ENV).failed_at("editor")
    assert ("Thin" in run.failure["message"], len(verdicts)) == (True, 1)


def test_a_reviewer_is_told_when_the_repair_changed_nothing(site):
    site.workflow(repair=1, review="manual").run()
    run = site.gatepress("reject", "last", "--feedback", "More", "--json").ended("waiting", 4)
    assert "the repair did not change" in run.trace["summary"]


def test_a_repair_has_overcome_nothing_until_the_hooks_are_through(site):
    site.hook("pre-commit", f"echo BAD >> {POST}; git add {POST}")
    run = site.workflow(draft=[AGENT], checks=[LINT], repair=2).run().failed_at("lint")
    assert run.trace["recovered"] == []


def test_the_drafter_gets_a_reviewers_words_as_typed_and_a_checks_masked(site):
    site.env = {"WORD": "passive"}
    lint = step("lint", f'! grep BAD {POST} || ! echo "$WORD"')
    site.workflow(secrets=["WORD"], draft=[AGENT], checks=[lint], repair=1, review="manual")
    site.run().ended("waiting", 4)
    site.gatepress("reject", "last", "--feedback", "Drop the passive voice")
    assert ("***WORD***\n" in heard(site), heard(site).count("passive")) == (True, 1)
