"""What the engine can be asked: to run, to attend to a schedule, to resume and to cancel."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gatepress.engine import reporting, slots
from gatepress.engine.environment import Environment
from gatepress.engine.plan import Foregone, Plan
from gatepress.engine.progress import read_progress
from gatepress.engine.turns import Turn, Watcher, require_waiting
from gatepress.errors import GatepressError, UsageError
from gatepress.memory.rules import Memory, Rule
from gatepress.process.stop import POLL_INTERVAL, Stop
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
    plan: Plan,
    due: Callable[[], slots.Due] | None,
    stop: Stop,
    watcher: Watcher,
    on_obstacle: Callable[[str], None] = lambda _: None,
    *,
    tells: bool = True,
) -> None:
    """A daemon's or a worker's errand: finish what is unfinished, then do whatever is due."""
    with _turn(plan, stop, watcher, tells=tells) as turn:
        _pick_up(turn, plan, stop)
        for reason in filter(None, (reason for _, reason in turn.left)):
            on_obstacle(reason)
        if due and not stop.signal:
            _do(turn, due(), stop)


@contextmanager
def _turn(plan: Plan, stop: Stop, watcher: Watcher, *, tells: bool = True) -> Iterator[Turn]:
    """`tells`: the owner is notified of a fault that leaves no trace."""
    try:
        with Turn(plan.project, plan.key, stop, watcher, dry_run=plan.dry_run) as turn:
            turn.take()
            yield turn
    except GatepressError as error:
        if tells:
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
    if remember:
        require_feedback(feedback)
    trace = store.load(folder)
    require_waiting(trace)  # Before the lock, which a run may hold for long.

    def verdict(awaited: str) -> events.Reviewed:
        if patch not in (None, awaited):
            raise UsageError(
                f"Run {trace.run_id} now waits with another patch, {awaited}.", "Read that one."
            )
        if remember and feedback:
            remember_feedback(project, folder, feedback, watcher)
        return events.Reviewed(awaited, approved, reviewer or reviewer_here(), feedback)

    with Turn(project, trace.workflow_key, stop, watcher) as turn:
        turn.take()
        return turn.carry_on(folder, "resume" if approved else "cancel", verdict)


def require_feedback(feedback: str | None) -> None:
    if not (feedback or "").strip():
        raise UsageError("There is no feedback to remember.", "Give some, or do not ask for that.")


def masker_of(folder: Path) -> Masker:
    """For the run's secrets, as far as this process has them."""
    start = journal.first_event(folder)
    return Masker(Environment(start.secret_names if start else []).secrets)


def remember_feedback(project: Path, folder: Path, feedback: str, watcher: Watcher) -> None:
    text = masker_of(folder).text(feedback)
    rule = Rule("", text, "preference", folder.parent.name, runs=[folder.name])
    watcher.notice(f"Remembered as {Memory(project).add(rule).file}.")


def awaited_patch(folder: Path) -> str | None:
    review = read_progress(journal.read(folder).events).review
    return review.patch if review else None


def reviewer_here() -> str:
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
            stop.sleep(POLL_INTERVAL)
            trace = store.load(folder)
        if is_open(trace := store.load(folder)):
            return turn.carry_on(folder, "cancel")
    if was_open and needs_ending(trace):
        return end_cancelled(project, folder, stop, watcher)
    request.unlink(missing_ok=True)
    watcher.ended(trace)
    return trace


def needs_ending(trace: Trace) -> bool:
    """A run that was cancelled in mid-air has yet to settle its push, or close its request."""
    return is_open(trace) or push_is_unknown(trace) or has_open_request(trace)


def end_cancelled(project: Path, folder: Path, stop: Stop, watcher: Watcher) -> Trace:
    with Turn(project, folder.parent.name, stop, watcher) as turn:
        turn.take()
        if needs_ending(trace := store.load(folder)):
            return turn.carry_on(folder, "cancel")
    watcher.ended(trace)
    return trace


def is_open(trace: Trace) -> bool:
    return trace.outcome in ("running", "interrupted") or is_unfinished(trace)


class Desk:
    """The requests that people make. A cluster has a desk of its own, which queues them."""

    def run(self, plan: Plan, stop: Stop, watcher: Watcher, *, latest: bool = False) -> list[Trace]:
        return run(plan, stop, watcher, latest=latest)

    def review(
        self, project: Path, folder: Path, stop: Stop, watcher: Watcher, **answer: Any
    ) -> Trace:
        return review(project, folder, stop, watcher, **answer)

    def resume(self, project: Path, folder: Path, stop: Stop, watcher: Watcher) -> Trace:
        return resume(project, folder, stop, watcher)

    def cancel(self, project: Path, folder: Path, stop: Stop, watcher: Watcher) -> Trace:
        return cancel(project, folder, stop, watcher)
