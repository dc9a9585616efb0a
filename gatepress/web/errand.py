"""Does one order of the server's, in a process that outlives the request and the server."""

import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gatepress import cluster
from gatepress.engine.plan import make_plan
from gatepress.errors import BadValue, DatabaseDown, GatepressError, Stopped
from gatepress.process import helpers
from gatepress.process.stop import Stop, stop_on_signals
from gatepress.text.schedules import parse_time, zone_named
from gatepress.trace import events
from gatepress.trace.model import Trace, Trigger
from gatepress.web.orders import Answer, Order, Rejection, Start
from gatepress.workflow import loader

_STATUSES = {BadValue: 400, DatabaseDown: 503}
_PATIENCE, _PATIENCE_FOR_A_WORKER = 2.0, 20.0


class _Answering:
    """Answers as soon as there is a run to watch, and only once."""

    def __init__(self, order: Order, stop: Stop) -> None:
        self._order, self._stop = order, stop
        self._once = threading.Lock()
        self._has_turn = False
        self.latest = Answer(status=409, error="Nothing was started.")

    def answer(self, answer: Answer | None = None) -> bool:
        if first := self._once.acquire(blocking=False):
            helpers.reply(msgspec.json.encode(answer or self.latest))
        return first

    def event(self, event: events.Event) -> None:
        if isinstance(event, events.RunStarted | events.RunResumed):
            self.latest, self._has_turn = Answer(event.run_id), True
            if self._order.action == "run" and isinstance(event, events.RunResumed):
                _later(self.answer)  # It may only be given up, before the run that was asked for.
            else:
                self.answer()

    def ended(self, trace: Trace) -> None:
        if self._has_turn or self._order.action != "resume":
            self.latest = Answer(trace.run_id)
        else:
            self.latest = Answer(
                status=409,
                error=f"Run {trace.run_id} has nothing to resume: its outcome is {trace.outcome}.",
            )

    def notice(self, message: str) -> None:
        def give_up() -> None:
            busy = Answer(
                status=409, error=f"The workflow is busy. {message} Ask again when that has ended."
            )
            if not self._has_turn and self.answer(busy):
                self._stop.request(signal.SIGTERM)

        if message.startswith("Waiting for"):  # A second click must not queue a second post.
            _later(give_up, 0 if self._order.action == "run" else _PATIENCE)
        elif message == cluster.QUEUED and self._order.action == "run":
            _later(give_up, _PATIENCE_FOR_A_WORKER)  # There is no run to name until one is free.
        elif message == cluster.QUEUED:
            self.answer(Answer(Path(self._order.subject).name))


def _later(work: Callable[[], object], seconds: float = _PATIENCE) -> None:
    timer = threading.Timer(seconds, work)
    timer.daemon = True
    timer.start()


def _do(order: Order, stop: Stop, watcher: _Answering) -> None:
    project, folder = Path(order.file).parent, Path(order.subject)
    desk = cluster.desk_for(project, dry_run=bool(order.start and order.start.dry_run))
    match order.action:
        case "run":
            start = order.start or Start()
            plan = make_plan(
                loader.load(Path(order.file)),
                order.subject,
                variables=start.vars,
                dry_run=start.dry_run,
            )
            plan = replace(plan, trigger=Trigger("api"))
            if start.slot is not None:
                plan = plan.at(parse_time(start.slot, zone_named(plan.workflow.timezone)), "api")
            desk.run(plan, stop, watcher)
        case "approve" | "reject":
            given = order.rejection or Rejection()
            desk.review(
                project,
                folder,
                stop,
                watcher,
                approved=order.action == "approve",
                feedback=given.feedback,
                remember=given.remember,
                patch=order.patch,
                reviewer="a holder of the server's token",
            )
        case "resume":
            desk.resume(project, folder, stop, watcher)
        case "cancel":
            _later(lambda: watcher.answer(Answer(folder.name)))
            desk.cancel(project, folder, stop, watcher)


def _main() -> None:
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    with stop_on_signals() as stop:
        watcher = _Answering(order, stop)
        try:
            _do(order, stop, watcher)
        except GatepressError as error:
            watcher.answer(Answer(status=_STATUSES.get(type(error), 409), error=str(error)))
        except Stopped:
            pass
        watcher.answer()


if __name__ == "__main__":
    _main()
