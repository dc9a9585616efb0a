"""A run's progress, as entries in the log of a daemon or a worker."""

from gatepress.schedule.log import Level, Log
from gatepress.text.wording import shortened
from gatepress.trace import events
from gatepress.trace.model import GOOD_OUTCOMES, Trace

_LEVELS: dict[str, Level] = {"fail": "error", "inconclusive": "warning", "warn": "warning"}


class RunLog:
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
                message = f"Started for {slot} ({kind})." if slot else f"Started ({kind})."
                self.write("run_started", message, trigger=kind, slot=slot)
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
