"""`repair`: a failed check's evidence, or a reviewer's words, go back to whoever drafted."""

from collections.abc import Callable
from itertools import takewhile

import msgspec
from msgspec.structs import replace

from gatepress.engine import drafting, endings
from gatepress.engine.run import Run
from gatepress.errors import Fault
from gatepress.text.wording import counted, printable
from gatepress.trace import events
from gatepress.trace.model import Attempt

_MOST_EVIDENCE = 6000


def until_passed(run: Run, check: Callable[[], None]) -> None:
    while True:
        earlier = len(run.recorder.trace().steps) if run.workflow.repair else 0
        try:
            check()
            break
        except endings.Ending as ending:
            repair = _repair_of(run, ending, earlier)
            if repair is None:
                raise
        run.note(repair)
        if site := run.site:
            with run.failing_as("draft"):
                site.draft.put_back()
            site.changed_by_hook = False
            run.set_scope(commit=None)
        drafting.draft(run)
    _note_recovery(run)


def asked_by(run: Run, review: events.Reviewed) -> list[events.RepairBegun]:
    """A person may ask any number of times, and each time the checks get their turns anew."""
    if review.approved or not (review.feedback or "").strip() or not run.workflow.repair:
        return []
    feedback = f"A reviewer sent the draft back:\n\n{review.feedback}\n"
    return [events.RepairBegun(steps, feedback, None)] if (steps := _repairers(run)) else []


def _repairers(run: Run) -> list[str]:
    try:
        return [
            step.name
            for step in run.workflow.draft
            if any(run.plan.kind_of(each, "draft").repairs for each in step.with_fallbacks())
        ]
    except Fault:
        return []


def _repair_of(run: Run, ending: endings.Ending, earlier: int) -> events.RepairBegun | None:
    """Only a verdict on the draft is worth sending back: not a missing tool, nor an outage."""
    failure = ending.failure
    if not (run.workflow.repair and failure and failure.point == "verification"):
        return None
    last = {
        (s.name, s.item): s for s in run.recorder.trace().steps[earlier:] if s.phase == "checks"
    }
    failed = [attempt for attempt in last.values() if attempt.result == "fail"]
    drafted = run.site is None or run.site.draft.changes
    if not (
        failed
        and drafted
        and failure.recoverability == "requires_change"
        and (steps := _repairers(run))
    ):
        return None
    used = len(list(takewhile(lambda each: each.failure, reversed(run.progress.repairs))))
    if used >= run.workflow.repair:
        ending.summary += f" It was sent back {counted(used, 'time')}."
        return None
    return events.RepairBegun(steps, "\n".join(map(_complaint, failed)), failure)


def _complaint(attempt: Attempt) -> str:
    evidence = attempt.evidence
    if problems := evidence.get("problems"):
        details = "\n".join(map(str, problems if isinstance(problems, list) else [problems]))
    elif "output_tail" in evidence:
        details = str(evidence["output_tail"])[-_MOST_EVIDENCE:]
    else:
        details = msgspec.json.encode(evidence).decode()
    heading = f'The check "{attempt.name}" failed: {attempt.state_change.after}'
    return printable(f"{heading}\n{details[:_MOST_EVIDENCE]}".rstrip() + "\n")


def _note_recovery(run: Run) -> None:
    """A resumed run comes here again, and must not list a failure twice."""
    known = list(run.recorder.head.recovered)
    for repair in run.progress.repairs:
        if repair.failure:
            failure = run.recorder.masker.data(
                replace(repair.failure, recoverability="retried_and_succeeded")
            )
            if failure in known:
                known.remove(failure)
            else:
                run.recorder.emit(events.Recovered(failure))
