"""What one run shows that is worth a lesson, if other runs show it too."""

import math
from collections.abc import Iterator

from msgspec import Struct

from gatepress.files import short_hash
from gatepress.history import signatures
from gatepress.kinds.registry import PHASES
from gatepress.text.durations import format_duration
from gatepress.text.wording import sentence
from gatepress.trace.model import Trace
from gatepress.workflow.model import Workflow, timeout_of

_CLOSE_TO_TIMEOUT = 0.8


class Sign(Struct):
    """`text` goes on from "In N runs, ". A sign that must hold `always` is refuted by one run in
    which it could have, and did not: that run gives it with `holds` false."""

    kind: str
    mark: str
    text: str
    change: str | None
    rule: str
    always: bool = False
    holds: bool = True

    @property
    def id(self) -> str:
        return f"{self.kind}-{self.mark}"


def mark(trace: Trace, *parts: object) -> str:
    return short_hash(trace.workflow_key, *parts)[:8]


def signs_of(trace: Trace, workflow: Workflow | None) -> list[Sign]:
    """`workflow` is today's, so that a lesson which has been acted on goes away."""
    found = [
        *_failures(trace, workflow),
        *_early_404s(trace, workflow),
        *_checkout(trace),
        *_missed(trace),
    ]
    if workflow:
        found += [*_timeouts(trace, workflow), *_fallbacks(trace, workflow)]
    return found


def _failures(trace: Trace, workflow: Workflow | None) -> Iterator[Sign]:
    if (trouble := signatures.failure_of(trace)) and trace.failure:
        change = trace.failure.next.partition(" The draft is kept:")[0].partition(" To go on:")[0]
        if trouble.about_the_draft:
            repair = (
                ""
                if workflow and workflow.repair
                else " With `repair: 1`, a model or an agent may mend it in the run."
            )
            change = f"Promote this, so that the drafter is told before it writes.{repair}"
        yield Sign(
            "failure",
            trouble.sign,
            f"{trouble.step} failed alike: {sentence(trouble.what)}",
            change,
            _rule(trouble),
        )
    for trouble in signatures.repairs_of(trace) if trace.outcome != "failed" else ():
        text = (
            "the draft was sent back for the same fault in "
            f"{trouble.step}: {sentence(trouble.what)}"
        )
        yield Sign(
            "repair",
            trouble.sign,
            text,
            "Promote this, or say it in the prompt, and save a round.",
            _rule(trouble),
        )


def _rule(trouble: signatures.Trouble) -> str:
    return f'Do not repeat what made the step "{trouble.step}" fail: {sentence(trouble.what)}'


def _early_404s(trace: Trace, workflow: Workflow | None) -> Iterator[Sign]:
    met: set[str] = set()
    for attempt in (each for each in trace.steps if each.phase == "probes"):
        answers = attempt.evidence.get("answers")
        if isinstance(answers, dict) and "404" in answers:
            met.add(attempt.name)
        if (
            attempt.name in met
            and attempt.result == "pass"
            and attempt.evidence.get("status") != 404
        ):
            change = "Add a `deploy` gate, so that no probe is sent early: a CDN may cache the 404."
            if workflow and workflow.deploy:
                change = (
                    "The deploy gate passes before the page is served. Add a "
                    "`version_url` gate after it."
                )
            text = f"the probe {attempt.name} passed only after early 404s."
            rule = "A 404 just after a push means that the deploy is not done: wait for it."
            yield Sign("early-404", mark(trace, attempt.name), text, change, rule)


def _timeouts(trace: Trace, workflow: Workflow) -> Iterator[Sign]:
    limits = {
        each.name: timeout_of(each, phase)
        for phase in PHASES
        for step in workflow.steps(phase)
        for each in step.with_fallbacks()
    }
    for attempt in trace.steps:
        limit, took = limits.get(attempt.name, math.inf), attempt.duration_ms / 1000
        if took >= _CLOSE_TO_TIMEOUT * limit and (
            attempt.result == "pass" or attempt.evidence.get("timed_out")
        ):
            text = (
                f"{attempt.name} took most of its timeout of "
                f"{format_duration(limit)}, lately {format_duration(took)}."
            )
            change = (
                f"Give {attempt.name} `timeout: "
                f"{format_duration(math.ceil(2 * max(limit, took)))}`."
            )
            yield Sign(
                "timeout",
                mark(trace, attempt.name),
                text,
                change,
                f"Allow {attempt.name} more than {format_duration(limit)}.",
            )


def _fallbacks(trace: Trace, workflow: Workflow) -> Iterator[Sign]:
    for step in workflow.every_step():
        own = trace.verification.get(step.name) or next(
            (s.result for s in reversed(trace.steps) if s.name == step.name), None
        )
        if step.fallback and own not in (None, "skipped"):
            other = step.fallback.name
            decided = own == "inconclusive" and any(
                s.name == other and s.result != "skipped" for s in trace.steps
            )
            text = f"{step.name} was inconclusive, and its fallback {other} decided."
            change = f"Mend what keeps {step.name} from judging, or put {other} in its place."
            yield Sign(
                "fallback",
                mark(trace, step.name),
                text,
                change,
                f"Rely on {other}: {step.name} cannot judge this site.",
                True,
                decided,
            )


def _checkout(trace: Trace) -> Iterator[Sign]:
    if trace.scope.checkout != "none":
        text = "the checkout was dirty, so it was never fast-forwarded, and falls behind."
        change = "Commit or ignore what is left there, or give `repo.url` in place of `repo.path`."
        rule = "The checkout always has unfinished work: never draft in it."
        yield Sign("dirty", mark(trace), text, change, rule, True, trace.scope.checkout == "dirty")


def _missed(trace: Trace) -> Iterator[Sign]:
    if trace.outcome == "missed":
        change = "Raise `catch_up`, or schedule it for when this machine is on."
        yield Sign(
            "missed",
            mark(trace),
            "slots were missed.",
            change,
            "The machine is often off at the scheduled time.",
        )
