"""What the engine can be asked: to run, to attend to a schedule, to resume and to cancel."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from gatepress.engine import reporting, slots
from gatepress.engine.environment import Environment
from gatepress.engine.plan import Foregone, Plan
from gatepress.engine.progress import read_progress
from gatepress.engine.turns import Turn, Watcher, require_waiting
from gatepress.errors import GatepressError, UsageError
from gatepress.history.memory.rules import Memory, Rule
from gatepress.process.stopping import GLANCE, Stop
from gatepress.trace import events, journal, store
from gatepress.trace.masking import Masker
from gatepress.trace.model import Trace, has_open_request, may_have_pushed, push_is_unknown
from gatepress.trace.recent import is_unfinished


def run(plan: Plan, stop: Stop, watcher: Watcher, *, latest: bool = False) -> list[Trace]:
    """Every run that was worked on. The last is the answer to the request."""
    with _turn(plan, stop, watcher) as turn:
        carried = [] if plan.dry_run else _pick_up(turn, plan, stop)
        if stop.signal and turn.traces:
            return turn.traces
        due = slots.due_on_request(plan) if latest else slots.Due(run=plan)
        if answer := due.run and _already_answered(due.run, carried, turn):
            if answer not in turn.traces:
                watcher.ended(answer)
            return [*(each for each in turn.traces if each is not answer), answer]
        _do(turn, due, stop)
        return turn.traces


def _already_answered(plan: Plan, carried: list[Trace], turn: Turn) -> Trace | None:
    """A run that was just carried on, or that still waits, stands for the one asked for."""
    slot = plan.trigger.slot
    if slot is None:
        return carried[-1] if carried and not plan.foregone else None
    waiting = [trace for trace, reason in turn.left if trace.outcome == "waiting" and not reason]
    return next((trace for trace in (*carried, *waiting) if trace.trigger.slot == slot), None)


def attend(
    plan: Plan, since: datetime | None, awake_since: datetime, stop: Stop, watcher: Watcher
) -> None:
    """The daemon's errand: finish what is unfinished, then do whatever the schedule owes."""
    with _turn(plan, stop, watcher) as turn:
        _pick_up(turn, plan, stop)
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


def _pick_up(turn: Turn, plan: Plan, stop: Stop) -> list[Trace]:
    carried = turn.pick_up()
    for error in turn.set_aside:
        reporting.report_unrecorded(plan, error, stop)
    return carried


def _do(turn: Turn, due: slots.Due, stop: Stop) -> None:
    if due.missed:
        turn.start(_behind(due.missed, turn))
    if due.run and not (due.missed and stop.signal):
        turn.start(due.run if due.run.dry_run else _behind(slots.unless_spent(due.run), turn))


def _behind(plan: Plan, turn: Turn) -> Plan:
    """Nothing is drafted while an earlier run is unfinished."""
    if not turn.left:
        return plan
    trace, reason = turn.left[0]
    give_up = f"give it up: gatepress cancel {trace.run_id}"
    if plan.foregone:
        foregone = plan.foregone
    elif reason:
        message = f"Run {trace.run_id} is unfinished, and cannot go on: {reason}"
        foregone = Foregone("failed", message, f"Mend that and run again, or {give_up}")
    elif trace.outcome == "waiting":
        foregone = Foregone("skipped", f"Run {trace.run_id} is still waiting. {trace.summary}")
    else:
        doubt = "its request was merged" if has_open_request(trace) else "its push landed"
        message = f"Nothing is drafted until run {trace.run_id} knows whether {doubt}."
        foregone = Foregone("failed", message, f"Run again when the remote answers, or {give_up}")
    behind = [each.run_id for each, _ in turn.left]
    return replace(plan, foregone=replace(foregone, behind=behind))


def review(
    project: Path,
    folder: Path,
    stop: Stop,
    watcher: Watcher,
    *,
    approved: bool,
    feedback: str | None = None,
    remember: bool = False,
    patch: str | None = None,
    reviewer: str | None = None,
) -> Trace:
    """With `patch`, the answer holds only if that is still the one that the run waits with."""
    if remember and not (feedback or "").strip():
        raise UsageError("There is no feedback to remember.", "Give some, or do not ask for that.")
    trace = store.load(folder)
    require_waiting(trace)  # Before the lock, which a run may hold for long.

    def verdict(awaited: str) -> events.Reviewed:
        if patch not in (None, awaited):
            raise UsageError(
                f"Run {trace.run_id} now waits with another patch, {awaited}.", "Read that one."
            )
        if remember and feedback:
            start = journal.first_event(folder)
            masker = Masker(Environment(start.secret_names if start else []).secrets)
            rule = Rule(
                "", masker.text(feedback), "preference", trace.workflow_key, runs=[trace.run_id]
            )
            watcher.notice(f"Remembered as {Memory(project).add(rule).file}.")
        return events.Reviewed(awaited, approved, reviewer or _reviewer(), feedback)

    with Turn(project, trace.workflow_key, stop, watcher) as turn:
        turn.take()
        return turn.carry_on(folder, "resume" if approved else "cancel", verdict)


def _reviewer() -> str:
    import getpass

    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"


def resume(project: Path, folder: Path, stop: Stop, watcher: Watcher) -> Trace:
    """A run with nothing left to do is given as it is, so that asking twice does no harm."""
    approved = False
    with suppress(OSError):  # This also names a damaged journal, whatever trace.json says.
        approved = bool(read_progress(journal.read(folder).events).approved)
    trace = store.load(folder)
    if trace.dry_run:
        raise UsageError(f"Run {trace.run_id} is a dry run.", "Start a new one.")
    if trace.outcome == "running":
        raise UsageError(
            f"Run {trace.run_id} is still running.", "Watch it with `gatepress logs --follow`."
        )
    with Turn(project, trace.workflow_key, stop, watcher) as turn:
        if can_go_on(trace, approved):
            turn.take()
            if can_go_on(trace := store.load(folder), approved):
                return turn.carry_on(folder, "resume")
        else:
            turn.try_take()  # Its holder tidies up after a death at the very end of a run.
    watcher.notice(f"Run {trace.run_id} has ended, and has nothing left to resume.")
    watcher.ended(trace)
    return trace


def can_go_on(trace: Trace, approved: bool) -> bool:
    if trace.outcome in ("failed", "cancelled"):
        return may_have_pushed(trace) or (approved and trace.outcome == "failed")
    return trace.outcome in ("interrupted", "waiting")


def cancel(project: Path, folder: Path, stop: Stop, watcher: Watcher) -> Trace:
    """A living run sees the request and ends itself. A dead one is ended here."""
    trace = store.load(folder)
    if not is_open(trace) and trace.outcome != "cancelled":
        raise UsageError(
            f"Run {trace.run_id} has already ended as {trace.outcome}.", "See `gatepress list`."
        )
    request = folder / store.CANCEL_FILE
    if was_open := is_open(trace):
        with store.writing(request):
            request.touch()
    with Turn(project, trace.workflow_key, stop, watcher, dry_run=trace.dry_run) as turn:
        while is_open(trace) and not turn.try_take():
            stop.sleep(GLANCE)
            trace = store.load(folder)
        if is_open(trace := store.load(folder)):
            return turn.carry_on(folder, "cancel")
    if was_open and (push_is_unknown(trace) or has_open_request(trace)):  # Stopped in mid-air.
        with Turn(project, trace.workflow_key, stop, watcher) as turn:
            turn.take()
            return turn.carry_on(folder, "cancel")
    request.unlink(missing_ok=True)
    watcher.ended(trace)
    return trace


def is_open(trace: Trace) -> bool:
    return trace.outcome in ("running", "interrupted") or is_unfinished(trace)
