"""One slot gives at most one commit, whoever asks and however often."""

import shutil

import pytest
from harness.command import BIN, Started
from harness.sites import NEXT_DAY, POST, Hold, git, step, write

SLOT = "2026-03-01T19:00:00Z"


def test_a_slot_sets_the_runs_time_and_is_named_in_the_commit(site):
    site.workflow(
        timezone="Asia/Seoul",
        draft=[step("write", f'echo "$T" > {POST}', env={"T": "{{ run.date }} {{ run.time }}"})],
    )
    run = site.run("--slot", "2026-03-02T04:00").ended("success")
    assert run.trace["trigger"]["slot"] == SLOT
    assert site.published(POST) == "2026-03-02 2026-03-02T04:00:00+09:00"
    assert f"\nGatepress-Slot: post {SLOT}\n" in git(site.remote, "log", "-1", "--format=%B")


@pytest.mark.parametrize("traces", ["kept", "lost"])
def test_a_published_slot_is_skipped_however_it_is_spelled(site, traces):
    site.workflow(draft=NEXT_DAY).run("--slot", SLOT).ended("success")
    site.run("--slot", "2026-03-02T19:00Z").ended("success")
    if traces == "lost":
        shutil.rmtree(site.project / "traces")
    run = site.run("--slot", "2026-03-02T04:00+09:00").ended("skipped")
    assert (len(site.subjects), run.results("day")) == (2, ["skipped"])


def test_another_workflows_slot_or_a_quoted_one_claims_nothing(site):
    site.commit({"x": "x"}, f"Gatepress-Slot: repost {SLOT}\n\n> Gatepress-Slot: post {SLOT}")
    site.workflow().run("--slot", SLOT).ended("success")


def test_a_shallow_clone_is_deepened_to_find_the_slot(site):
    site.workflow(draft=NEXT_DAY).run("--slot", "2030-01-01T00:00Z")
    site.commit({"later": "x"})
    shutil.rmtree(site.project / "traces")
    git(site.root, "clone", "-q", "--depth=1", f"file://{site.remote}", "ci")
    site.run("--slot", "2030-01-01T00:00Z", "--repo", site.root / "ci").ended("skipped")


def test_a_slot_that_failed_before_its_push_can_be_asked_for_again(site):
    site.workflow(checks=[step("flaky", site.once("exit 1"))])
    site.run("--slot", SLOT).failed_at("flaky")
    site.run("--slot", SLOT).ended("success")


def test_a_slot_whose_commit_the_owner_removed_is_not_published_again(site):
    site.workflow(repo={"path": "../site", "update": False}).run("--slot", SLOT)
    git(site.remote, "update-ref", "refs/heads/main", "main~1")
    site.run("--slot", SLOT).ended("skipped")


def test_a_workflow_without_a_commit_runs_once_for_a_slot(site):
    site.workflows(post={"draft": [step("note", "echo x >> notes")]})
    assert [site.run("--slot", SLOT).outcome for _ in range(2)] == ["success", "skipped"]
    assert (site.project / "notes").read_text() == "x\n"


def test_a_dry_run_claims_no_slot_and_heeds_no_claim(site):
    site.workflow(draft=NEXT_DAY).run("--slot", SLOT, "--dry-run").ended("dry_run")
    site.run("--slot", SLOT).ended("success")
    site.run("--slot", SLOT, "--dry-run").ended("dry_run")


@pytest.mark.files_only
def test_two_machines_run_one_slot_at_once_and_draft_different_files(site):
    hold = Hold(site)
    draft = [step("write", 'echo x > "content/$GATEPRESS_RUN_ID.md"')]
    site.workflow(repo={"url": str(site.remote)}, draft=draft, checks=[step("hold", hold.shell)])
    other = site.root / "other"
    write(other, {"workflows.yaml": (site.project / "workflows.yaml").read_text()})
    slow = site.start("run", "post", "--json", "--slot", SLOT)
    hold.reached()
    argv = [BIN / "run-workflow", "post", "--json", "--slot", SLOT]
    Started(argv, other, {"GATEPRESS_HOME": str(other / "state")}).finish().ended("success")
    hold.release()
    loser = slow.finish().ended("skipped")
    assert (len(site.subjects), loser.trace["effects"][0]["status"]) == (1, "rejected")


@pytest.fixture
def nightly(site, clock):
    site.workflow(schedule="0 4 * * *", draft=NEXT_DAY)
    return lambda moment: site.run("--slot", "latest", env=clock.set(moment))


def accounts(site):
    return [(trace["outcome"], trace["trigger"]["slot"][8:16]) for trace in site.traces()]


def test_latest_is_the_schedules_newest_slot(site, nightly):
    nightly("2027-03-01T04:00:03Z").ended("success")
    nightly("2027-03-01T04:20Z").ended("skipped")
    nightly("2027-03-01T23:00Z").ended("skipped")
    assert {slot for _, slot in accounts(site)} == {"01T04:00"}


def test_latest_accounts_for_a_gap_with_one_trace(site, nightly):
    nightly("2027-03-01T04:01Z")
    nightly("2027-03-05T04:30Z").ended("success")
    assert accounts(site)[1:] == [("missed", "04T04:00"), ("success", "05T04:00")]
    facts = {"count": 3, "first": "2027-03-02T04:00:00Z", "last": "2027-03-04T04:00:00Z"}
    assert site.traces()[1]["sources"] == [{"name": "missed slots", "value": facts}]


def test_latest_past_catch_up_is_missed_once_unless_the_workflow_is_new(site, nightly):
    nightly("2027-03-01T07:00Z").ended("skipped")
    assert (
        "--slot 2027-03-02T04:00:00Z"
        in nightly("2027-03-02T07:00Z").ended("missed", 1).failure["next"]
    )
    nightly("2027-03-02T08:00Z").ended("skipped")
    assert site.subjects == []


def test_a_slot_run_ahead_of_its_time_hides_no_missed_one(site, clock, nightly):
    nightly("2027-03-01T04:01Z")
    site.run("--slot", "2027-03-03T04:00Z", env=clock.env).ended("success")
    nightly("2027-03-03T04:01Z").ended("skipped")
    assert accounts(site)[2:] == [("missed", "02T04:00"), ("skipped", "03T04:00")]


def test_a_long_gap_of_short_slots_is_not_counted_to_its_end(site, clock):
    site.workflows(post={"schedule": "every 1s", "checks": [step("ok", "true")]})
    for moment in ("2027-01-01T00:00Z", "2030-01-01T00:00Z"):
        site.run("--slot", "latest", env=clock.set(moment)).ended("success")
    assert site.traces()[1]["summary"].startswith("Missed more than 10000 slots")


def test_all_with_latest_runs_the_scheduled_workflows(site):
    checks = {"checks": [step("ok", "true")]}
    site.workflows(post=checks, hourly=checks | {"schedule": "@hourly"})
    done = site.gatepress("run", "--all", "--slot", "latest", "--json")
    assert [(each["workflow_key"], each["outcome"]) for each in done.json] == [
        ("hourly", "success")
    ]
    assert [site.run("--slot", slot).code for slot in ("latest", "tonight")] == [2, 2]


def test_a_changed_schedule_has_missed_nothing(site, clock, nightly):
    nightly("2027-03-01T04:01Z")
    site.workflow(schedule="every 15m", draft=NEXT_DAY)
    site.run("--slot", "latest", env=clock.set("2027-03-01T09:01Z")).ended("success")
    assert len(site.traces()) == 2


def test_slots_that_were_run_early_are_not_missed(site, clock, nightly):
    nightly("2027-03-01T04:01Z")
    site.run("--slot", "2027-03-02T04:00Z", env=clock.env)
    nightly("2027-03-03T04:01Z")
    assert {outcome for outcome, _ in accounts(site)} == {"success"}


def test_a_cancelled_slot_is_run_again_only_by_name(site, clock, nightly):
    env = clock.set("2027-03-01T04:01Z")
    site.die_at("call_started whitespace", "run", "post", "--slot", "latest", env=env)
    site.gatepress("cancel", "last", env=env)
    nightly("2027-03-01T04:30Z").ended("skipped")
    site.run("--slot", "2027-03-01T04:00Z", env=env).ended("success")
