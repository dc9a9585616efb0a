"""`calendar`, `status` and `--pick`."""

import os
import signal
from datetime import UTC, datetime, timedelta

import icalendar
import pytest
from harness.daemons import Daemon
from harness.queues import QUEUE, draft, queued
from harness.sites import NEXT_DAY, snapshot, step

pytestmark = pytest.mark.files_only


@pytest.fixture
def noon(site, clock):
    site.env = clock.set("2027-03-01T12:00+09:00")


def coming(site, days=3):
    done = site.gatepress("calendar", "--json", "--days", days)
    assert done.code == 0, done
    return [(slot["state"], slot["path"]) for slot in done.json], done.err


def needs(site):
    done = site.gatepress("status", "--json")
    found = done.json["needs"] + [need for w in done.json["workflows"] for need in w["needs"]]
    assert done.code == bool(found) == done.json["needs_person"]
    return {need["outcome"]: need["text"] for need in found}


def test_it_reads_the_remote_and_warns_before_the_queue_runs_dry(site, noon):
    queued(site, draft("bees", "2027-03-03"))
    site.colleague_pushes(draft("ants"))
    before = snapshot(site.checkout)
    slots, warned = coming(site)
    assert slots == [
        ("planned", "content/ants.md"),
        ("planned", "content/bees.md"),
        ("empty", None),
    ]
    assert "From Thu 04 Mar 2027, 04:00 KST, after 2 more posts, the queue is empty." in warned
    assert (snapshot(site.checkout), site.traces()) == (before, [])


def test_a_gap_between_dated_drafts_is_no_warning(site, noon):
    queued(site, draft("bees", "2027-06-03"))
    assert coming(site) == ([("empty", None)] * 3, "")


@pytest.mark.parametrize("steps", [[QUEUE], NEXT_DAY], ids=["queue", "series"])
def test_workflows_that_share_their_source_take_turns(site, noon, steps):
    site.commit(draft("day1") | draft("day2") | draft("day3"))
    site.workflows(
        morning=site.definition(draft=steps, schedule="0 6 * * *"),
        evening=site.definition(draft=steps, schedule="0 18 * * *"),
    )
    paths = [path for _, path in coming(site, 2)[0]]
    assert paths[:3] == [f"content/day{n}.md" for n in (1, 2, 3)]
    assert [s["path"] for s in site.gatepress("calendar", "evening", "--json").json[:2]] == paths[
        1::2
    ]


def test_a_pick_behind_a_waiting_run_is_refused(site):
    queued(site, draft("ants") | draft("bees"), review="manual").run()
    done = site.gatepress("run", "post", "--pick", "bees.md")
    assert (done.code, "so nothing was picked" in done.err) == (2, True)


def test_a_series_is_counted_to_its_end(site, noon):
    site.commit({"content/day4.md": "# Four\n"})
    site.workflow(draft=[NEXT_DAY[0] | {"max": 6}, NEXT_DAY[1]], schedule="@daily")
    site.gatepress("skip", "post")
    slots, warned = coming(site, 4)
    assert [path for _, path in slots] == [None, "content/day5.md", "content/day6.md", None]
    assert "the series has reached its `max` of 6" in warned


def test_conditions_counts_and_dated_folders_are_worked_out_for_each_night(site, noon):
    queue = {"count": 2, "to": "content/{{ run.date }}", "if": "run.date != '2027-03-02'"}
    queued(site, draft("a") | draft("b") | draft("c"), queue)
    slots = site.gatepress("calendar", "--json", "--days", 3).json
    assert [[post["path"] for post in slot["posts"]] for slot in slots] == [
        [],
        ["content/2027-03-03/a.md", "content/2027-03-03/b.md"],
        ["content/2027-03-04/c.md"],
    ]
    assert slots[0]["state"] == "empty"


@pytest.mark.parametrize("on_failure", ["retry", "hold"])
def test_a_draft_that_cannot_be_read_needs_a_person_before_its_night(site, noon, on_failure):
    queued(site, draft("ants", "soon") | draft("bees"), {"on_failure": on_failure})
    slots, warned = coming(site)
    assert slots[0] == (("planned", "content/bees.md") if on_failure == "hold" else ("empty", None))
    assert "_queue/ants.md:3" in warned
    assert "_queue/ants.md:3" in needs(site)["draft"]


def test_a_draft_in_review_is_not_foretold_again_and_a_rejected_one_is_held(site, noon):
    queued(site, draft("ants") | draft("bees"), review="manual").run().ended("waiting", 4)
    slots, warned = coming(site, 1)
    assert (slots, "while run" in warned) == ([("planned", "content/bees.md")], True)
    site.gatepress("reject", "last")
    assert coming(site, 1)[0] == slots
    assert "_queue/ants.md (rejected)" in site.gatepress("status").out


def test_without_the_remote_it_says_how_old_its_copy_is(site, noon):
    queued(site, draft("ants"), repo={"url": str(site.remote)})
    site.remote.rename(away := site.root / "away")
    assert "is not known" in coming(site)[1]
    assert site.gatepress("calendar", "--check").code == 1
    away.rename(site.remote)
    slots, _ = coming(site)
    site.remote.rename(away)
    again, warned = coming(site)
    assert (again, "as it was on" in warned) == (slots, True)


def test_the_feed_is_read_by_a_calendar_library(site, noon):
    title = "Semi; colons, and " + "아주 긴 제목 " * 12 + "END:VEVENT"
    queued(site, {"_queue/a.md": f'---\ntitle: "{title}"\n---\nText\n'})
    site.gatepress("skip", "post")
    events = icalendar.Calendar.from_ical(site.gatepress("calendar", "--ics").out).walk("VEVENT")
    assert [(each["summary"], each["status"]) for each in events[:2]] == [
        ("post: skipped", "CANCELLED"),
        (f"post: {title}", "CONFIRMED"),
    ]
    assert events[0]["dtstart"].dt == datetime(2027, 3, 1, 19, tzinfo=UTC)
    assert len({each["uid"] for each in events}) == 14


HUGO = {"hugo.toml": 'baseURL = "https://example.com/"', "content/index.md": None}
HUGO |= {"layouts/single.html": "<title>{{ .Title }}</title>{{ .Content }}"}
JEKYLL = {"_config.yml": "future: false\npermalink: /:title/\n", "content/index.md": None}
JEKYLL |= {"index.html": "<title>Home</title>"}
BUILDERS = [
    pytest.param(HUGO, "hugo", "content", marks=pytest.mark.needs("hugo"), id="hugo"),
    pytest.param(
        JEKYLL, "jekyll build -d public", "_posts", marks=pytest.mark.needs("jekyll"), id="jekyll"
    ),
]


def built(site, files, build, to, drafts):
    """By the real clock, which is the builder's."""
    checks = [{"name": "head", "uses": "front_matter"}, step("build", build)]
    checks.append({"name": "built", "uses": "site", "dir": "public"})
    site.commit({name: text or "" for name, text in files.items()})
    site.commit({name: None for name, text in files.items() if text is None})
    return queued(
        site, drafts, {"to": to}, checks=checks, commit={"paths": [f"{to}/**", "_queue/**"]}
    )


def in_days(days):
    return f"{datetime.now(UTC) + timedelta(days=days):%Y-%m-%d}"


@pytest.mark.parametrize(("files", "build", "to"), BUILDERS)
def test_check_judges_each_draft_as_of_its_night(site, files, build, to):
    drafts = draft("ants", in_days(2))
    drafts |= draft("bees", in_days(3), "They follow [the ants](/ants/) wherever those may go.")
    drafts |= draft("crabs", in_days(4), "They follow [the doves](/doves/) wherever those may go.")
    done = built(site, files, build, to, drafts).gatepress("calendar", "--check", "--json")
    checks = {slot["draft"]: slot["check"] for slot in done.json if slot["check"]}
    assert [each["result"] for each in checks.values()] == ["pass", "pass", "fail"], checks
    assert (done.code, "/doves/" in checks["_queue/crabs.md"]["summary"]) == (1, True)
    assert [path for path in site.files if path.startswith(to)] == []


@pytest.mark.parametrize(("files", "build", "to"), BUILDERS)
def test_a_draft_that_is_picked_early_gets_a_page(site, files, build, to):
    name = f"{in_days(9)}-bees"
    built(site, files, build, to, draft("ants") | draft(name, in_days(9)))
    [page] = site.run("--pick", f"_queue/{name}.md").ended("success").evidence("built")["pages"]
    assert page["post"] == f"{to}/{in_days(0 if to == '_posts' else 9)}-bees.md"
    assert "_queue/ants.md" in site.files


def test_one_bad_draft_does_not_fail_the_check_of_those_behind_it(site):
    drafts = draft("ants", text="BAD") | draft("bees")
    queued(site, drafts, checks=[step("build", "! grep -r BAD content")])
    slots = site.gatepress("calendar", "--check", "--json", "--days", 2).json
    assert [slot["check"]["result"] for slot in slots] == ["fail", "pass"]


def test_a_pick_passes_a_broken_draft_and_frees_a_held_one(site):
    queued(site, draft("ants"), review="manual").run().ended("waiting", 4)
    site.gatepress("reject", "last")
    queued(site, draft("bad", "soon"), checks=[step("api", "exit 9", inconclusive_on=[9])])
    site.run("--pick", "_queue/ants.md").failed_at("api")
    queued(site, {"_queue/bad.md": None}).run().ended("skipped")  # It is still held.
    queued(site, draft("bad", "soon"))
    site.run("--pick", site.checkout / "_queue/ants.md").ended("success")


def test_a_misspelt_pick_starts_no_run(site):
    done = queued(site, draft("ants")).gatepress("run", "post", "--pick", "_queue/ant.md")
    assert (done.code, 'Did you mean "_queue/ants.md"?' in done.err) == (2, True)
    assert "no `queue` step" in site.workflow().gatepress("run", "post", "--pick", "a.md").err
    assert site.traces() == []


def test_a_pick_is_not_answered_by_another_drafts_interrupted_run(site):
    queued(site, draft("ants") | draft("bees")).die_at("draft_finished")
    assert (
        "content/bees.md" in site.run("--pick", "bees.md").ended("success").json["scope"]["files"]
    )


def test_a_pick_finds_its_own_queue(site):
    other = QUEUE | {"name": "notes", "from": "_notes/**"}
    site.commit({"_notes/n.md": "# A note\n"})
    queued(site, draft("ants"), draft=[QUEUE, other], commit={"paths": ["**"]})
    run = site.run("--pick", "_notes/n.md").ended("success")
    assert run.trace["scope"]["files"] == ["_notes/n.md", "content/n.md"]


def test_status_knows_a_daemon_that_is_alive_dead_or_frozen(site, noon):
    site.workflow(schedule="0 4 * * *")
    assert "No daemon is running" in needs(site)["down"]
    with Daemon(site) as daemon:
        assert needs(site) == {}
        daemon.process.send_signal(signal.SIGSTOP)
        os.utime(site.project / ".gatepress/daemon", (0, 0))
        assert "The daemon is down" in needs(site)["down"]
        daemon.stop(signal.SIGKILL)
    os.utime(site.project / ".gatepress/daemon")
    assert "The daemon is down" in needs(site)["down"]


def test_under_cron_no_daemon_is_needed_and_a_lost_night_is_overdue(site, clock):
    site.env = clock.set("2027-03-01T04:00:01Z")
    site.workflow(schedule="0 4 * * *", draft=NEXT_DAY).run("--slot", "latest").ended("success")
    assert needs(site) == {}
    clock.set("2027-03-02T09:00Z")
    site.workflows(post=site.definition(schedule="0 4 * * *"), other=site.definition())
    os.utime(site.project / "workflows.yaml", (2e9, 2e9))  # An edit of another workflow.
    assert "Tue 02 Mar" in needs(site)["overdue"]
    site.workflow(schedule="0 8 * * *")
    os.utime(site.project / "workflows.yaml", (2e9, 2e9))
    assert needs(site) == {}


def test_a_failure_needs_a_person_also_while_the_file_is_broken(site):
    site.workflow(checks=[step("lint", "false")]).run()
    (site.project / "workflows.yaml").write_text("workflows: [")
    assert needs(site).keys() == {"failed", "broken"}
