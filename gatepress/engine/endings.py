"""How a run ends: its outcome, its failure's classes, its summary and its exit code."""

import errno
import re
import signal
import traceback
from typing import Literal

from msgspec import Struct

from gatepress import files
from gatepress.engine.plan import Foregone
from gatepress.errors import Fault, Point
from gatepress.kinds.base import Verdict
from gatepress.text.wording import counted, listed, sentence, shortened
from gatepress.trace.model import (
    GOOD_OUTCOMES,
    Failure,
    Outcome,
    Trace,
    blast_radius,
    may_have_pushed,
)
from gatepress.workflow.model import Workflow

_POINT_OF_PHASE: dict[str, Point] = {
    "isolate": "discovery",
    "setup": "dependency_install",
    "draft": "tool_execution",
    "checks": "verification",
    "commit": "tool_execution",
    "push": "external_service",
    "deploy": "external_service",
    "probes": "verification",
    "report": "report_delivery",
}


class Ending(Exception):
    """Leaves the phases. `why_skipped` is the reason given to the steps never reached."""

    def __init__(
        self, outcome: Outcome, summary: str, why_skipped: str, failure: Failure | None = None
    ) -> None:
        super().__init__(summary)
        self.outcome = outcome
        self.summary = summary
        self.why_skipped = why_skipped
        self.failure = failure
        self.should_revert = False


class Veto(Struct, frozen=True):
    """Why a run may not go on. Most reasons give way once its commit is public."""

    outcome: Literal["failed", "cancelled"]
    reason: str
    even_after_push: bool = False
    on_purpose: bool = False


CANCELLED = Veto("cancelled", "A person cancelled it.", even_after_push=True, on_purpose=True)


def verdict_of(error: Exception) -> Verdict:
    if isinstance(error, Fault):
        return Verdict.of(error)
    if isinstance(error, OSError):
        verdict = Verdict("fail", sentence(files.describe(error)), point="tool_execution")
        verdict.remedy = "Check that path, its permissions and the free disk space."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            verdict.remedy = "Free some disk space, and run again."
            verdict.recoverability = "safe_to_retry"
        return verdict
    return Verdict(
        "fail",
        sentence(f"Gatepress itself failed: {type(error).__name__}: {error}"),
        {"traceback": "".join(traceback.format_exception(error))},
        remedy="This is a bug. Report it with this step's evidence.",
        point="tool_execution",
    )


def classify(trace: Trace, step: str, phase: str, verdict: Verdict) -> Failure:
    undecided = verdict.result == "inconclusive"
    return Failure(
        step=step,
        message=sentence(verdict.message),
        next=verdict.remedy or "Read the step's evidence, mend the cause, and run again.",
        point=verdict.point or _POINT_OF_PHASE[phase],
        recoverability=verdict.recoverability
        or ("safe_to_retry" if undecided else "requires_change"),
        blast_radius=blast_radius(trace),
    )


def failed(trace: Trace, step: str, phase: str, verdict: Verdict) -> Ending:
    failure = classify(trace, step, phase, verdict)
    how = "was inconclusive" if verdict.result == "inconclusive" else "failed"
    summary = f"{step} {how}{_after(trace)}: {shortened(failure.message, 300)}"
    ending = Ending("failed", summary, f"{step} {how}.", failure)
    ending.should_revert = verdict.should_revert and verdict.result == "fail"
    return ending


def by_resuming(remedy: str, run_id: str) -> str:
    """For a run with a push or an approval: a new one would skip the slot, or publish another."""
    if "gatepress resume" in remedy:
        return remedy
    mending = re.sub(r",? (?:and|then) run again(?=\.)", "", remedy)
    return f"{sentence(mending)} To go on: gatepress resume {run_id}"


def interrupted(trace: Trace, step: str, number: int) -> Ending:
    name = signal.Signals(number).name
    remedy = "Run it again." if trace.dry_run else f"Finish it: gatepress resume {trace.run_id}"
    failure = _stopped(trace, step, f"The run was stopped by {name}.", remedy)
    return Ending("interrupted", f"Stopped by {name} at {step}{_after(trace)}.", "", failure)


def vetoed(trace: Trace, step: str, veto: Veto) -> Ending:
    remedy = "Run the workflow again."
    if may_have_pushed(trace):
        remedy = f"Look at the site, or have it verified: gatepress resume {trace.run_id}"
    how = "Cancelled" if veto.outcome == "cancelled" else "Given up"
    summary = f"{how} at {step}{_after(trace)}: {veto.reason}"
    failure = _stopped(trace, step, veto.reason, remedy)
    if veto.on_purpose:  # Its slot is then not tried again unasked.
        failure.recoverability = "requires_change"
    return Ending(veto.outcome, summary, "the run was ended.", failure)


def foregone(trace: Trace, known: Foregone) -> Ending:
    failure = _stopped(trace, "schedule", known.reason, known.remedy) if known.remedy else None
    return Ending(known.outcome, known.reason, "the slot was not run.", failure)


def slot_taken(reason: str) -> Ending:
    return Ending("skipped", reason, "another run has the slot.")


def _stopped(trace: Trace, step: str, message: str, remedy: str) -> Failure:
    return Failure(step, message, remedy, "tool_execution", "safe_to_retry", blast_radius(trace))


def _after(trace: Trace) -> str:
    pushes = {effect.status for effect in trace.effects if effect.kind == "push"}
    kinds = {effect.kind for effect in trace.effects}
    if "pull_request" in kinds and "merge" not in kinds:
        return ", with its branch pushed and no merge seen"
    if "done" in pushes:
        return f" after {(trace.scope.commit or '')[:7]} was pushed"
    if "unknown" in pushes:
        return ", and the push may have landed"
    return ", and nothing was pushed" if trace.scope.repo else ""


def completed(trace: Trace, workflow: Workflow) -> Ending:
    """A good ending, which says what was proved and what was not."""
    scope = trace.scope
    passed = {
        phase: [
            step.name
            for step in workflow.steps(phase)
            if any(trace.verification.get(each.name) == "pass" for each in step.with_fallbacks())
        ]
        for phase in ("checks", "deploy", "probes")
    }
    changed = counted(len(scope.files), "file")
    checks = f"{counted(len(passed['checks']), 'check')} passed"
    probes = f"{counted(len(passed['probes']), 'probe')} passed"
    if trace.dry_run:
        parts = [f"Dry run: {checks} on {changed}" if scope.repo else f"Dry run: {checks}"]
        parts.append("nothing was pushed or probed")
    elif not workflow.commit:
        parts = [f"{trace.title} ran"]
        parts += [text for text, phase in ((checks, "checks"), (probes, "probes")) if passed[phase]]
        parts.append("it publishes nothing")
    else:
        parts = [
            f"Published {(scope.commit or '')[:7]} ({changed}) to {scope.branch}",
            checks if passed["checks"] else "the site's checks were not run",
            _deploy_clause(len(passed["deploy"]), len(workflow.deploy)),
            probes if passed["probes"] else "the public page was not checked",
        ]
    declared = workflow.checks + ([] if trace.dry_run else workflow.deploy + workflow.probes)
    skipped = [step.name for step in declared if trace.verification.get(step.name) == "skipped"]
    unjudged = f"; {listed(skipped)} skipped" if skipped else ""
    summary = f"{parts[0]}; {', '.join(parts[1:])}{unjudged}{warnings(trace)}."
    return Ending("dry_run" if trace.dry_run else "success", summary, "this is a dry run.")


def _deploy_clause(passed: int, declared: int) -> str:
    if not passed:
        return "its deploy was not confirmed" if declared else "its deploy was not checked"
    return (
        "its deploy finished"
        if passed == declared
        else f"{passed} of {declared} deploy gates passed"
    )


def warnings(trace: Trace) -> str:
    last = {(step.name, step.item): step.result for step in trace.steps}
    names = list(dict.fromkeys(name for (name, _), result in last.items() if result == "warn"))
    return f"; {listed(names)} warned" if names else ""


def exit_code(trace: Trace, stopped_by: int | None = None) -> int:
    if trace.outcome in GOOD_OUTCOMES:
        return 0
    if trace.outcome == "waiting":
        return 4
    if trace.outcome == "interrupted" and stopped_by:
        return 128 + stopped_by
    return 3 if may_have_pushed(trace) else 1
