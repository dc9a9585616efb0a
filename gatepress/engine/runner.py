"""Carries a run to its end, and sees that it has a whole trace whatever goes wrong."""

import shlex
from contextlib import suppress

from msgspec.structs import replace

from gatepress.engine import drafting, endings, foresight, learning, phases, reporting
from gatepress.engine.endings import Ending
from gatepress.engine.run import Run
from gatepress.engine.tries import MOST_AUTOMATIC_RESUMES
from gatepress.errors import GatepressError, RecordError, Stopped
from gatepress.kinds.base import Verdict
from gatepress.text.wording import sentence
from gatepress.trace import backend, events, store
from gatepress.trace.model import Trace, may_have_pushed


def carry(run: Run) -> Trace:
    recorder, conclusion = run.recorder, None
    try:
        try:
            conclusion = run.progress.conclusion or _conclude(run, _ending_of(run))
        finally:
            with suppress(OSError):
                run.cleanup.close()
        _finish(run, conclusion)
        return recorder.trace()
    except RecordError as error:
        return _unrecorded(run, error, conclusion)
    finally:
        recorder.close()


def _ending_of(run: Run) -> Ending:
    if run.veto is not endings.CANCELLED:
        run.stop.cancel_file = run.recorder.folder / store.CANCEL_FILE
    try:
        with run.failing_as("isolate"):
            return phases.conduct(run)
    except Ending as ending:
        if ending.outcome == "failed" and run.veto is endings.CANCELLED:
            return endings.vetoed(run.recorder.head, run.last_step, endings.CANCELLED)
        return ending
    except Stopped as stopped:
        if stopped.signal:
            return endings.interrupted(run.recorder.head, run.last_step, stopped.signal)
        return endings.vetoed(run.recorder.head, run.last_step, endings.CANCELLED)
    finally:
        run.stop.cancel_file = None


def _conclude(run: Run, ending: Ending) -> events.Concluded:
    with suppress(OSError):
        if not run.progress.sent:
            drafting.keep_draft(run)
    if run.last_call:
        run.last_call.link("trace", store.TRACE_FILE)
    failure, published = ending.failure, bool(run.progress.pushes("done"))
    awaited = run.progress.may_be_proposed or (run.progress.approved and not published)
    if failure and ending.outcome == "failed" and (awaited or published or run.progress.unsettled):
        failure.next = endings.by_resuming(failure.next, run.id)
    if failure and run.progress.pinned and not published:
        scope = run.recorder.head.scope
        folder = scope.worktree if scope.checkout == "none" else scope.repo
        command = shlex.join(["git", "-C", str(folder), "show", drafting.pin_ref(run)])
        if backend.current.worker:  # Its clone is on that machine alone.
            command = f"gatepress show {run.id} --export DIR"
        # A full stop after a command would be copied with it.
        lead = f"{failure.next} —" if failure.next.endswith(run.id) else sentence(failure.next)
        failure.next = f"{lead} The draft is kept: {command}"
    elif run.repository and ending.outcome != "waiting":
        with suppress(Stopped, OSError):
            if run.progress.pinned:
                run.repository.unpin(drafting.pin_ref(run))
            run.repository.tidy()
    may_go_on = ending.outcome in ("interrupted", "waiting") or awaited or run.progress.unsettled
    if run.progress.pinned and not may_go_on:
        backend.current.keep_draft(run.id, {})
    conclusion = events.Concluded(ending.outcome, ending.summary, failure)
    if ending.outcome not in ("interrupted", "waiting"):
        foresight.skip_the_rest(run, ending.why_skipped)
    if ending.outcome != "interrupted":
        learning.note_lessons(run, conclusion)
        run.recorder.emit(conclusion)
    return conclusion


def _finish(run: Run, conclusion: events.Concluded) -> None:
    """The outcome is on record before anyone is told of it, so a crash cannot change it."""
    outcome, summary, failure = conclusion.outcome, conclusion.summary, conclusion.failure
    # A death that keeps coming back during the reports must not keep the run open for ever.
    if not (run.progress.conclusion and run.progress.automatic_resumes > MOST_AUTOMATIC_RESUMES):
        told = replace(run.recorder.trace(), outcome=outcome, summary=summary, failure=failure)
        reporting.report_end(run, told)
    signal = run.stop.signal if outcome == "interrupted" else None
    run.recorder.emit(events.RunFinished(outcome, summary, failure, signal))
    if outcome not in ("interrupted", "waiting"):
        with suppress(OSError):
            (run.recorder.folder / store.CANCEL_FILE).unlink()


def _unrecorded(run: Run, error: RecordError, conclusion: events.Concluded | None) -> Trace:
    """The trace could not be written, so the run stopped where it was.

    No ending is journalled, even if that one line would fit. The run then reads as interrupted,
    and is taken up with its draft, its approval and whatever it has yet to observe. Only a worker
    tries to end it, since its job is over and someone may be waiting for the outcome.
    """
    recorder, remedy = run.recorder, error.remedy
    if recorder.head.finished_at:
        return recorder.trace()
    ends_it = bool(backend.current.worker and not conclusion)
    can_go_on = not ends_it or may_have_pushed(recorder.head) or run.progress.approved
    if can_go_on and recorder.folder.is_dir() and not run.plan.dry_run:
        remedy = endings.by_resuming(remedy, run.id)
    if conclusion:
        summary = f"{conclusion.summary} {error.message} {remedy}"
        last = events.RunFinished(conclusion.outcome, summary, conclusion.failure)
        told = GatepressError(summary)
    else:
        verdict = Verdict("fail", error.message, remedy=remedy, recoverability="safe_to_retry")
        ending = endings.failed(recorder.head, run.last_step, "draft", verdict)
        last = events.RunFinished("failed", ending.summary, ending.failure)
        told = GatepressError(ending.summary, remedy)
    reporting.report_unrecorded(run.plan, told, run.stop)
    if ends_it:
        with suppress(RecordError):
            recorder.emit(last)
            return recorder.trace()
    return recorder.unrecorded(last)
