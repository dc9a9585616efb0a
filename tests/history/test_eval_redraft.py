"""`eval --redraft`, with a scripted model, a scripted agent and commands."""

import json
import signal
from pathlib import Path

import pytest
from harness.agents import agent
from harness.feeds import item, rss
from harness.hosts import Reply, data
from harness.models import ENV, Model
from harness.nights import LINT, SAY, ids, night, nightly
from harness.sites import NEXT_DAY, Hold, git, snapshot, step, write

from gatepress.engine.evaluation.totals import sign_test

REFUSAL = "I'm sorry, but I can't help with that request."


def redrafted(site, code, *args, env=None):
    done = site.gatepress("eval", "post", "--redraft", "--json", *args, env=ENV | (env or {}))
    assert done.code == code, (done, done.out)
    return done


def verdicts(done):
    """Oldest first."""
    nights = done.json["nights"][::-1]
    return [(each["before"]["result"], each["after"]["result"]) for each in nights]


def with_model(site, model, prompt="Write.", inputs=(), options=None, **keys):
    write(site.project, {"prompt.j2": prompt})
    post = model.step(to="{{ steps.day.path }}", **options or {})
    return nightly(site, draft=[*inputs, NEXT_DAY[0], post], **keys)


def all_that_is_kept(site):
    traces = {p: p.read_bytes() for p in (site.project / "traces").rglob("*") if p.is_file()}
    return site.tip, snapshot(site.checkout), traces, site.drafts


def test_a_new_prompt_and_rule_are_compared_with_what_happened(site, server):
    model = Model(server, "# Good", "# BAD", "# Mended", "# BAD", "# BAD", REFUSAL)
    server.routes |= {path: Reply("OK") for path in ("/ping", "/ping/start", "/ping/fail", "/hook")}
    env = ENV | {"MONITOR": f"{server.url}/ping"}
    told = {"ping": {"url_env": "MONITOR"}, "repair": 1}
    told["announce"] = [{"name": "tell", "uses": "webhook", "url": f"{server.url}/hook"}]
    told["probes"] = [step("live", "true")]
    with_model(site, model, **told)
    runs = [site.run(env=env) for _ in range(4)]
    assert [run.outcome for run in runs] == ["success", "success", "failed", "failed"]
    model.answers = ["# Fine"]
    site.run("--dry-run", env=env).ended("dry_run")

    with_model(site, model, "Write day {{ steps.day.next }} well.", **told)
    site.gatepress("memory", "add", "No clichés.", "--category", "prohibition", "--forbid", "delve")
    model.answers = [lambda said: "# We delve" if "day 1 " in said[1]["content"] else "# Fine"]
    kept, heard, asked = all_that_is_kept(site), len(server.requests), len(model.asked)
    done = redrafted(site, 1, env=env)
    assert verdicts(done) == [("pass", "fail"), ("pass", "pass"), *[("fail", "pass")] * 2]
    assert [each["run_id"] for each in done.json["nights"]] == ids(runs)[::-1]
    assert done.err.startswith("Drafting 4 nights of post again, by its step post, with up to 1 ")
    assert 'Never write "delve"' in model.said()[0][1]
    assert all_that_is_kept(site) == kept
    assert len(server.requests) - heard == len(model.asked) - asked == 5

    totals = done.json["totals"]
    passes = {"nights": 4, "after": 3, "lost": 1}
    assert totals["first_attempt"] == passes | {"before": 1, "gained": 3, "p_value": 0.625}
    assert totals["after_repairs"] == passes | {"before": 2, "gained": 2, "p_value": 1}
    assert totals["tokens"] == {"nights": 4, "before": 6 * 18, "after": 5 * 18}
    assert totals["cost"] == {"nights": 0, "before": None, "after": None}
    assert totals["gates"] == [
        {"gate": "lint", "newly_failing": 0, "no_longer_failing": 2},
        {"gate": "rules", "newly_failing": 1, "no_longer_failing": 0},
    ]
    assert done.json["nights"][0]["before"]["failed_at"] == "post"

    site.gatepress("eval", "post", "--limit", "1")
    assert Path(done.json["nights"][0]["trace"], "messages.jsonl").exists()
    said = site.gatepress("eval", "post", "--redraft", "--limit", "1", env=ENV)
    assert said.code == 0
    for words in ("better ", "fail (18 tokens) -> pass (18 tokens)", "too few to tell from chance"):
        assert words in said.out
    assert "$" not in said.out


def test_a_night_has_its_own_inputs_and_nothing_of_later_nights(site, server, clock):
    model = Model(server, lambda said: f"# Answer to {said[-1]['content']}")
    inputs = [
        {"name": "news", "uses": "feed", "urls": [f"{server.url}/rss"], "seen": "content/seen"},
        {"name": "page", "uses": "fetch", "url": f"{server.url}/page"},
        {"name": "past", "uses": "history", "workflows": ["post"], "since": "30d"},
        step("own", """echo "{\\"word\\": \\"$WORD\\"}" > "$GATEPRESS_OUTPUT" """),
    ]
    facts = "steps.news.items[0].title, steps.page.text, steps.past.runs | length, steps.own.word"
    prompt = "{{ [" + facts + ", vars.topic, run.date] | join(' ') }}"
    seen = step("seen", ["grep", "-q", "{{ steps.news.items[0].id }}", "content/seen"])
    keys = {"vars": {"topic": "none"}, "checks": [LINT, seen], "repair": 1}
    with_model(site, model, prompt, inputs, {"history": 4}, **keys)
    for day in (1, 2):
        server.routes |= {"/rss": rss(item(day)), "/page": Reply(f"page{day}")}
        env = ENV | clock.set(f"2026-03-0{day}T12:00Z") | {"WORD": f"word{day}"}
        site.run("--var", f"topic=topic{day}", env=env).ended("success")
    then = [model.said(at) for at in (1, 0)]
    assert then[0][-1] == ("user", "Story 2 page2 1 word2 topic2 2026-03-02")

    server.routes |= {"/rss": rss(item(9)), "/page": Reply("today")}
    model.answers, heard = ["# BAD", "# Good"], len(server.requests)
    done = redrafted(site, 0, env={"WORD": "today"})
    assert [model.said(at) for at in (2, 4)] == then
    assert (verdicts(done), len(server.requests) - heard) == ([("pass", "pass")] * 2, 3)
    repaired = json.loads(Path(done.json["nights"][0]["trace"], "trace.json").read_text())
    assert [each["evidence"] for each in repaired["steps"] if each["name"] == "own"] == [
        {"run": done.json["nights"][0]["run_id"]}
    ] * 2

    later = {"name": "later", "uses": "fetch", "url": f"{server.url}/page"}
    with_model(site, model, "{{ steps.later.text }}", [later])
    assert redrafted(site, 0, "--limit", "1").json["nights"][0]["live_inputs"] == ["later"]
    with_model(site, model, inputs=[inputs[0] | {"name": "other"}])
    asked, done = len(model.asked), redrafted(site, 1)
    assert (len(model.asked), len(done.json["left_out"])) == (asked, 2)
    assert "What other would have given that night is not known." in done.err


def test_an_agent_sees_todays_guide_and_no_later_post(site):
    looks = "sh('cat AGENTS.md; ls content/* public; git log --all --reflog --format=%s')"
    writes = "write(prompt.split()[0], '# Notes\\n')"

    def drafting(turn):
        draft = [NEXT_DAY[0], agent(site, turn)]
        write(site.project, {"task.j2": "{{ steps.day.path }}"})
        build = step("build", "mkdir -p public; cp content/day* public")
        commit = {"paths": "content/day*", "message": "Add {{ steps.day.path }}"}
        return site.workflow(draft=draft, checks=[build], commit=commit)

    drafting(f"{writes}; cost(0.5)").run().ended("success")
    drafting(writes).run().ended("success")
    git(site.checkout, "pull", "-q", "origin", "main")
    site.commit({"AGENTS.md": "Be brief.\n", "content/blog/later.md": "# Later\n"}, "By hand")
    git(site.checkout, "tag", "later")
    git(site.checkout, "push", "-q", "--tags", "origin", "main:other")
    drafting(f"{looks}; {writes}; cost(0.25)")
    done = redrafted(site, 0)
    assert done.json["totals"]["cost"] == {"nights": 1, "before": 0.5, "after": 0.25}
    assert (done.json["totals"]["tokens"]["nights"], done.json["spent"]["cost"]) == (0, 0.5)
    second, first = (
        Path(each["trace"], "messages.jsonl").read_text().splitlines()[1]
        for each in done.json["nights"]
    )
    assert all("Be brief." in each and "index.md" in each for each in (first, second))
    assert not any(words in second for words in ("later.md", "By hand", "day2"))
    assert ("day1" in second, "day1" in first) == (True, False)

    for turn, result in (
        ("error = dict(code=-32000, message='Authentication required')", "inconclusive"),
        ("os._exit(3)", "inconclusive"),
        ("say('There is nothing to add.')", "fail"),
    ):
        drafting(turn)
        assert verdicts(redrafted(site, 1, "--limit", "1")) == [("pass", result)]


def test_an_outage_or_a_missing_key_is_no_worse_prompt(site, server):
    model = Model(server, "# Good", "# Good", "# Good", data({"error": "down"}, 503))
    with_model(site, model)
    assert [site.run(env=ENV).code for _ in range(4)] == [0, 0, 0, 1]
    asked, done = len(model.asked), redrafted(site, 1, env={"MODEL_KEY": None})
    assert (done.json["planned"], done.json["inconclusive"], done.json["worse"]) == (4, 3, 0)
    assert ("3 in a row could not be judged" in done.err, len(model.asked)) == (True, asked)
    assert "MODEL_KEY is not set" in done.json["nights"][0]["after"]["message"]

    model.answers = ["# Good", data({"error": "down"}, 503)]
    done = redrafted(site, 1, "--limit", "2")
    assert verdicts(done) == [("pass", "inconclusive"), ("inconclusive", "pass")]
    assert (done.json["better"], done.json["totals"]["after_repairs"]["nights"]) == (0, 0)
    with_model(site, model, options={"optional": True})
    assert verdicts(redrafted(site, 1, "--limit", "1")) == [("inconclusive", "inconclusive")]


@pytest.mark.parametrize(
    ("today", "result", "change"),
    [
        ({"run": "echo 'Invalid API key. Please run /login'; exit 1"}, "inconclusive", "unknown"),
        ({"run": "echo 'I could not finish'; exit 1"}, "fail", "worse"),
        ({"run": "true"}, "empty", "worse"),
        ({"if": "not run.dry_run"}, "inconclusive", "unknown"),
    ],
)
def test_a_command_that_drafts_nothing_does_not_pass(site, today, result, change):
    night(nightly(site), "Fine").ended("success")
    [one] = redrafted(nightly(site, draft=[NEXT_DAY[0], SAY | today]), 1).json["nights"]
    assert (one["after"]["result"], one["change"]) == (result, change)


def test_a_command_that_gathered_is_not_taken_for_the_drafter_that_failed(site):
    gather = step("gather", """echo "{\\"word\\": \\"$WORD\\"}" > "$GATEPRESS_OUTPUT" """)
    gather["run"] += "; echo $WORD > content/data.txt"
    script = 'test "$GO" && test $SAY = $(cat content/data.txt) && echo $SAY > content/post.md'
    writes = step("write", script, env={"SAY": "{{ steps.gather.word }}"})
    site.workflow(draft=[gather, writes]).run(env={"WORD": "then"}).failed_at("write")

    def drafted():
        [one] = redrafted(site, 0, env={"WORD": "today", "GO": "1"}).json["nights"]
        [post] = Path(one["trace"]).glob("artifacts/*-post.md")
        return one["change"], post.read_text(), one["live_inputs"]

    assert drafted() == ("better", "then\n", [])
    site.workflow(draft=[gather | {"cwd": "./"}, writes])
    assert drafted() == ("better", "today\n", ["gather"])


def test_a_command_that_drafted_data_and_gave_outputs_runs_again(site):
    writes = step("write", """echo $SAY > content/a.json; echo '{"a": 1}' > $GATEPRESS_OUTPUT""")
    checks = [step("lint", "! grep BAD content/a.json")]
    night(site.workflow(draft=[writes, step("tidy", "true")], checks=checks), "1").ended("success")
    assert verdicts(redrafted(site, 1, env={"SAY": "BAD"})) == [("pass", "fail")]


def test_todays_checks_judge_a_night_whose_site_has_no_later_post(site):
    site.commit({"lint.sh": LINT["run"]})
    night(nightly(site, checks=[step("lint", "sh lint.sh")]), "BAD").failed_at("lint")
    site.commit({"lint.sh": "true"})
    assert verdicts(redrafted(site, 0, env={"SAY": "BAD"})) == [("fail", "pass")]


def test_a_queue_gives_its_draft_as_it_was_before_the_drafter_changed_it(site):
    site.commit({"drafts/a.md": "# A\n", "drafts/b.md": "# B\n"})
    queue = {"name": "next", "uses": "queue", "from": "drafts/*", "to": "content"}
    queue["on_failure"] = "hold"
    polish = step("polish", 'echo "$SAY" >> "$TO"', env={"TO": "{{ steps.next.path }}"})
    keys = {"checks": [step("lint", "! grep -r BAD content")], "commit": {"paths": "**"}}
    site.workflow(draft=[queue, polish], **keys)
    night(site, "BAD").failed_at("lint")
    assert night(site, "Fine").ended("success").evidence("next")["moved"].keys() == {"drafts/b.md"}
    night(site, "Fine").ended("skipped")
    done = redrafted(site, 0, env={"SAY": "Better"})
    assert (verdicts(done), done.json["left_out"]) == ([("fail", "pass"), ("pass", "pass")], [])
    [draft] = Path(done.json["nights"][1]["trace"]).glob("artifacts/*-a.md")
    assert draft.read_text() == "# A\nBetter\n"
    refused = site.workflow(draft=[queue], **keys).gatepress("eval", "post", "--redraft")
    assert (refused.code, "nothing to draft again" in refused.err) == (2, True)


def test_a_night_whose_base_is_lost_is_not_drafted_on_todays_site(site):
    night(nightly(site), "Fine").ended("success")
    fresh = site.root / "fresh"
    git(site.root, "init", "-q", fresh)
    git(fresh, "commit", "-q", "--allow-empty", "-m", "Begin again")
    done = redrafted(site, 1, "--repo", fresh, "--base", "HEAD")
    assert verdicts(done) == [("pass", "inconclusive")]
    assert "history no longer has" in done.json["nights"][0]["after"]["message"]


def test_ctrl_c_reports_what_was_done(site):
    runs, hold = [night(nightly(site), words) for words in ("One", "Two")], Hold(site)
    waits = SAY | {"run": f"case $TO in *1.md) {hold.shell};; esac; {SAY['run']}"}
    nightly(site, draft=[NEXT_DAY[0], waits])
    started = site.start("eval", "post", "--redraft", "--json", env={"SAY": "Again"})
    hold.reached()
    done = started.signal(signal.SIGINT).finish()
    assert (done.code, "Stopped after 1 of 2 nights." in done.err) == (130, True)
    assert [each["run_id"] for each in done.json["nights"]] == ids(runs)[1:]
    assert night(site, "Three").ended("success").trace["scope"]["files"] == ["content/day3.md"]


def test_it_takes_six_nights_that_all_change_one_way_to_rule_out_chance():
    assert [sign_test(*each) for each in ((0, 0), (5, 0), (0, 6), (3, 3))] == [1, 1 / 16, 1 / 32, 1]
    assert sign_test(9, 1) == 22 / 1024


def test_a_check_that_a_dry_run_skips_makes_no_night_better(site):
    nightly(site, checks=[LINT | {"if": "not run.dry_run"}])
    night(site, "Fine").ended("success")
    night(site, "BAD").failed_at("lint")
    done = redrafted(site, 1, env={"SAY": "BAD"})
    assert verdicts(done) == [("pass", "pass"), ("fail", "inconclusive")]
    assert (done.json["better"], done.json["nights"][1]["unchecked"]) == (0, ["lint"])


def test_a_layout_that_needs_a_later_page_makes_no_night_worse(site):
    site.commit({"build.sh": "true"})
    needs_a_draft = step("written", "test -s content/day1.md")
    nightly(site, checks=[needs_a_draft, step("build", "sh build.sh")])
    night(site, "Fine").ended("success")
    git(site.checkout, "pull", "-q", "origin", "main")
    for build, result in (
        ("test -f content/later.md", "inconclusive"),
        ("! grep -r Fine content/day1.md", "fail"),  # It has become stricter.
        ("grep -x Fine content/day1.md", "fail"),  # It fails with no draft too.
    ):
        site.commit({"build.sh": build, "content/later.md": "# Later\n"})
        assert verdicts(redrafted(site, 1, env={"SAY": "Fine again"})) == [("pass", result)]
