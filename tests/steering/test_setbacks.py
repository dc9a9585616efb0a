"""`retry_later` and `pause_after`."""

import json

import pytest
from harness.command import wait_for
from harness.daemons import Daemon
from harness.hosts import Reply
from harness.sites import NEXT_DAY, step

pytestmark = pytest.mark.files_only
NIGHTLY = {"schedule": "0 4 * * *", "draft": NEXT_DAY, "notify": [{"url_env": "CHAT"}]}


@pytest.fixture
def told(site, server, clock):
    server.routes["/chat"] = Reply("")
    site.env = clock.set("2027-03-01T03:59Z") | {
        "CHAT": server.url.replace("http", "json") + "/chat"
    }
    return lambda: [json.loads(r.body)["message"] for r in server.requests if r.path == "/chat"]


def outage(site):
    """A check that is inconclusive, and so safe to retry, until the file `up` is there."""
    return [step("api", f"test -e {site.root}/up || exit 9", inconclusive_on=[9])]


def test_a_slot_is_tried_again_and_nobody_is_woken(site, clock, told):
    site.workflow(**NIGHTLY, checks=outage(site), retry_later=["10m", "20m"])
    with Daemon(site) as daemon:
        clock.set("2027-03-01T04:00Z")
        assert "tried again at Mon 01 Mar 2027, 04:10" in daemon.wait_for("run_finished")["message"]
        status = site.gatepress("status", "--json")
        assert (status.code, status.json["workflows"][0]["retry_at"][:16]) == (
            0,
            "2027-03-01T04:10",
        )
        clock.set("2027-03-01T04:11Z")
        daemon.wait_for("run_finished", 2)
    (site.root / "up").touch()
    clock.set("2027-03-01T04:32Z")
    with Daemon(site) as daemon:
        assert daemon.wait_for("run_finished")["outcome"] == "success"
    assert [trace["retry"] and trace["retry"]["number"] for trace in site.traces()] == [1, 2, None]
    assert {trace["trigger"]["slot"] for trace in site.traces()} == {"2027-03-01T04:00:00Z"}
    assert (len(site.subjects), told()) == (1, [])


def test_the_last_failure_is_told_and_no_retry_passes_catch_up(site, clock, told):
    site.workflow(**NIGHTLY, checks=outage(site), retry_later=["10m", "1h"], pause_after=2)
    with Daemon(site) as daemon:
        clock.set("2027-03-01T04:00Z")
        daemon.wait_for("run_finished")
        clock.set("2027-03-01T04:11Z")
        last = daemon.wait_for("run_finished", 2)["message"]
    assert ("tried again" in last, "paused" in last, len(told())) == (False, False, 1)


def test_a_retry_that_the_daemon_slept_through_still_tells_of_the_failure(site, clock, told):
    site.workflow(**NIGHTLY, checks=outage(site), retry_later=["10m"])
    with Daemon(site) as daemon:
        clock.set("2027-03-01T04:00Z")
        daemon.wait_for("run_finished")
    assert (
        site.gatepress("status", "--json").json["workflows"][0]["needs"][0]["outcome"] == "failed"
    )
    (site.root / "up").touch()
    clock.set("2027-03-01T09:00Z")
    with Daemon(site) as daemon:
        daemon.wait_for("run_finished", outcome="failed")
    [message] = told()
    assert ("too late to try again" in message, site.subjects) == (True, [])


def test_after_a_push_it_only_looks_again(site, clock, told, server):
    server.routes["/post"] = Reply("", 503)
    probe = {"name": "page", "url": f"{server.url}/post", "timeout": "1s"}
    site.workflow(**NIGHTLY, probes=[probe], retry_later=["10m"])
    with Daemon(site) as daemon:
        clock.set("2027-03-01T04:00Z")
        daemon.wait_for("run_finished", outcome="failed")
        server.routes["/post"] = Reply("Here")
        clock.set("2027-03-01T04:11Z")
        daemon.wait_for("run_finished", outcome="success")
    assert (len(site.traces()), len(site.subjects), told()) == (1, 1, [])


def test_under_cron_a_failure_is_told_at_once(site, clock, told, server):
    server.routes["/post"] = Reply("", 503)
    probe = {"name": "page", "url": f"{server.url}/post", "timeout": "1s"}
    site.workflow(**NIGHTLY, probes=[probe], retry_later=["10m"])
    clock.set("2027-03-01T04:00Z")
    first = site.run("--slot", "latest").failed_at("page", 3)
    assert len(told()) == 1
    server.routes["/post"] = Reply("Here")
    clock.set("2027-03-01T04:05Z")
    site.run("--slot", "latest").ended("skipped")
    clock.set("2027-03-01T04:15Z")
    assert site.run("--slot", "latest").ended("success").json["run_id"] == first.json["run_id"]


@pytest.mark.parametrize(
    "how", [("pause", "post"), ("run", "post"), ("skip", "post", "--slot", "2027-03-01")]
)
def test_a_person_calls_a_retry_off(site, clock, told, how):
    site.workflow(**NIGHTLY, checks=outage(site), retry_later=["10m"])
    with Daemon(site) as daemon:
        clock.set("2027-03-01T04:00Z")
        daemon.wait_for("run_finished")
        (site.root / "up").touch()
        assert site.gatepress(*how).code == 0
        clock.set("2027-03-01T04:11Z")
        wait_for(lambda: not (site.project / ".gatepress/retries/post").exists())
    # One who pauses may not know of the failure, and one who runs or skips the slot does.
    assert (len(site.subjects), len(told())) == (how[0] == "run", how[0] == "pause")


def test_a_run_by_hand_does_not_call_off_the_look_at_a_pushed_post(site, clock, told):
    probe = step("page", f"test -e {site.root}/up || exit 9", inconclusive_on=[9])
    site.workflow(**NIGHTLY, probes=[probe], retry_later=["10m"])
    with Daemon(site) as daemon:
        clock.set("2027-03-01T04:00Z")
        first = daemon.wait_for("run_finished")["run_id"]
        (site.root / "up").touch()
        site.run().ended("success")
        clock.set("2027-03-01T04:11Z")
        assert daemon.wait_for("run_finished", outcome="success")["run_id"] == first


def test_the_calendar_and_skip_know_of_a_retry(site, clock, told):
    site.workflow(**NIGHTLY, checks=outage(site), retry_later=["10m"])
    clock.set("2027-03-01T04:00Z")
    site.run("--slot", "latest").failed_at("api")
    slots = site.gatepress("calendar", "--json", "--days", 1).json
    assert [slot["path"] for slot in slots] == ["content/day1.md", "content/day2.md"]
    assert (slots[0]["slot"][11:16], slots[0]["local_time"][11:16]) == ("04:00", "04:10")
    assert "unless you skip it too" in site.gatepress("skip", "post").out
    site.gatepress("skip", "post", "--slot", slots[0]["slot"])
    [need] = site.gatepress("status", "--json").json["workflows"][0]["needs"]
    assert (need["outcome"], "again" in need["text"]) == ("failed", False)


def test_a_fault_of_the_draft_is_not_retried(site, clock, told):
    site.workflow(**NIGHTLY, checks=[step("lint", "false")], retry_later=["10m"])
    clock.set("2027-03-01T04:00Z")
    assert site.run("--slot", "latest").failed_at("lint").trace["retry"] is None


def test_failed_slots_in_a_row_pause_it_and_that_is_said_once(site, clock, told):
    site.workflow(**NIGHTLY, checks=[step("lint", 'test -z "$BAD"')], pause_after=2)

    def night(day, bad="1"):
        clock.set(f"2027-03-{day:02}T04:00:01Z")
        return site.run("--slot", "latest", env={"BAD": bad}).outcome

    nights = [night(1), night(1), night(2, ""), night(3), night(4), night(5), night(6)]
    assert nights == ["failed", "failed", "success", "failed", "failed", "skipped", "skipped"]
    assert ["gatepress unpause post" in each for each in told()] == [False, False, False, True]
    clock.set("2027-03-06T09:00Z")
    site.gatepress("unpause", "post")
    assert [night(7), night(8), night(9)] == ["failed", "failed", "skipped"]


def test_a_cluster_retries_and_pauses_for_all_its_machines(cluster, site, clock):
    keys = {"retry_later": ["1s"], "pause_after": 1, "checks": outage(site)}
    cluster.workflow(schedule="0 4 * * *", draft=NEXT_DAY, **keys)
    cluster.env |= clock.set("2027-03-01T03:59Z")
    editor = cluster.machine("editor")
    assert "No daemon is running" in editor.gatepress("status").out
    with cluster.daemon("one"):
        assert "No worker is alive" in editor.gatepress("status").out
        with cluster.worker("two") as worker:
            assert editor.gatepress("status").code == 0
            clock.set("2027-03-01T04:00Z")
            assert "it is paused" in worker.wait_for("run_finished", 2)["message"]
            clock.set("2027-03-02T04:00Z")
            assert worker.wait_for("run_finished", 3)["outcome"] == "skipped"
            editor.gatepress("unpause", "post")
            (site.root / "up").touch()
            clock.set("2027-03-03T04:00Z")
            assert worker.wait_for("run_finished", 4)["outcome"] == "success"
    assert "The daemon is down" in editor.gatepress("status").out
