"""What the engine can be asked: to run, to attend to a schedule, to resume and to cancel."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from gatepress.engine import reporting, slots
from gatepress.engine.plan import Foregone, Plan
from gatepress.engine.turns import Turn, Watcher
from gatepress.errors import GatepressError, UsageError
from gatepress.process.stopping import GLANCE, Stop
from gatepress.trace import store
from gatepress.trace.model import Trace, may_have_pushed, push_is_unknown
from gatepress.trace.recent import is_unfinished


def run(plan: Plan, stop: Stop, watcher: Watcher, *, latest: bool = False) -> list[Trace]:
    """Every run that was worked on. The last is the answer to the request."""
    with _turn(plan, stop, watcher) as turn:
        carried = [] if plan.dry_run else turn.pick_up()
        if stop.signal and turn.traces:
            return turn.traces
        due = slots.due_on_request(plan) if latest else slots.Due(run=plan)
        if due.run and not (due.run.foregone and not due.run.trigger.slot):
            for trace in reversed(carried):
                if due.run.trigger.slot in (None, trace.trigger.slot):
                    return [*(each for each in turn.traces if each is not trace), trace]
        _do(turn, due, stop)
        return turn.traces


def attend(
    plan: Plan, since: datetime | None, awake_since: datetime, stop: Stop, watcher: Watcher
) -> None:
    """The daemon's errand: finish what is unfinished, then do whatever the schedule owes."""
    with _turn(plan, stop, watcher) as turn:
        turn.pick_up()
        if plan.workflow.schedule and not stop.signal:
            _do(turn, slots.due_in_daemon(plan, since, awake_since), stop)


@contextmanager
def _turn(plan: Plan, stop: Stop, watcher: Watcher) -> Iterator[Turn]:
    try:
        with Turn(plan.project, plan.key, stop, watcher, dry_run=plan.dry_run) as turn:
            turn.take()
            yield turn
    except GatepressError as error:
        reporting.report_unrecorded(plan, error, stop)
        raise


def _do(turn: Turn, due: slots.Due, stop: Stop) -> None:
    unsettled = [trace.run_id for trace in turn.traces if is_unfinished(trace)]
    if due.missed:
        turn.start(due.missed)
    if not due.run or (due.missed and stop.signal):
        return
    plan = due.run if due.run.dry_run else slots.unless_spent(due.run)
    if unsettled and not plan.foregone:
        foregone = Foregone(
            "failed",
            f"Run {unsettled[0]} may have pushed, and nothing is drafted until that is known.",
            f"Run again when the remote answers, or give up: gatepress cancel {unsettled[0]}",
        )
        plan = replace(plan, foregone=foregone)
    turn.start(plan)


def resume(project: Path, folder: Path, stop: Stop, watcher: Watcher) -> Trace:
    """A run with nothing left to do is given as it is, so that asking twice does no harm."""
    trace = store.load(folder)
    if trace.dry_run:
        raise UsageError(f"Run {trace.run_id} is a dry run.", "Start a new one.")
    if trace.outcome == "running":
        raise UsageError(
            f"Run {trace.run_id} is still running.", "Watch it with `gatepress logs --follow`."
        )
    with Turn(project, trace.workflow_key, stop, watcher) as turn:
        if _can_go_on(trace):
            turn.take()
            if _can_go_on(trace := store.load(folder)):
                return turn.carry_on(folder, "resume")
    watcher.notice(f"Run {trace.run_id} has ended, and has nothing left to resume.")
    watcher.ended(trace)
    return trace


def _can_go_on(trace: Trace) -> bool:
    ended_badly = trace.outcome in ("failed", "cancelled")
    return trace.outcome == "interrupted" or (ended_badly and may_have_pushed(trace))


def cancel(project: Path, folder: Path, stop: Stop, watcher: Watcher) -> Trace:
    """A living run sees the request and ends itself. A dead one is ended here."""
    trace = store.load(folder)
    if not _is_open(trace) and trace.outcome != "cancelled":
        raise UsageError(
            f"Run {trace.run_id} has already ended as {trace.outcome}.", "See `gatepress list`."
        )
    request = folder / store.CANCEL_FILE
    if was_open := _is_open(trace):
        with store.writing(request):
            request.touch()
    with Turn(project, trace.workflow_key, stop, watcher, dry_run=trace.dry_run) as turn:
        while _is_open(trace) and not turn.try_take():
            stop.sleep(GLANCE)
            trace = store.load(folder)
        if _is_open(trace := store.load(folder)):
            return turn.carry_on(folder, "cancel")
    if was_open and push_is_unknown(trace):  # It was stopped in mid-push: ask the remote.
        with Turn(project, trace.workflow_key, stop, watcher) as turn:
            turn.take()
            return turn.carry_on(folder, "cancel")
    request.unlink(missing_ok=True)
    watcher.ended(trace)
    return trace


def _is_open(trace: Trace) -> bool:
    return trace.outcome in ("running", "interrupted") or is_unfinished(trace)
