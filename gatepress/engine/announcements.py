"""Each announcement is an effect, journalled before it is sent, so that none is sent twice."""

from collections.abc import Callable

from msgspec.structs import replace

from gatepress import clock
from gatepress.engine.context import RunContext
from gatepress.kinds.base import Verdict
from gatepress.trace.model import Effect, EffectStatus
from gatepress.workflow.model import Step

_IN_DOUBT = "Look at the service, and announce it by hand if it is not there."
_ASK_AGAIN = "The service drops a repeat, so before you announce it by hand: gatepress resume"


def mark_unsent(run: RunContext, step: Step) -> None:
    """For a step that did not come as far as its items."""
    _record(run, step, None, "failed")


def _record(run: RunContext, step: Step, item: int | None, status: EffectStatus) -> None:
    run.recorder.effect(_effect_id(step, item), Effect("announce", step.name, status))


def _effect_id(step: Step, item: int | None) -> str:
    return f"announce {item} {step.name}"


def send_once(
    run: RunContext, step: Step, item: int | None, send: Callable[[], Verdict]
) -> Verdict:
    effect_id, kind = _effect_id(step, item), run.plan.kind_of(step, "announce")
    if (earlier := run.state.effect(effect_id)) == "done":
        return Verdict("pass", "It was sent before.", {"sent": "earlier"})
    if earlier == "unknown":
        since = run.state.unknown_since[effect_id]
        if not 0 <= clock.now().timestamp() - clock.seconds_of(since) < kind.idempotent_for:
            message = "It may have been sent, and is not repeated."
            return Verdict(
                "inconclusive", message, {"tried_at": since}, remedy=_IN_DOUBT, is_final=True
            )
    if item is not None and run.state.effect(_effect_id(step, None)) == "failed":
        _record(run, step, None, "rejected")  # Each item now has its own.
    kind.warm_up()  # A crash while a library loads would leave in doubt what was never sent.
    _record(run, step, item, "unknown")
    verdict = send()
    if verdict.result in ("pass", "warn"):
        _record(run, step, item, "done")
    elif earlier == "unknown" or _may_have_arrived(verdict):
        is_final = verdict.is_final or not kind.idempotent_for
        remedy = f"{_ASK_AGAIN} {run.id}" if kind.idempotent_for else _IN_DOUBT
        verdict.evidence = verdict.evidence | {"repeatable": bool(kind.idempotent_for)}
        return replace(verdict, result="inconclusive", remedy=remedy, is_final=is_final)
    else:
        _record(run, step, item, "failed" if verdict.stops else "rejected")
    return verdict


def _may_have_arrived(verdict: Verdict) -> bool:
    """Also if the step ran out of time or broke, as a command or a plug-in may."""
    was_cut_short = verdict.evidence.get("timed_out") or "traceback" in verdict.evidence
    return verdict.result == "inconclusive" or bool(was_cut_short)
