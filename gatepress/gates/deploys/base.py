"""The polling loop that every deploy gate shares. A kind only reads its service."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from gatepress import clock
from gatepress.kinds.base import Verdict
from gatepress.kinds.context import StepContext
from gatepress.process.polling import Pace
from gatepress.text.durations import format_duration
from gatepress.text.wording import sentence

State = Literal[
    "not_started", "running", "held", "done", "doubted", "failed", "forbidden", "unreadable"
]


class Observation(Struct):
    """The result of one poll. `detail` is a clause, such as "the site still serves 1a2b3c4".

    `remedy` replaces the state's default. `timed_out` means that our own deadline ended the poll.
    """

    state: State
    detail: str
    evidence: dict[str, Any] = {}
    outputs: dict[str, Any] = {}
    final: bool = False
    timed_out: bool = False
    link: str | None = None
    remedy: str = ""


def await_deploy(
    step: StepContext, read: Callable[[], Observation], link: str | None, pace: Pace | None = None
) -> Verdict:
    assert step.site
    assert step.site.commit
    commit = step.site.commit
    states: list[dict[str, str]] = []
    observations: list[Observation] = []

    def poll_once() -> bool:
        nonlocal link
        observation = read()
        if observation.timed_out and observations:
            return True  # Keep the last complete observation.
        observations[:], link = [observation], observation.link or link
        seen = {"state": observation.state, "detail": observation.detail}
        if not states or not seen.items() <= states[-1].items():
            states.append({"time": clock.stamp(), **seen})
            del states[50:-50]
        final = observation.final or observation.state in ("done", "doubted", "failed", "forbidden")
        if not final:
            step.call.waiting(sentence(f"Waiting for {commit[:7]}: {observation.detail}"))
        return final

    step.poll(poll_once, bool, pace)
    last = observations[0]
    known = [each["detail"] for each in states if each["state"] != "unreadable"]
    if last.state == "unreadable" and known:
        last.detail = f"{sentence(last.detail)} Before that, {known[-1]}"
    verdict = _verdict(last, commit[:7], format_duration(step.timeout))
    if last.link and verdict.stops:
        verdict.message += f" See {last.link} for more."
    verdict.remedy = last.remedy or verdict.remedy
    verdict.evidence = {"commit": commit, "states": states, "link": link} | last.evidence
    verdict.outputs = last.outputs
    return verdict


def _verdict(last: Observation, commit: str, timeout: str) -> Verdict:
    detail, subject = sentence(last.detail), f"The deploy of {commit}"
    match last.state:
        case "done":
            return Verdict("pass", f"{commit} is deployed: {detail}")
        case "doubted":
            return Verdict("warn", f"{subject} is not confirmed: {detail}")
        case "failed":
            remedy = "Read the deploy's log at the host, and fix the cause."
            return Verdict("fail", f"{subject} failed: {detail}", remedy=remedy)
        case "not_started":
            return Verdict("fail", f"{subject} never started: {detail}")
        case "held":
            message = f"{subject} is still held for a person after {timeout}: {detail}"
            remedy = "Release it at the host, and then resume this run."
            return Verdict("inconclusive", message, remedy=remedy)
        case "forbidden":
            return Verdict(
                "fail",
                f"We are not allowed to look at the deploy of {commit}: {detail}",
                remedy="Give the deploy step the credentials that the host asks for.",
                point="permission_auth",
                recoverability="blocked_on_auth",
            )
        case "unreadable":
            remedy = "Check the deploy step's options, and that the host is up."
            return Verdict(
                "inconclusive", f"{subject} could not be observed: {detail}", remedy=remedy
            )
    return Verdict(
        "fail",
        f"{commit} was not deployed within {timeout}: {detail}",
        remedy="See at the host how it stands. Resume this run, or give it a longer `timeout`.",
        recoverability="safe_to_retry",
    )
