"""Does one workflow's due work for the daemon, in a process of its own.

It is started ahead of the slot, and loads its libraries while it waits.
"""

import gc
import signal
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import msgspec

from gatepress.engine import requests
from gatepress.engine.plan import make_plan
from gatepress.errors import GatepressError, Stopped
from gatepress.git.command import load_library
from gatepress.kinds import registry
from gatepress.process import helpers
from gatepress.process.stopping import Stop
from gatepress.schedule.log import Level, Log
from gatepress.schedule.messages import Order
from gatepress.text.wording import counted, shortened
from gatepress.trace import events
from gatepress.trace.model import GOOD_OUTCOMES, Trace
from gatepress.workflow.loader import Project
from gatepress.workflow.model import Workflow

_LEVELS: dict[str, Level] = {"fail": "error", "inconclusive": "warning", "warn": "warning"}


class _Logging:
    def __init__(self, log: Log, key: str) -> None:
        self._log, self._key = log, key
        self._run_id: str | None = None
        self._names: dict[str, str] = {}

    def write(self, event: str, message: str, level: Level = "info", **fields: str | None) -> None:
        about = {"workflow_key": self._key, "run_id": self._run_id}
        self._log.write(event, message, level, **about, **fields)

    def notice(self, message: str) -> None:
        self.write("notice", message, "warning")

    def event(self, event: events.Event) -> None:
        match event:
            case events.RunStarted():
                self._run_id, kind, slot = event.run_id, event.trigger.kind, event.trigger.slot
                self.write("run_started", f"Started for {slot} ({kind}).", trigger=kind, slot=slot)
            case events.RunResumed():
                self._run_id = event.run_id
                self.write("run_resumed", "Taken up again.")
            case events.CallStarted():
                self._names[event.call_id] = event.name
            case events.CallFinished() if event.result != "skipped":
                name, result = self._names[event.call_id], event.result
                message = f"{name} {result}: {shortened(event.state_change.after, 400)}"
                self.write("step", message, _LEVELS.get(result, "info"), step=name, result=result)

    def ended(self, trace: Trace) -> None:
        advice = f" Next: {trace.failure.next}" if trace.failure else ""
        level: Level = "info" if trace.outcome in (*GOOD_OUTCOMES, "waiting") else "error"
        message = f"{trace.outcome}: {trace.summary}{advice}"
        self.write("run_finished", message, level, outcome=trace.outcome)
        self._run_id = None


def _prepare(stop: Stop) -> None:
    signal.signal(signal.SIGTERM, stop.request)
    for number in (signal.SIGINT, signal.SIGHUP):
        # A terminal sends these to the whole group; they are the daemon's to act on. SIG_IGN
        # would be inherited by the steps.
        signal.signal(number, lambda *_: None)
    with suppress(OSError):  # When memory runs out, Linux should kill a run and not the daemon.
        Path("/proc/self/oom_score_adj").write_text("500")
    load_library()
    import_module("gatepress.workflow.expressions")
    for _, _, kind in registry.everything():
        kind.warm_up()
    gc.freeze()


def _prune(project: Project, key: str, stop: Stop, watcher: _Logging) -> None:
    from gatepress.history import pruning

    setting = project.workflows[key].prune
    assert setting
    pruned = pruning.prune(project.folder, {key: setting}, None, stop)
    if pruned.runs:
        watcher.write("pruned", f"Removed {counted(len(pruned.runs), 'old run')}.")
    for trouble in pruned.troubles:
        watcher.notice(trouble)


def _main() -> None:
    stop = Stop()
    _prepare(stop)
    if not (given := helpers.await_order()) or stop.signal:
        return
    order = msgspec.json.decode(given, type=Order)
    entry = order.entry
    workflow = msgspec.json.decode(entry.definition, type=Workflow)
    project = Project(Path(order.file), {entry.key: workflow}, order.secret_names)
    watcher = _Logging(Log(order.as_json), entry.key)
    try:
        requests.attend(
            make_plan(project, entry.key), entry.since, order.awake_since, stop, watcher
        )
        if workflow.prune and not stop.signal:
            _prune(project, entry.key, stop, watcher)
    except GatepressError as error:
        watcher.write("error", str(error), "error")
    except Stopped:
        pass


if __name__ == "__main__":
    _main()
