"""Every run's last stage but one: it journals the outcome, and keeps or drops the draft."""

import shlex
from contextlib import suppress

from msgspec.structs import replace

from gatepress.engine import outcome, steps
from gatepress.engine.context import RunContext
from gatepress.engine.stages import draft
from gatepress.engine.transitions import End
from gatepress.errors import Stopped
from gatepress.history import lessons
from gatepress.kinds.base import Verdict
from gatepress.kinds.registry import AUTOMATIC, Moment
from gatepress.text.wording import sentence
from gatepress.trace import backend, events, store
from gatepress.trace.model import Failure
from gatepress.workflow.model import Step


def run(run: RunContext, end: End) -> events.Concluded:
    state, status = run.state, run.state.status
    with suppress(OSError):
        if not state.is_pushed:
            draft.save_artifacts(run)
    if run.recorder.last_call:
        run.last_call.link("trace", store.TRACE_FILE)
    is_paused = end.outcome in ("interrupted", "waiting")
    is_pending = status.needs_reconciling or bool(state.approved and not state.landed())
    failure = end.failure
    if failure and end.outcome == "failed" and (is_pending or state.landed()):
        failure = replace(failure, next=outcome.by_resuming(failure.next, run.id))
    if failure and state.is_pinned and not state.landed():
        failure = _with_kept_draft(run, failure)
    elif (worktree := run.workspace.worktree) and end.outcome != "waiting":
        with suppress(Stopped, OSError):
            if state.is_pinned:
                worktree.repository.unpin(draft.pin_ref(run))
            worktree.repository.gc()
    if state.is_pinned and not (is_paused or is_pending):
        backend.current.keep_draft(run.id, {})
    conclusion = events.Concluded(end.outcome, end.summary, failure)
    if not is_paused:
        _skip_the_rest(run, end.why_skipped)
    if end.outcome != "interrupted":
        _record_lessons(run, conclusion)
        run.recorder.emit(conclusion)
    return conclusion


def _with_kept_draft(run: RunContext, failure: Failure) -> Failure:
    scope = run.state.head.scope
    folder = scope.worktree if scope.checkout == "none" else scope.repo
    command = shlex.join(["git", "-C", str(folder), "show", draft.pin_ref(run)])
    if backend.current.worker:  # Its clone is on that machine alone.
        command = f"gatepress show {run.id} --export DIR"
    # A full stop after a command would be copied with it.
    lead = f"{failure.next} —" if failure.next.endswith(run.id) else sentence(failure.next)
    return replace(failure, next=f"{lead} The draft is kept: {command}")


def _skip_the_rest(run: RunContext, reason: str) -> None:
    """Give each step that was never reached its place in the trace, with the reason."""
    workflow = run.workflow

    def builtin(moment: Moment) -> list[Step]:
        return [Step(name=name, uses=name) for name in AUTOMATIC[moment] if workflow.commit]

    order: dict[str, list[Step]] = {
        "setup": workflow.setup,
        "draft": [] if run.plan.replay else workflow.draft,
        "checks": builtin("before_checks") + workflow.checks,
        "push": builtin("after_push"),
        "deploy": workflow.deploy,
        "probes": workflow.probes,
    }
    for phase, listed in order.items():
        for step in (step for step in listed if (phase, step.name) not in run.state.started):
            verdict = Verdict("skipped", f"Not reached: {reason}")
            result = steps.record_without_running(run, phase, step, verdict)
            if phase in steps.GATE_PHASES:
                steps.settle(run, phase, [result])


def _record_lessons(run: RunContext, conclusion: events.Concluded) -> None:
    if run.plan.dry_run:
        return
    failure = run.recorder.masker.data(conclusion.failure)
    trace = replace(run.state.trace(), outcome=conclusion.outcome, failure=failure)
    found = lessons.of_run(run.plan.project, trace, run.workflow)
    if found or trace.lessons:
        run.recorder.emit(events.LessonsFound(found))
