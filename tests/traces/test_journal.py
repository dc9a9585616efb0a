"""The journal is the truth, and nothing is pushed that cannot be recorded."""

import hashlib
import json
import os
import resource
import shutil
import signal

import pytest
from harness.command import wait_for
from harness.sites import step

from gatepress.trace import events, journal, store
from gatepress.trace.state import RunState


@pytest.fixture
def folder(site):
    return site.workflow(checks=[step("check", "true")]).run().ended("success").folder


def test_each_line_has_the_hash_of_the_one_before(folder):
    lines = (folder / "events.jsonl").read_bytes().splitlines()
    parsed = [json.loads(line) for line in lines]
    assert [event["seq"] for event in parsed] == list(range(1, len(lines) + 1))
    hashes = [hashlib.sha256(line).hexdigest() for line in lines]
    assert [event["prev"] for event in parsed] == [None, *hashes[:-1]]


def test_only_a_torn_last_line_is_dropped(folder):
    file = folder / "events.jsonl"
    whole = file.read_bytes()
    file.write_bytes(whole + b'{"type":"read","se')
    assert journal.read(folder).size == len(whole)
    file.write_bytes(whole.replace(b'"checkout":"clean"', b'"checkout":"dirty"', 1))
    with pytest.raises(journal.DamagedJournal, match=r"events\.jsonl:\d+: "):
        journal.read(folder)


def test_results_may_come_in_any_order_and_twice(folder):
    history = journal.read(folder).events
    results = [event for event in history if isinstance(event, events.CallFinished)]
    others = [event for event in history if not isinstance(event, events.CallFinished)]
    shuffled = [others[0], *reversed(results), *others[1:], *results]
    assert RunState.fold(shuffled).trace() == RunState.fold(history).trace()


def test_a_lost_trace_json_is_folded_again(folder):
    expected = store.load(folder)
    (folder / "trace.json").write_text("{")
    assert store.load(folder) == expected


def test_artifacts_are_judged_by_their_gates(site):
    for check, status in (("false", "failed"), ("true", "verified")):
        trace = site.workflow(checks=[step("check", check)]).run().trace
        judged = {a["kind"]: a["verification_status"] for a in trace["artifacts"]}
        assert (judged["draft"], judged["patch"]) == (status, status)
    assert judged["commit"] == "verified"
    assert not any(artifact["safe_to_share"] for artifact in trace["artifacts"])


def test_a_run_reads_as_running_and_then_as_interrupted_when_killed(site):
    began = site.root / "began"
    started = site.workflow(checks=[step("slow", f"touch {began}; sleep 5")]).start("run", "post")
    wait_for(began.exists)
    assert site.gatepress("show", "last", "--json").json["outcome"] == "running"
    started.signal(signal.SIGKILL).finish()
    trace = site.gatepress("show", "last", "--json").json
    assert (trace["outcome"], trace["failure"]["step"]) == ("interrupted", "slow")


def test_traces_that_cannot_be_written_stop_the_run_before_anything(site):
    if os.geteuid():
        (site.project / "traces").mkdir(mode=0o500)
    else:  # Permissions do not bind root.
        (site.project / "traces").touch()
    run = site.workflow().run()
    assert (run.code, site.subjects) == (1, [])
    assert "The trace cannot be written" in run.json["error"]


def test_traces_removed_during_the_checks_stop_the_push(site):
    run = site.workflow(checks=[step("tidy", 'rm -r "$GATEPRESS_PROJECT/traces"')]).run()
    assert (run.code, run.json["outcome"], site.subjects) == (1, "failed", [])


@pytest.mark.parametrize("share", [0.05, 0.3, 0.6, 0.95])
def test_a_disk_that_fills_stops_the_run_before_the_push(site, share):
    """A limit on file size fails writes as a full disk does, here before the push is recorded."""
    site.hook("pre-receive", "exit 1", remote=True)
    recorded = (site.workflow().run().folder / "events.jsonl").read_bytes()
    limit = int(recorded.index(b'"type":"effect"') * share)
    (site.remote / "hooks/pre-receive").unlink()
    shutil.rmtree(site.project / "traces")
    site.env = {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would leave a cut-off .pyc behind.
    run = site.run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert (run.code, site.subjects) == (1, [])
    assert "Free some disk space" in run.err
    assert site.gatepress("list").err == ""


def rechained(lines):
    prev, chained = None, b""
    for seq, line in enumerate(lines, 1):
        text = json.dumps(line | {"seq": seq, "prev": prev}).encode()
        prev, chained = hashlib.sha256(text).hexdigest(), chained + text + b"\n"
    return chained


@pytest.mark.parametrize("at", [5, 10_000], ids=["in the middle", "last"])
def test_an_event_of_an_unknown_type_is_a_newer_versions(site, at):
    run_id = site.workflow().die_at("call_started whitespace")
    file = site.project / "traces/post" / run_id / "events.jsonl"
    lines = [json.loads(line) for line in file.read_bytes().splitlines()]
    lines.insert(at, {"type": "paused", "time": lines[0]["time"]})
    file.write_bytes(rechained(lines))
    for command in (("show", run_id), ("resume", run_id), ("verify", run_id), ("list",)):
        done = site.gatepress(*command)
        said = done.out + done.err
        assert ("a newer version of Gatepress wrote" in said, "damaged" in said) == (True, False)
        assert ("Upgrade Gatepress" in said, "backup" in said) == (True, False)


def test_a_garbled_type_is_damage(folder):
    file = folder / "events.jsonl"
    file.write_bytes(file.read_bytes().replace(b'"type":"decided"', b'"type":"dfcided"', 1))
    with pytest.raises(journal.DamagedJournal):
        journal.read(folder)
