"""`review` and `review_if`: the run waits before its push, and an approval holds for one patch."""

from gatepress.engine import checkpoints, steps
from gatepress.engine.context import RunContext
from gatepress.engine.plan import Plan
from gatepress.engine.stages import checks
from gatepress.engine.transitions import End, Next, Transition, Wait
from gatepress.git.changes import patch_id
from gatepress.kinds.base import Verdict
from gatepress.text.wording import listed
from gatepress.trace import events
from gatepress.trace.recorder import Call
from gatepress.workflow import rendering

Answer = events.Reviewed | events.Edited


def run(run: RunContext) -> Transition:
    site, state = run.site, run.state
    if (patch := patch_id(site.draft.changes)) in state.approved and not state.edit:
        return Next()
    # Once a person has been asked, the next patch is theirs to read too.
    was_asked = state.review or state.approved or state.rejected
    is_wanted = bool(run.workflow.review == "manual" or was_asked)
    if not is_wanted:
        if isinstance(judged := _judge_condition(run), End):
            return judged
        is_wanted = judged
    if run.plan.dry_run or not is_wanted:
        return Next()
    assert site.commit
    site.draft.worktree.repository.pin(checkpoints.pin_ref(run), site.commit)
    checkpoints.share(run, site.commit)
    checkpoints.save_preview(run)
    checked = events.Checkpoint(site.draft.base, site.draft.tree, site.commit)
    edit = state.edit
    run.recorder.emit(events.ReviewRequested(patch, checked))
    again = ", which is not the one approved" if state.approved else ""
    if patch in state.rejected:
        again = ", which the repair did not change"
    if edit:
        again = f", as {edit.editor} edited it"
    if run.workflow.review_if and state.warnings and not again:
        again = f", since {listed(state.warnings)} warned" * ("warnings" in run.workflow.review_if)
    what = f"the patch {patch} ({state.header.scope.size}){again}"
    return Wait(f"Waiting for a review of {what}: see `gatepress show {run.id}`.")


def _judge_condition(run: RunContext) -> bool | End:
    condition, holds = str(run.workflow.review_if), False

    def judge(call: Call) -> Verdict:
        nonlocal holds
        holds = rendering.holds(condition, run.names(), "review_if")
        what = "Wait for a review" if holds else "Go on without a review"
        what = f"A real run would {what.lower()}" if run.plan.dry_run else what
        call.decide(what, reason := f"`{condition}` is {str(holds).lower()}.")
        return Verdict("pass", f"{what}: {reason}")

    before = "Not yet known: whether a person must read the draft."
    return run.builtin_step("commit", before, judge, "review_if", "review") or holds


def restore_commit(run: RunContext) -> Transition:
    """The very commit that was checked and read is pushed, if the branch has not moved."""
    site, commit = run.site, run.state.reviewed_commit
    assert commit
    if run.state.rules_changed_since_review and (
        end := steps.run_builtin_gates(run, "before_checks", only="rules")
    ):
        return end
    site.draft.set_head(commit)
    site.commit = commit
    run.set_scope(commit=commit)
    return Next()


def events_of(plan: Plan, answer: Answer) -> list[events.Event]:
    """With `repair`, a rejection that has feedback sends the draft back, any number of times."""
    if isinstance(answer, events.Edited):
        return [answer]
    asks_for_repair = not answer.approved and (answer.feedback or "").strip()
    if asks_for_repair and plan.workflow.repair and (drafters := checks.repairing_steps(plan)):
        feedback = f"A reviewer sent the draft back:\n\n{answer.feedback}\n"
        return [answer, events.RepairBegun(drafters, feedback, None)]
    return [answer]
