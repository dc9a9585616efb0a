"""`revert RUN`: a run whose draft is the inverse of another's commit. The rest is a publish."""

import re

from msgspec.structs import replace

from gatepress.engine import checkpoints, steps
from gatepress.engine.context import RunContext
from gatepress.engine.plan import Plan, Reverted
from gatepress.engine.transitions import End, Next, Transition
from gatepress.errors import Fault, UsageError
from gatepress.kinds.base import Verdict
from gatepress.text.wording import listed
from gatepress.trace import store
from gatepress.trace.masking import Masker
from gatepress.trace.model import Trace
from gatepress.trace.recorder import Call
from gatepress.workflow.model import Step

_NAMES_THE_POST = re.compile(r"\b(?:steps\s*[.\[]|run\W{1,3}(?:files|posts)\b)")


def plan_of(plan: Plan, published: Trace, masker: Masker) -> Plan:
    """`plan` is the workflow's own. What is about the post, and not the site, is left out."""
    workflow, scope = plan.workflow, masker.unmask(published.scope)
    if not workflow.commit:
        raise UsageError(f'"{plan.key}" no longer has a `commit`.', "Revert the commit by hand.")
    checks = [
        step
        for step in workflow.checks
        if plan.kind_of(step, "checks").judges_reverts and not _NAMES_THE_POST.search(str(step))
    ]
    probes = [
        probe
        for step in workflow.probes
        for each in step.with_fallbacks()
        if (probe := _probe(plan, each, published, masker))
    ]
    policy = replace(workflow.commit, message=None, allow=["add", "modify", "delete"])
    workflow = replace(
        workflow,
        draft=[],
        checks=checks,
        repair=0,
        commit=replace(policy, on_empty="no_change", whitespace=False),
        review="none",
        review_if=None,
        probes=probes,
        announce=[],
        on_failure="stop",
    )
    reverts = Reverted(published.run_id, scope.branch, scope.base, scope.commit, scope.files)
    reverts.was_edited = any(each.uses == "edit" for each in published.steps)
    return replace(plan, workflow=workflow, reverts=reverts)


def _probe(plan: Plan, step: Step, published: Trace, masker: Masker) -> Step | None:
    """It looks at the very URLs that the step read then."""
    read = (
        attempt.evidence.get("url")
        for attempt in published.last_attempts()
        if (attempt.phase, attempt.name) == ("probes", step.name)
        and attempt.result != ("inconclusive" if step.fallback else None)
    )
    urls = masker.unmask([url for url in dict.fromkeys(read) if isinstance(url, str)])
    options = plan.kind_of(step, "probes").options_after_revert(step.options)
    if not urls or options is None:
        return None
    return replace(step, for_each=urls, condition=None, fallback=None, options=options)


def run(run: RunContext) -> Transition:
    reverts = run.plan.reverts
    assert reverts
    if run.state.checkpoint:
        return Next()
    before = f"{reverts.commit[:7]} was on {run.remote}."
    if end := run.builtin_step("draft", before, lambda c: _invert(run, reverts, c), "revert"):
        return end
    if not run.site.draft.changes:
        summary = (
            f"{reverts.commit[:7]} has been taken back already, so nothing was pushed or probed."
        )
        return End("no_change", summary, "there was nothing to revert.")
    checkpoints.finish_draft(run)
    return Next()


def _invert(run: RunContext, reverts: Reverted, call: Call) -> Verdict:
    draft, commit = run.site.draft, reverts.commit
    if not run.remote.repository.contains(draft.base, commit):
        raise Fault(
            f"{commit[:7]} is not in the history of {run.remote}, which has been rewritten.",
            "Remove the post by hand, if it is still there.",
        )
    draft.revert(commit, str(run.remote), reverts.base)
    run.record_draft()
    evidence = {"reverts": commit, "run": reverts.run_id, "tree": draft.tree}
    if reverts.was_edited and (back := [c.path for c in draft.changes if c.action == "add"]):
        message = f"{listed(back)} is back without the reviewer's edit, which {commit[:7]} keeps."
        return Verdict("warn", message, evidence)
    return Verdict("pass", f"Staged the inverse of {commit[:7]}.", evidence)


def restore_outputs(run: RunContext) -> Next:
    """A deploy gate may name what the steps of the reverted run gave."""
    assert run.plan.reverts
    if not (folder := run.recorder.folder.with_name(run.plan.reverts.run_id)).is_dir():
        return Next()  # It was pruned meanwhile.
    earlier = store.load_state(folder)
    finished = [
        each
        for each in earlier.finished.values()
        if each.phase in ("draft", "checks") and each.name not in run.values.outputs
    ]
    run.values.outputs |= {each.name: {} for each in finished}
    steps.restore_outputs(run, finished)
    return Next()
