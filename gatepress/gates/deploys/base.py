"""The polling loop that every deploy gate shares. A kind only reads its service."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from gatepress import clock
from gatepress.kinds.base import Verdict
from gatepress.kinds.context import StepContext
from gatepress.text.durations import format_duration
from gatepress.text.wording import sentence

State = Literal["done", "doubted", "running", "failed", "forbidden", "unreadable"]


class Reading(Struct):
    """`detail` is a clause, such as "the site still serves 1a2b3c4"."""

    state: State
    detail: str
    evidence: dict[str, Any] = {}
    outputs: dict[str, Any] = {}
    final: bool = False
    cut_short: bool = False


def await_deploy(step: StepContext, read: Callable[[], Reading], link: str | None) -> Verdict:
    assert step.site
    assert step.site.commit
    commit = step.site.commit
    states: list[dict[str, str]] = []
    readings: list[Reading] = []

    def look() -> bool:
        reading = read()
        if reading.cut_short and readings:
            return True  # Our own deadline ended this look; the last real answer stands.
        readings[:] = [reading]
        if not states or (states[-1]["state"], states[-1]["detail"]) != (
            reading.state,
            reading.detail,
        ):
            states.append({"time": clock.stamp(), "state": reading.state, "detail": reading.detail})
            del states[50:-50]
        final = reading.final or reading.state in ("done", "failed", "forbidden")
        if not final:
            step.call.waiting(sentence(f"Waiting for {commit[:7]}: {reading.detail}"))
        return final

    step.poll(look, bool)
    last = readings[0]
    verdict = _verdict(last, commit[:7], step.timeout)
    verdict.evidence = {"commit": commit, "states": states, "link": link} | last.evidence
    verdict.outputs = last.outputs
    return verdict


def _verdict(last: Reading, commit: str, timeout: float) -> Verdict:
    detail = sentence(last.detail)
    match last.state:
        case "done":
            return Verdict("pass", f"{commit} is deployed: {detail}")
        case "doubted":
            return Verdict("warn", f"The deploy of {commit} is not confirmed: {detail}")
        case "failed":
            remedy = "Read the deploy's log at the host, and mend the cause."
            message = f"The deploy of {commit} failed: {detail}"
            return Verdict("fail", message, remedy=remedy, recoverability="requires_change")
        case "forbidden":
            return Verdict(
                "inconclusive",
                f"We are not allowed to look at the deploy of {commit}: {detail}",
                remedy="Give the deploy step the credentials that the host asks for.",
                point="permission_auth",
                recoverability="blocked_on_auth",
            )
        case "unreadable":
            remedy = "Check the deploy step's options, and that the host is up."
            message = f"The deploy of {commit} could not be observed: {detail}"
            return Verdict("inconclusive", message, remedy=remedy, recoverability="safe_to_retry")
    return Verdict(
        "fail",
        f"{commit} was not deployed within {format_duration(timeout)}: {detail}",
        remedy="See at the host whether the deploy started, failed or needs a longer `timeout`.",
        recoverability="safe_to_retry",
    )
