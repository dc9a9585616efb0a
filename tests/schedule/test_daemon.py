"""The real daemon, on a clock that the tests set."""

import os
import re
import signal
from itertools import pairwise

import psutil
import pytest
from harness.command import wait_for
from harness.daemons import Daemon
from harness.sites import NEXT_DAY, Hold, is_alive, step, write

OK = [step("ok", "true")]
TICKING = {"schedule": "every 1s", "checks": OK}


def accounts(site, key="post"):
    return [
        (t["outcome"], t["trigger"]["kind"], t["trigger"]["slot"][8:16]) for t in site.traces(key)
    ]


def passes_a_second(daemon):
    """Lets time pass, by the runs of a workflow named `tick`."""
    daemon.wait_for(
        "run_finished",
        len(daemon.said("run_finished", workflow_key="tick")) + 2,
        workflow_key="tick",
    )


def test_it_publishes_at_the_slot(site, clock):
    site.workflow(schedule="0 4 * * *", timezone="Asia/Seoul")
    with Daemon(site, clock.set("2027-03-01T18:00Z")) as daemon:
        assert "Next: post at 2027-03-01T19:00:00Z" in daemon.log[0]["message"]
        clock.set("2027-03-01T18:59:58Z")
        daemon.wait_for("run_finished", outcome="success")
    assert (accounts(site), site.subjects) == (
        [("success", "schedule", "01T19:00")],
        ["Add a post"],
    )


@pytest.mark.parametrize("absence", ["stopped", "asleep"])
@pytest.mark.parametrize(
    ("catch_up", "expected"),
    [("6h", ("success", "catch_up", "01T04:00")), ("1h", ("missed", "schedule", "01T04:00"))],
)
def test_away_from_0359_to_0700(site, clock, absence, catch_up, expected):
    site.workflow(schedule="0 4 * * *", catch_up=catch_up, draft=NEXT_DAY)
    with Daemon(site, clock.set("2027-03-01T03:50Z")) as daemon:
        if absence == "asleep":
            clock.set("2027-03-01T07:00Z")
            daemon.wait_for("run_finished")
    with Daemon(site, clock.set("2027-03-01T07:00:30Z")) as daemon:
        if absence == "stopped":
            daemon.wait_for("run_finished")
    assert accounts(site) == [expected]


def test_after_days_away_one_trace_has_the_gap_and_the_newest_slot_runs(site, clock):
    site.workflow(schedule="0 4 * * *", draft=NEXT_DAY)
    site.run("--slot", "latest", env=clock.set("2027-03-01T04:00:01Z"))
    with Daemon(site, clock.set("2027-03-05T04:30Z")) as daemon:
        daemon.wait_for("run_finished", outcome="success")
    assert accounts(site)[1:] == [
        ("missed", "schedule", "04T04:00"),
        ("success", "catch_up", "05T04:00"),
    ]
    assert "3 slots" in site.traces()[1]["summary"]


def test_a_new_changed_or_restored_schedule_has_missed_nothing(site, clock):
    for day, schedule in enumerate(["0 4 * * *", "0 3 * * *", None, "0 3 * * *"], 1):
        site.workflows(post={"schedule": schedule, "catch_up": "6h", "checks": OK}, tick=TICKING)
        with Daemon(site, clock.set(f"2027-03-0{day}T04:30Z")) as daemon:
            passes_a_second(daemon)
    assert site.traces("post") == []


def test_a_clock_set_back_repeats_no_slot_and_loses_none(site, clock):
    site.workflows(post={"schedule": "0 4 * * *", "checks": OK})
    with Daemon(site, clock.set("2027-03-09T00:00Z")) as daemon:
        for turn in (1, 2):
            clock.set("2027-03-01T03:59:50Z")
            daemon.wait_for("reloaded", turn)
            clock.set("2027-03-01T04:00:10Z")
            daemon.wait_for("run_finished")
        clock.set("2027-03-02T04:00:10Z")
        daemon.wait_for("run_finished", 2)
    assert [slot for *_, slot in accounts(site)] == ["01T04:00", "02T04:00"]


def test_a_slow_workflow_neither_overlaps_itself_nor_holds_up_another(site):
    hold = Hold(site)
    site.workflows(
        post={"schedule": "every 1s", "checks": [step("slow", hold.shell)]}, tick=TICKING
    )
    with Daemon(site) as daemon:
        hold.reached()
        passes_a_second(daemon)
        passes_a_second(daemon)
        # On a busy machine, a slot may have been missed while the daemon started.
        ended = daemon.said("run_finished", workflow_key="post")
        assert {each["outcome"] for each in ended} <= {"missed"}
        assert len(daemon.said("run_started", workflow_key="post")) == len(ended) + 1
        hold.release()
        daemon.wait_for("run_finished", 3, workflow_key="post")
    traces = site.traces("post")
    outcomes = [trace["outcome"] for trace in traces]
    assert "missed" in outcomes[outcomes.index("success") :]
    assert all(a["finished_at"] <= b["started_at"] for a, b in pairwise(traces))


def test_it_reloads_and_keeps_the_last_good_file(site):
    site.workflows(post={"checks": OK})
    with Daemon(site) as daemon:
        site.workflows(tick=TICKING)
        daemon.wait_for("reloaded")
        write(site.project, {"workflows.yaml": "workflows:\n  tick: {shedule: x}\n"})
        assert (
            "workflows.yaml:2: workflows.tick.shedule"
            in daemon.wait_for("reload_failed")["message"]
        )
        passes_a_second(daemon)
        site.workflows(other=TICKING)
        daemon.wait_for("run_finished", 2, workflow_key="other")
        ticks = len(daemon.said("run_started", workflow_key="tick"))
        daemon.wait_for("run_finished", 4, workflow_key="other")
        assert len(daemon.said("run_started", workflow_key="tick")) == ticks


def test_sighup_reloads_and_disturbs_no_run(site):
    hold = Hold(site)
    site.workflows(post={"schedule": "every 1s", "checks": [step("slow", hold.shell)]})
    with Daemon(site) as daemon:
        hold.reached()
        os.killpg(daemon.process.pid, signal.SIGHUP)
        daemon.wait_for("reloaded")
        hold.release()
        daemon.wait_for("run_finished", outcome="success")
        assert not daemon.said("run_resumed")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_leaves_the_run_for_the_next_start(site, clock, number):
    hold = Hold(site)
    site.workflow(schedule="0 4 * * *", draft=NEXT_DAY, checks=[step("slow", hold.shell)])
    with Daemon(site, clock.set("2027-03-01T03:00Z")) as daemon:
        clock.set("2027-03-01T04:00Z")
        step_process = hold.reached()
        family = psutil.Process(daemon.process.pid).children(recursive=True)
        assert daemon.stop(number) == 0
    assert not any(is_alive(pid) for pid in [step_process, *(each.pid for each in family)])
    assert [trace["outcome"] for trace in site.traces()] == ["interrupted"]
    with Daemon(site, clock.env) as daemon:
        daemon.wait_for("run_finished", outcome="success")
    assert (len(site.traces()), len(site.subjects)) == (1, 1)


def test_its_start_finishes_a_manual_run_of_an_unscheduled_workflow(site):
    run_id = site.workflow().die_at("effect done")
    with Daemon(site) as daemon:
        daemon.wait_for("run_finished", run_id=run_id, outcome="success")


def test_a_runs_crash_is_survived_and_the_run_is_resumed(site, clock):
    crash = step("crash", site.once("kill -9 $PPID"))
    site.workflow(schedule="0 4 * * *", checks=[crash])
    with Daemon(site, clock.set("2027-03-01T03:00Z")) as daemon:
        clock.set("2027-03-01T04:00Z")
        daemon.wait_for("run_finished", outcome="success")
        assert "Killed" in daemon.said("crash")[0]["message"]
    assert (len(site.traces()), len(site.subjects)) == (1, 1)


def test_a_run_that_always_crashes_is_given_up(site, clock):
    site.workflow(schedule="0 4 * * *", checks=[step("crash", "kill -9 $PPID")])
    with Daemon(site, clock.set("2027-03-01T03:00Z")) as daemon:
        clock.set("2027-03-01T04:00Z")
        assert "three times" in daemon.wait_for("run_finished", outcome="failed")["message"]
        assert len(daemon.said("crash")) == 4


def test_a_run_outlives_a_killed_daemon_and_is_not_repeated(site, clock):
    hold = Hold(site)
    site.workflow(schedule="0 4 * * *", draft=NEXT_DAY, checks=[step("slow", hold.shell)])
    with Daemon(site, clock.set("2027-03-01T03:00Z")) as first:
        clock.set("2027-03-01T04:00Z")
        hold.reached()
        first.stop(signal.SIGKILL)
    with Daemon(site, clock.env) as second:
        second.wait_for("notice")
        hold.release()
        first.wait_for("run_finished", outcome="success")
    assert (len(site.traces()), len(site.subjects)) == (1, 1)


def test_a_second_daemon_is_refused_by_name(site):
    with Daemon(site.workflow()) as daemon:
        done = site.gatepress("daemon")
    assert done.code == 2
    assert f"already served by gatepress daemon (process {daemon.process.pid})" in done.err


def test_a_broken_file_at_the_start_exits_2(site):
    done = site.workflow(timezone="Mars/Olympus").gatepress("daemon")
    assert (done.code, "workflows.post.timezone" in done.err) == (2, True)


def test_the_plain_log_has_a_time_on_each_line_and_no_secret(site):
    leak = step("leak", 'echo "$KEY"; exit 1')
    site.workflows(post={"schedule": "every 1s", "secrets": ["KEY"], "checks": [leak]})
    write(site.project, {"git/__init__.py": "raise SystemExit", "msgspec.py": "raise SystemExit"})
    started = site.start("daemon", env={"KEY": "sk-8f3b2a91"})
    wait_for(lambda: any(trace["outcome"] == "failed" for trace in site.traces()))
    done = started.signal(signal.SIGTERM).finish()
    assert all(re.match(r"\d{4}-\S+ (info|warning|error) ", line) for line in done.err.splitlines())
    assert re.search(r"error post \S+: leak fail: .*\*\*\*KEY\*\*\*", done.err)
    assert (done.code, done.out, "sk-8f3b2a91" in done.err) == (0, "", False)
