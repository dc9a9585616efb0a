"""The tables of stages, and the loop over them.

A resumed run starts at the first stage again. `when` skips the stages that it is past, and the
others leave out the steps that need not run twice.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from gatepress.engine import outcome
from gatepress.engine.context import RunContext
from gatepress.engine.stages import (
    announce,
    checks,
    commit,
    confirm,
    deploy,
    draft,
    edit,
    isolate,
    nights_before,
    preflight,
    probes,
    pull_request,
    push,
    rebase,
    redraft,
    replay,
    report,
    revert,
    review,
    rules,
    setup,
    stray_push,
    take_back,
)
from gatepress.engine.transitions import Back, End, Next, Transition, Wait
from gatepress.errors import RecordError, Stopped
from gatepress.text.wording import shortened
from gatepress.trace import store
from gatepress.trace.model import Trace


class Stage(Struct, frozen=True):
    """`phase` is where the trace puts an error that the stage raises outside any step."""

    name: str
    phase: str
    run: Callable[[RunContext], Transition]
    when: Callable[[RunContext], bool] = lambda _: True
    back_to: str | None = None


def _unpushed(run: RunContext) -> bool:
    return not run.state.is_pushed


def _needs_checks(run: RunContext) -> bool:
    return _unpushed(run) and not run.state.reviewed_commit


def _needs_commit(run: RunContext) -> bool:
    return _needs_checks(run) and run.workflow.commit is not None


def _was_reviewed(run: RunContext) -> bool:
    return _unpushed(run) and bool(run.state.reviewed_commit)


def _needs_push(run: RunContext) -> bool:
    return _unpushed(run) and run.workflow.commit is not None and not run.plan.dry_run


def _needs_review(run: RunContext) -> bool:
    if run.workflow.review_if:  # A dry run says how it comes out.
        return _unpushed(run) and run.workflow.commit is not None
    return _needs_push(run) and run.workflow.review == "manual"


def _branch_moved(run: RunContext) -> bool:
    """An edit is judged on the base that its editor saw."""
    return _needs_push(run) and run.site.draft.base != run.workspace.tip and not run.state.edit


def _drafts(run: RunContext) -> bool:
    return _unpushed(run) and not run.plan.reverts


def _is_revert(run: RunContext) -> bool:
    return bool(run.plan.reverts)


def _awaits_merge(run: RunContext) -> bool:
    return run.state.is_pushed and not run.state.landed()


def _not_reverting(run: RunContext) -> bool:
    return not run.state.revert


def _is_unproved(run: RunContext) -> bool:
    return _not_reverting(run) and not run.state.has_succeeded


def _announces(run: RunContext) -> bool:
    return _not_reverting(run) and bool(run.workflow.announce)


def _is_published(run: RunContext) -> bool:
    return run.state.is_pushed and _not_reverting(run)


def _revert_unpushed(run: RunContext) -> bool:
    return bool(run.site.draft.changes) and not run.state.landed("revert")


_START = (
    Stage("preflight", "isolate", preflight.run),
    Stage("isolate", "isolate", isolate.run),
    Stage("rules", "isolate", rules.run, _unpushed),
)
PUBLISH = (
    *_START,
    Stage("nights_before", "isolate", nights_before.run, lambda run: run.plan.looks_ahead),
    Stage("outputs", "isolate", take_back.restore_outputs, _is_revert),
    Stage("setup", "setup", setup.run, _unpushed),
    Stage("draft", "draft", draft.run, _drafts, back_to="setup"),  # An agent touched the tools.
    Stage("take_back", "draft", take_back.run, lambda run: _is_revert(run) and _unpushed(run)),
    Stage("edit", "draft", edit.run, lambda run: bool(run.state.edit)),
    Stage("rebase", "draft", rebase.run, _branch_moved, back_to="setup"),
    Stage("message", "commit", commit.write_message, _needs_commit),
    Stage("checks", "checks", checks.run, _needs_checks, back_to="draft"),  # A repair.
    Stage("commit", "commit", commit.run, _needs_commit, back_to="checks"),  # A hook changed it.
    Stage("repaired", "checks", checks.record_repairs, _needs_checks),
    Stage("restore", "commit", review.restore_commit, _was_reviewed),
    Stage("stray_push", "push", stray_push.run, _needs_push),
    Stage("pre_push", "isolate", preflight.before_push, _needs_push),
    Stage("review", "commit", review.run, _needs_review),
    Stage("push", "push", push.run, _needs_push, back_to="rebase"),  # It lost a race.
    Stage("pull_request", "push", pull_request.run, _awaits_merge),
    Stage("confirm", "push", confirm.run, _is_published),
    Stage("deploy", "deploy", deploy.run, _is_unproved),
    Stage("probes", "probes", probes.run, _is_unproved),
    Stage("announce", "announce", announce.run, _announces),
)
# Follows PUBLISH if the probes began a revert.
REVERT = (
    Stage("revert", "push", revert.stage_inverse),
    Stage("setup", "setup", setup.run, _revert_unpushed),
    Stage("checks", "checks", revert.check, _revert_unpushed),
    Stage("commit", "commit", revert.commit, _revert_unpushed),
    Stage("push", "push", revert.push_commit, _revert_unpushed, back_to="revert"),
    Stage("deploy", "deploy", revert.await_deploy),
)
# For `eval`: a draft that an earlier run kept goes through today's checks.
REPLAY = (
    *_START,
    Stage("rewind", "isolate", replay.rewind),
    Stage("setup", "setup", setup.run),
    Stage("apply", "draft", replay.apply_draft),
    Stage("checks", "checks", checks.run_gates),
)
# For `eval --redraft`: an earlier night is drafted again, as far as its checks.
REDRAFT = (
    *_START,
    Stage("rewind", "isolate", redraft.rewind),
    Stage("setup", "setup", setup.run),
    Stage("inputs", "isolate", redraft.restore_inputs),
    Stage("draft", "draft", draft.run, back_to="setup"),
    Stage("message", "commit", redraft.write_message),
    Stage("checks", "checks", checks.run, back_to="inputs"),
    Stage("repaired", "checks", checks.record_repairs),
)
# A run that only accounts for a slot.
NOT_RUN = (Stage("schedule", "isolate", preflight.record_not_run),)


def _chat() -> Sequence[Stage]:
    """A turn of `chat`. No other run pays for its imports."""
    from gatepress.engine.stages import chat

    return (
        Stage("hear", "isolate", chat.hear),
        Stage("recall", "isolate", chat.recall),
        Stage("answer", "draft", chat.answer),
        Stage("learn", "draft", chat.learn),
    )


def follow(run: RunContext, stages: Sequence[Stage]) -> End | None:
    """None if the run came through every stage."""
    names, at = [stage.name for stage in stages], 0
    while at < len(stages):
        match _enter(run, stage := stages[at]):
            case Next():
                at += 1
            case Back(event):
                assert stage.back_to, f"the table gives {stage.name} no stage to go back to"
                if event:
                    run.recorder.emit(event)
                at = names.index(stage.back_to)
            case Wait(summary):
                return End("waiting", summary)
            case End() as end:
                return end
    return None


def _enter(run: RunContext, stage: Stage) -> Transition:
    try:
        return stage.run(run) if stage.when(run) else Next()
    except RecordError:
        raise
    except Exception as error:
        return run.fail(stage.phase, "The run was between steps.", outcome.verdict_of(error))


def _run_stages(run: RunContext) -> End:
    plan = run.plan
    if run.turn and (end := follow(run, _chat())):
        return end
    replays = REDRAFT if plan.replay and plan.replay.redrafts else REPLAY
    if end := follow(run, NOT_RUN if plan.not_run else replays if plan.replay else PUBLISH):
        return end
    if run.state.revert:
        return revert.ending(run, follow(run, REVERT))
    return outcome.completed(run.state.trace(), run.workflow)


def _stopped(run: RunContext, signal: int | None) -> End:
    return outcome.stopped(run.state, signal, store.who_cancels(run.recorder.folder))


def _still_a_success(run: RunContext, setback: str) -> End:
    end = outcome.completed(run.state.trace(), run.workflow)
    return replace(end, summary=f"{end.summary} The last try ended early: {shortened(setback)}")


def _run_until_stopped(run: RunContext) -> End:
    cancelling = bool(run.abort and run.abort.is_cancel)
    run.stop.cancel_file = None if cancelling else run.recorder.folder / store.CANCEL_FILE
    try:
        end = _run_stages(run)
        if run.state.has_succeeded and end.failure:  # It was resumed only to announce.
            return _still_a_success(run, end.failure.message)
        if cancelling and end.outcome == "failed":
            end = _stopped(run, None)
        return edit.unless_refused(run, stray_push.after(run, end))
    except Stopped as stopped:
        if run.state.has_succeeded:
            return _still_a_success(run, "It was stopped.")
        return stray_push.after_stop(run, _stopped(run, stopped.signal))
    finally:
        run.stop.cancel_file = None


def execute(run: RunContext) -> tuple[Trace, bool]:
    """Take a run to its end, with a whole trace whatever goes wrong. Says if it was aborted."""
    end, conclusion = None, run.state.conclusion  # It has one if it died while reporting.
    try:
        try:
            if not conclusion:
                conclusion = report.conclude(run, end := _run_until_stopped(run))
        finally:
            with suppress(OSError):
                run.workspace.cleanup.close()
        report.notify_and_finish(run, conclusion, is_repeat=end is None)
        trace = run.state.trace()
    except RecordError as error:
        trace = report.unrecorded(run, error, conclusion)
    finally:
        run.recorder.close()
    return trace, bool(end and end.aborted)
