import signal

import pytest
from harness.sites import POST, PROSE, Hold, is_alive, step


@pytest.mark.parametrize("state", ["running", "killed"])
@pytest.mark.parametrize(("phase", "code"), [("checks", 1), ("deploy", 3)])
def test_cancel_ends_a_run_and_its_processes(site, state, phase, code):
    hold = Hold(site)
    started = site.workflow(**{phase: [step("slow", hold.shell)]}).start("run", "post", "--json")
    step_process = hold.reached()
    if state == "killed":
        started.signal(signal.SIGKILL).finish()
    else:
        assert site.gatepress("resume", "last").code == 2
    run = site.gatepress("cancel", "last", "--json").ended("cancelled", code)
    assert (is_alive(step_process), run.failure["step"]) == (False, "slow")
    if state == "running":
        assert started.finish().ended("cancelled", code).trace == run.trace
    if phase == "checks":
        assert PROSE in site.drafted(POST)
    assert site.gatepress("cancel", "last", "--json").trace == run.trace
    assert site.run().trace["run_id"] != run.trace["run_id"]


def test_cancel_in_mid_push_asks_the_remote(site):
    hold = Hold(site)
    site.hook("pre-receive", hold.shell, remote=True)
    started = site.workflow().start("run", "post")
    hold.reached()
    run = site.gatepress("cancel", "last", "--json").ended("cancelled", 1)
    assert (run.trace["effects"][0]["status"], started.finish().code) == ("failed", 3)


def test_cancelling_one_run_of_all_leaves_the_others(site):
    hold = Hold(site)
    site.workflows(a={"checks": [step("slow", hold.shell)]}, b={"checks": [step("ok", "true")]})
    started = site.start("run", "--all", "--json")
    hold.reached()
    site.gatepress("cancel", "last")
    assert [trace["outcome"] for trace in started.finish().json] == ["cancelled", "success"]


def test_a_run_that_is_over_cannot_be_cancelled(site):
    done = site.workflow().run() and site.gatepress("cancel", "last")
    assert (done.code, "already ended as success" in done.err) == (2, True)


def test_follow_prints_output_as_it_comes_and_ends_with_the_run(site):
    hold = Hold(site)
    site.workflow(checks=[step("a", f"echo one; {hold.shell}; echo two"), step("b", "echo three")])
    running = site.start("run", "post")
    hold.reached()
    everything, later = (site.start("logs", "last", *name, "--follow") for name in ([], ["b"]))
    stream = everything.process.stdout
    assert [stream.readline(), stream.readline()] == ["== a\n", "one\n"]
    hold.release()
    assert stream.read() == "two\n== b\nthree\n"
    assert (everything.finish().code, later.finish().out, running.finish().code) == (
        0,
        "three\n",
        0,
    )


def test_follow_ends_when_the_run_is_killed(site):
    hold = Hold(site)
    running = site.workflow(checks=[step("a", f"echo one; {hold.shell}")]).start("run", "post")
    hold.reached()
    following = site.start("logs", "last", "a", "--follow")
    assert following.process.stdout.readline() == "one\n"
    running.signal(signal.SIGKILL).finish()
    assert following.finish().code == 0
    hold.release()
