"""From a journal's events to its trace, with no other input."""

from collections.abc import Iterable

from msgspec.structs import replace

from gatepress.trace import events
from gatepress.trace.model import (
    GOOD_OUTCOMES,
    Artifact,
    Attempt,
    Decision,
    Effect,
    Failure,
    Result,
    StateChange,
    Trace,
)

_BEST_TO_WORST: tuple[Result, ...] = ("skipped", "pass", "warn", "inconclusive", "fail")


def worst(results: Iterable[Result]) -> Result:
    return max(results, key=_BEST_TO_WORST.index, default="skipped")


class Fold:
    def __init__(self, start: events.RunStarted) -> None:
        self._trace = Trace(
            format=start.format,
            run_id=start.run_id,
            workflow_key=start.workflow_key,
            title=start.title,
            dry_run=start.dry_run,
            started_at=start.time,
            source_ref=start.source_ref,
            trigger=start.trigger,
            intent=start.intent,
        )
        self._calls: dict[str, events.CallStarted] = {}
        self._results: dict[str, events.CallFinished] = {}
        self._gates: dict[str, dict[str, Result]] = {}
        self._artifacts: dict[str, events.ArtifactSaved] = {}
        self._sent_back: dict[str, Artifact] = {}
        self._effects: dict[str, Effect] = {}
        self._setbacks: list[Failure] = []
        self._abandoned_before = 0

    def apply(self, event: events.Event) -> None:
        trace = self._trace
        match event:
            case events.CallStarted():
                self._calls.setdefault(event.call_id, event)
            case events.CallFinished():
                self._results.setdefault(event.call_id, event)
            case events.StepSettled() if event.verdicts:
                trace.verification.update(event.verdicts)
                self._gates.setdefault(event.phase, {})[event.name] = event.result
            case events.Read():
                trace.sources.append(event.source)
            case events.Decided():
                trace.decisions.append(event.decision)
            case events.SkillsUsed():
                trace.skills += [skill for skill in event.skills if skill not in trace.skills]
            case events.RulesLoaded():
                trace.rules = event.rules
            case events.LessonsFound():
                trace.lessons = event.lessons
            case events.ScopeChanged():
                trace.scope = event.scope
            case events.ArtifactSaved():
                self._artifacts[event.artifact.artifact_id] = event
            case events.EffectChanged():
                self._effects[event.effect_id] = event.effect
                trace.effects = list(self._effects.values())
            case events.Recovered():
                trace.recovered.append(event.failure)
            case events.RunFinished():
                trace.outcome, trace.summary = event.outcome, event.summary
                trace.failure, trace.finished_at = event.failure, event.time
                self._abandoned_before = event.seq
                if event.outcome in GOOD_OUTCOMES:
                    trace.recovered += self._setbacks
                    self._setbacks = []
            case events.RepairBegun():
                self._send_back(event)
            case events.Reviewed():
                self._review(event)
            case events.RunResumed():
                self._resume(event)

    def _send_back(self, event: events.RepairBegun) -> None:
        """What the gates say of the next draft says nothing of this one."""
        for key, saved in self._artifacts.items():
            if saved.judged_by:
                self._sent_back.setdefault(key, self._artifact(saved))
        self._gates["checks"] = {}
        reason = f"{event.failure.step} failed." if event.failure else "A person asked for it."
        what = f"Sent the draft back to {', '.join(event.steps)}"
        self._trace.decisions.append(Decision(what, reason))

    def _review(self, event: events.Reviewed) -> None:
        what = f"{'Approved' if event.approved else 'Rejected'} by {event.reviewer}"
        patch = f"the patch {event.patch}"
        self._trace.decisions.append(Decision(f"{what}: {patch}", event.feedback or ""))
        if event.approved:
            approval = f"{what} at {event.time}, for {patch}"
            self._trace.intent = replace(self._trace.intent, approval=approval)

    def _resume(self, event: events.RunResumed) -> None:
        trace = self._trace
        trace.outcome, trace.summary = "running", "The run is in progress."
        trace.failure = trace.finished_at = None
        self._abandoned_before = event.seq
        if event.after:
            what = f"Took the run up again {'unasked' if event.automatic else 'on request'}"
            trace.decisions.append(Decision(what, event.after.message))
            self._setbacks.append(replace(event.after, recoverability="retried_and_succeeded"))

    @property
    def head(self) -> Trace:
        """The trace without its steps and artifacts, at no cost."""
        return self._trace

    def trace(self) -> Trace:
        steps = [self._attempt(call) for call in self._calls.values()]
        artifacts = [
            self._sent_back.get(key) or self._artifact(saved)
            for key, saved in self._artifacts.items()
        ]
        return replace(self._trace, steps=steps, artifacts=artifacts)

    def _attempt(self, call: events.CallStarted) -> Attempt:
        finished = self._results.get(call.call_id)
        if finished:
            result: Result | None = finished.result
            change, evidence = finished.state_change, finished.evidence
        else:
            abandoned = call.seq < self._abandoned_before
            result = "inconclusive" if abandoned else None
            state = "The run stopped before this step ended." if abandoned else "It is running."
            change, evidence = StateChange(call.before, state), {"unfinished_since": call.time}
        return Attempt(
            call_id=call.call_id,
            name=call.name,
            phase=call.phase,
            uses=call.uses,
            attempt=call.attempt,
            reason=call.reason,
            item=call.item,
            started_at=call.time,
            result=result,
            duration_ms=finished.duration_ms if finished else 0,
            state_change=change,
            evidence=evidence,
        )

    def _artifact(self, saved: events.ArtifactSaved) -> Artifact:
        own = saved.artifact.source_task
        if saved.judged_by:
            judged = worst(self._gates.get(saved.judged_by, {}).values())
            # Gates that have passed so far prove nothing while others are still to come.
            if judged != "fail" and not self._trace.scope.commit:
                judged = "skipped"
        elif own in self._results and own in self._calls and self._is_gate(self._calls[own]):
            judged = self._results[own].result
        else:
            judged = "skipped"
        if judged == "fail":
            return replace(saved.artifact, verification_status="failed")
        if judged == "pass" or (judged == "warn" and saved.judged_by):
            return replace(saved.artifact, verification_status="verified")
        return saved.artifact

    def _is_gate(self, call: events.CallStarted) -> bool:
        return call.phase in self._gates and call.name in self._trace.verification
