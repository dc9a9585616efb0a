"""Two machines race for every slot, and are killed at random moments 1,000 times."""

import os
import random
import re
import signal
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import psutil
from harness.command import BIN, wait_for
from harness.hosts import Reply, Server, page
from harness.sites import Site, git, snapshot, step, write

from gatepress.errors import RecordError
from gatepress.text.schedules import slot_name
from gatepress.trace import journal, store
from gatepress.trace.state import RunState

KILLS = int(os.environ.get("SOAK_KILLS", "1000"))
MOST_TRIES = 50


@contextmanager
def served(remote):
    """Over git's own protocol, so that killing a machine's processes leaves the server alone."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--export-all", "--enable=receive-pack", "--listen=127.0.0.1", f"--port={port}"]
    server = subprocess.Popen(
        ["git", "daemon", *options, f"--base-path={remote.parent}"],
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    url = f"git://127.0.0.1:{port}/{remote.name}"
    try:
        wait_for(lambda: subprocess.run(["git", "ls-remote", url], capture_output=True).stdout)
        yield url
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


class Machine:
    def __init__(self, folder, site, seed):
        self.folder, self.random = folder, random.Random(seed)
        self.kills, self.codes = Counter(), Counter()
        write(folder, {"workflows.yaml": (site.project / "workflows.yaml").read_text()})

    def publish(self, slot, options):
        """Asks for the slot again after each death, as a supervisor would."""
        for _ in range(MOST_TRIES):
            argv = [BIN / "run-workflow", "post", "--slot", slot, *options]
            env = os.environ | {"GATEPRESS_HOME": str(self.folder / "state")}
            with subprocess.Popen(
                argv, cwd=self.folder, env=env, stdout=-1, stderr=-1, start_new_session=True
            ) as runner:
                runner.stderr.readline()  # The run has begun: no kill is spent on start-up.
                with suppress(subprocess.TimeoutExpired):
                    runner.wait(self.random.uniform(0, 0.9))
                how = self._kill(runner) if runner.poll() is None else None
                runner.communicate()
            if runner.returncode != -signal.SIGKILL:
                self.codes[runner.returncode] += 1
                return
            self.kills[how] += 1

    def _kill(self, runner):
        how = self.random.choice(["runner", "family"])
        family = []
        with suppress(psutil.Error):
            if how == "family":
                os.kill(runner.pid, signal.SIGSTOP)
                family = psutil.Process(runner.pid).children(recursive=True)
        runner.kill()
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        return how

    def traces(self):
        for folder in store.Store(self.folder).folders():
            try:
                folded = RunState.fold(journal.read(folder).events).trace()
                same = store.encode(folded) == (folder / store.TRACE_FILE).read_bytes()
                yield folded if same else None
            except (RecordError, OSError):
                yield None


def _assert_explained(trace):
    """Nothing goes wrong here but the kills, so only they may fail a run."""
    assert trace.outcome in ("success", "skipped", "failed"), trace.summary
    if trace.outcome == "failed":
        deaths = [each for each in trace.decisions if each.reason == "The run's process died."]
        assert "resumed three times, and never ended" in trace.summary, trace.summary
        assert len(deaths) >= 4, trace.decisions


def measure(folder):
    site = Site(folder)
    write(site.checkout, {"content/index.md": "Unfinished"})
    with served(site.remote) as url, Server() as host:
        git(site.checkout, "remote", "set-url", "origin", url)
        before = snapshot(site.checkout)
        host.routes["/version"] = lambda _: Reply(site.tip)
        host.routes["*"] = lambda request: page(site.published(f"content{request.path}.md"))
        # Each run drafts a file of its own, so that no conflict can hide a duplicate.
        draft = 'echo "Written by $GATEPRESS_RUN_ID" > "content/$GATEPRESS_RUN_ID.md"'
        site.workflow(
            repo={"url": url},
            draft=[step("write", draft)],
            checks=[step("check", "true")],
            deploy={"uses": "version_url", "url": f"{host.url}/version"},
            probes=[{"name": "page", "url": host.url + "/{{ run.id }}", "fresh": True}],
        )
        machines = {
            Machine(folder / "checkout", site, 1): ["--repo", site.checkout],
            Machine(folder / "managed", site, 2): [],
        }
        slots = []
        with ThreadPoolExecutor(2) as pool:
            while sum(machine.kills.total() for machine in machines) < KILLS:
                slots.append(
                    slot_name(datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=len(slots)))
                )
                jobs = [pool.submit(m.publish, slots[-1], given) for m, given in machines.items()]
                for job in jobs:
                    job.result()
    assert snapshot(site.checkout) == before
    log = git(site.remote, "log", "--format=%B", "main")
    published = Counter(re.findall(r"(?m)^Gatepress-Slot: post (\S+)$", log))
    assert published.total() == len(site.subjects)
    traces = [trace for machine in machines for trace in machine.traces()]
    kills, codes = (sum((getattr(m, n) for m in machines), Counter()) for n in ("kills", "codes"))
    outcomes = Counter(trace.outcome for trace in traces if trace)
    print(f"\nkills {dict(kills)}, exit codes {dict(codes)}, outcomes {dict(outcomes)}\n")
    for trace in filter(None, traces):
        _assert_explained(trace)
    duplicates, lost = published.total() - len(published), len(set(slots) - set(published))
    result = f"{duplicates} duplicates, {lost} lost slots, {traces.count(None)} unreadable traces"
    yield (
        f"{kills.total():,} SIGKILLs over {len(slots)} slots, two machines",
        result,
        "none of each",
    )
