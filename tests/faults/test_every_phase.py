"""Each fault at each phase: nothing is lost or published twice, and the advice works.

The suite has the cells that take a path of their own. `EVERY_CELL=1` runs the whole matrix.
"""

import os
import re
import shutil
import threading
from datetime import UTC, datetime, timedelta

import pytest
from harness.command import meddling, wait_for
from harness.hosts import Reply, page
from harness.sites import POST, PROSE, WRITE_POST, Hold, git, script, snapshot, step, write

ASK = ("run", "post", "--json", "--slot", "2026-03-01T04:00:00Z")
# These are met inside the phase's own command, and the others at a line of the journal.
HELD = ("setup", "draft", "checks")
LINES = {
    **{name: f'call_started "phase":"{name}"' for name in ("isolate", "commit", "push")},
    **{name: f'call_started "phase":"{name}"' for name in ("deploy", "probes")},
    "report": '"concluded"',
}
PHASES = ("isolate", *HELD, "commit", "review", "push", "deploy", "probes", "report")
BEFORE_THE_PUSH, AFTER_THE_PUSH = PHASES[:7], PHASES[7:]

RESUME = r"To go on: gatepress resume \S+( |$)"
ROOM = "Free some disk space"
REMADE = "Keep clean-up jobs out of that folder, which is made anew"
# The advice in each cell. Where there is none, the fault does not stop the run.
ADVICE = {
    "full_traces": dict.fromkeys(PHASES, f"{ROOM}.*{RESUME}") | {"review": f"{ROOM}.*run again"},
    "full_state": dict.fromkeys(PHASES[:5], f"{ROOM}, and run again")
    | dict.fromkeys(("push", "deploy", "probes"), f"{ROOM}\\. {RESUME}")
    | {"review": f"{ROOM}, or set GATEPRESS_HOME"},
    "hanging_remote": dict.fromkeys(BEFORE_THE_PUSH, r"asks the remote first.*resume \S+( |$)")
    | {
        "isolate": "Check the network and the remote, then run again",
        "review": f"Check the network and the remote\\. {RESUME}",
        "deploy": f"that the host is up\\. {RESUME}",
        "probes": f"this machine's network\\. {RESUME}",
    },
    "deleted_worktree": dict.fromkeys((*HELD, "commit", "push"), f"{REMADE}, and run again"),
    "deleted_state": dict.fromkeys(("isolate", *HELD, "commit", "push"), f"{REMADE}, and run"),
    "lock_in_worktree": dict.fromkeys((*HELD, "commit"), "clears by itself, and run again"),
    "lock_in_checkout": {},
    "lock_on_remote": dict.fromkeys(BEFORE_THE_PUSH, r"Remove /\S+/main.lock on the remote"),
    "clock_forward": {},
    "clock_back": {},
}
DISTINCT = {
    "full_traces": ("deploy", "report"),
    "full_state": ("push",),
    "hanging_remote": ("push",),
    "deleted_worktree": ("push",),
    "deleted_state": ("draft",),
    "lock_in_worktree": ("commit",),
    "lock_in_checkout": ("push",),
    "lock_on_remote": ("review",),
    "clock_forward": ("review",),
    "clock_back": ("deploy",),
}
CELLS = [
    (fault, phase)
    for fault in ADVICE
    for phase in (PHASES if os.environ.get("EVERY_CELL") else DISTINCT[fault])
]


class Faults:
    """Each fault is a method, and `lift` does what a person would do about it."""

    def __init__(self, site, server, clock):
        self.site, self.clock, self._state = site, clock, site.root / "state"
        self._full, self._hanging = site.root / "full", site.root / "hanging"
        self._answering, self._to_remove = threading.Event(), [self._full, self._hanging]
        self._answering.set()
        for program in ("upload-pack", "receive-pack"):
            body = f'test -e {self._hanging} && exec sleep 60\nexec git {program} "$@"'
            key = f"remote.origin.{program.replace('-', '')}"
            git(site.checkout, "config", key, script(site.root / program, body))
        server.routes = {
            "/version": lambda _: self._answering.wait(30) and Reply(site.tip),
            "/post": lambda _: self._answering.wait(30) and page(f"A new post {PROSE}"),
            "/chat": Reply("OK"),
        }
        site.env = self._move_clock(0) | meddling(TEST_FULL=str(self._full))
        site.env["CHAT"] = f"{server.url.replace('http', 'json')}/chat"

    def full_traces(self):
        self._full.symlink_to(self.site.project / "traces")

    def full_state(self):
        self._full.symlink_to(self._state)

    def hanging_remote(self):
        self._hanging.touch()
        self._answering.clear()

    def deleted_worktree(self):
        for worktree in self._state.glob("site-*/gatepress-*"):
            shutil.rmtree(worktree)

    def deleted_state(self):
        shutil.rmtree(self._state)

    def lock_in_worktree(self):
        for admin in self._state.glob("site-*/clone-*/worktrees/*"):
            write(admin, {"index.lock": "", "HEAD.lock": ""})

    def lock_in_checkout(self):
        names = ("index", "HEAD", "config", "refs/heads/main", "refs/remotes/origin/main")
        self._lock(self.site.checkout / ".git", *names)

    def lock_on_remote(self):
        self._lock(self.site.remote, "refs/heads/main")

    def clock_forward(self):
        self._move_clock(400)

    def clock_back(self):
        self._move_clock(-400)

    def lift(self):
        for path in self._to_remove:
            path.unlink(missing_ok=True)
        self._answering.set()
        self._move_clock(0)

    def _lock(self, folder, *names):
        write(folder, {f"{name}.lock": "" for name in names})
        self._to_remove += [folder / f"{name}.lock" for name in names]

    def _move_clock(self, days):
        return self.clock.set((datetime.now(UTC) + timedelta(days)).isoformat())


@pytest.fixture
def faults(site, server, clock):
    faults = Faults(site, server, clock)
    yield faults
    faults.lift()


def run_into(site, server, inject, phase, patience):
    hold = Hold(site)

    def command(name, within, shell):
        return [step(name, f"{hold.shell}; {shell}" if within == phase else shell)]

    site.workflow(
        repo={"path": str(site.checkout), "timeout": patience},
        setup=command("install", "setup", "mkdir -p node_modules && echo 1 > node_modules/tool"),
        draft=command("write", "draft", WRITE_POST),
        checks=command("build", "checks", f"mkdir -p public && cp {POST} public/"),
        review="manual" if phase == "review" else None,
        deploy={"uses": "version_url", "url": f"{server.url}/version", "timeout": patience},
        probes=[{"name": "page", "url": f"{server.url}/post", "fresh": True, "timeout": patience}],
        notify=[{"url_env": "CHAT"}],
    )
    if phase == "review":
        site.gatepress(*ASK).ended("waiting", 4)
        inject()
        return site.gatepress("approve", "last", "--json")
    gate = site.root / "gate"
    pause = {"TEST_PAUSE": f"{gate}\n{LINES[phase]}"} if phase in LINES else {}
    started = site.start(*ASK, env=pause)
    wait_for((gate / "paused").exists) if pause else hold.reached()
    inject()
    (gate / "paused").rmdir() if pause else hold.release()
    return started.finish()


@pytest.mark.parametrize(("fault", "phase"), CELLS)
def test_a_fault_at_a_phase(site, server, faults, fault, phase):
    write(site.checkout, {"content/mine.md": "Half a thought"})
    before = snapshot(site.checkout)
    patience = "1s" if fault == "hanging_remote" else "1m"
    run = run_into(site, server, getattr(faults, fault), phase, patience)
    assert "Gatepress itself failed" not in run.out + run.err
    failure = run.json.get("failure")
    advice = failure["next"] if failure else run.json.get("error") or run.json["summary"]
    if wanted := ADVICE[fault].get(phase):
        assert re.search(wanted, advice), advice
        assert not failure or failure["recoverability"] == "safe_to_retry"
        assert not failure or server.paths.count("/chat") == 1 + (phase == "review")
        assert run.code in {"report": [0], "push": [1, 3]}.get(
            "push" if fault == "hanging_remote" else phase, [3 if phase in AFTER_THE_PUSH else 1]
        )
    else:
        run.ended("success")

    faults.lift()
    if resuming := re.search(r"gatepress (resume \S+)", advice):
        site.gatepress(*resuming[1].split(), "--json").ended("success")
    elif phase == "review" and wanted:
        site.gatepress("approve", "last", "--json").ended("success")
    again = site.gatepress(*ASK)
    assert (again.code, site.subjects) == (0, ["Add a post"]), again
    assert PROSE in site.published(POST)
    assert snapshot(site.checkout) == before
    assert [trace["outcome"] for trace in site.traces()].count("success") == 1
    for trace in site.traces():
        assert trace["finished_at"]
        if trace["outcome"] != "skipped":
            assert (proof := site.gatepress("verify", trace["run_id"])).code == 0, proof.out


def test_a_remote_with_no_room_is_not_blamed_on_rights(site):
    site.hook(
        "pre-receive", "echo 'fatal: write error: No space left on device'; false", remote=True
    )
    run = site.workflow().run().failed_at("push")
    assert run.failure["next"].startswith("Free some disk space on the remote")
    assert run.classes == ("external_service", "safe_to_retry", "committed_not_pushed")


def test_a_lock_in_the_checkout_does_not_stop_the_fetch(site):
    site.commit({"content/old.md": "# Old\n"})
    git(site.checkout, "fetch", "-q", "--depth=1", f"file://{site.remote}")
    (lock := site.checkout / ".git/shallow.lock").touch()
    site.workflow().gatepress(*ASK).ended("success")
    assert lock.exists()


@pytest.mark.parametrize(
    ("full", "classes"),
    [(True, ("tool_execution", "safe_to_retry")), (False, ("verification", "requires_change"))],
)
def test_the_disk_and_not_a_checks_words_says_whether_it_is_full(site, full, classes):
    """Gatepress's own writes still fit, as they do in a block that is half used."""
    said = "echo No space left on device; false"
    fill = f"ln -s {site.root / 'state'} {site.root / 'full'}; " if full else ""
    site.workflow(checks=[step("build", fill + said)])
    run = site.run(env=meddling(TEST_FULL=str(site.root / "full"))).failed_at("build")
    assert (run.classes[:2], ROOM in run.failure["next"]) == (classes, full)


def test_a_probe_that_lost_its_worktree_reverts_nothing(site):
    probe = step("look", f"{site.once('rm -r $PWD')}; test -e {POST}")
    run = site.workflow(probes=[probe], on_failure="revert").run().failed_at("look", 3)
    assert run.failure["next"] == f"{REMADE}. To go on: gatepress resume {run.trace['run_id']}"
    assert site.subjects == ["Add a post"]


def test_an_optional_step_that_cannot_be_undone_is_not_forgiven(site):
    lock = '"$(git rev-parse --git-dir)/index.lock"'
    half = step("polish", f"echo Half > content/index.md; touch {lock}; false", optional=True)
    site.workflow(draft=[half, step("write", f"rm {lock}; {WRITE_POST}")])
    site.run().failed_at("polish")
    assert site.subjects == []


def test_a_trace_that_missed_its_ending_is_mended_by_the_next_run(site, faults):
    gate = site.root / "gate"
    started = site.workflow().start(*ASK, env={"TEST_PAUSE": f"{gate}\nrun_finished"})
    wait_for((gate / "paused").exists)
    faults.full_traces()
    (gate / "paused").rmdir()
    assert (started.finish().code, site.gatepress(*ASK).code) == (0, 1)
    faults.lift()
    site.gatepress(*ASK)
    assert [trace["outcome"] for trace in site.traces()] == ["success", "skipped"]


def test_a_briefing_goes_on_after_a_clock_that_ran_ahead(site, faults):
    briefing = {"draft": [{"name": "since", "uses": "history"}]}
    site.workflows(post={"draft": [step("work", "true")]}, briefing=briefing)
    faults.clock_forward()
    site.gatepress("run", "briefing")
    faults.lift()
    night = site.run().trace["run_id"]
    given = [site.gatepress("run", "briefing", "--json").evidence("since")["runs"] for _ in "12"]
    assert given == [[night], []]


@pytest.mark.parametrize("paths", [["content/**"], ["content/", "**/*.svg"]])
def test_an_ignored_file_that_a_check_left_among_the_content_is_gone_next_time(site, paths):
    site.commit({".gitignore": "*.svg\nmade/\nnode_modules/\n"})
    left = "content/chart.svg content/made/data.json"
    leave = f"mkdir -p content/made node_modules; touch {left} node_modules/icon.svg"
    commit = {"paths": paths}
    site.workflow(checks=[step("build", leave)], commit=commit).run().ended("success")
    build = step("build", f"ls {left} node_modules/icon.svg 2>/dev/null")
    site.workflow(draft=[step("edit", f"echo More >> {POST}")], checks=[build], commit=commit)
    assert site.run().failed_at("build").evidence("build")["output_tail"] == "node_modules/icon.svg"


@pytest.mark.parametrize("phase", HELD)
def test_undoing_a_step_keeps_what_setup_did(site, phase):
    site.commit(dict.fromkeys(("edited", "reset", "removed"), "base\n"))
    prepare = "echo set | tee edited reset made lost; chmod +x edited; rm removed; ln -s made link"
    spoil = "echo x | tee edited made removed; git checkout reset; rm lost; ln -sf x link; false"
    look = "echo $(cat edited reset made lost) $(readlink link); test -x edited -a ! -e removed"
    steps = {
        "setup": [step("prepare", prepare)],
        "draft": [step("write", WRITE_POST)],
        "checks": [],
    }
    steps[phase].append(step("spoil", spoil, optional=True))
    steps["checks"].append(step("look", look))
    run = site.workflow(**steps).run().ended("success")
    assert run.evidence("look")["output_tail"] == "set set set set made"
    assert run.trace["scope"]["files"] == [POST]
