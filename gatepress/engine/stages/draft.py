"""The workflow's `draft` steps, with a checkpoint in git after each."""

from msgspec.structs import replace

from gatepress.engine import checkpoints, steps
from gatepress.engine.context import RunContext
from gatepress.engine.stages import checks, isolate
from gatepress.engine.steps import StepResult
from gatepress.engine.transitions import Back, End, Next, Transition
from gatepress.kinds.base import Verdict
from gatepress.text.wording import listed
from gatepress.workflow.model import Step


def run(run: RunContext) -> Transition:
    remaining = [step for step in run.workflow.draft if step.name not in run.state.finished]
    site = run.workspace.site
    if site and remaining:
        site.drafting_began = run.workspace.file_times.now()
    for step in remaining:
        [result] = steps.run_group(run, "draft", [step])
        if site and result.verdict.wrote and not result.verdict.stops:
            # A new title may give a new path, and the draft that was sent back must not stay.
            before = run.recorder.masker.unmask(run.state.wrote.get(step.name, []))
            site.draft.drop(set(before) - set(result.verdict.wrote))
        if site and site.is_unjudged and (refused := _judge_scope(run, result)):
            return refused
        if end := steps.finish(run, "draft", [result], checkpoints.take(run) if site else None):
            return end
        if run.plan.pick and (end := _require_pick(run, step)):
            return end
        if site and site.needs_setup:
            run.last_call.decide("Run setup again", f"{step.name} changed what it had made.")
            isolate.reset_to_draft(run)
            return Back()
    if site:
        checkpoints.finish_draft(run)
    return Next()


def _require_pick(run: RunContext, step: Step) -> End | None:
    """After the last step that could have taken it."""
    moved = run.recorder.masker.unmask(list(run.state.moved))
    lacking = [p for p in run.plan.pick if not any(f"{m}/".startswith(f"{p}/") for m in moved)]
    if not lacking or step not in run.plan.steps_that("pickable")[-1:]:
        return None
    remedy = "Give its path from the site's root, and push it first if it is new."
    verdict = Verdict("fail", f"No queue has the draft {listed(lacking)}.", remedy=remedy)
    return run.fail("draft", "A draft had been picked.", verdict)


def _judge_scope(run: RunContext, result: StepResult) -> Back | End | None:
    """At once, and before the checkpoint: the next step, or the setup of a resumed run, would
    run a script that an agent had changed."""
    run.site.is_unjudged, earlier = False, run.state.attempts.total()
    if result.verdict.stops or not run.workflow.commit:
        return None
    checks.allow_moves(run)
    if not (end := steps.run_builtin_gates(run, "before_checks", only="scope")):
        return None
    refused = replace(result, verdict=Verdict("fail", end.summary))
    steps.finish(run, "draft", [refused], checkpoints.take(run))
    checkpoints.save_artifacts(run)
    if isinstance(transition := checks.repair(run, end, earlier), Back):
        run.site.draft.drop_what_could_run()
        isolate.reset_to_draft(run)
        checkpoints.finish_draft(run)
    return transition
