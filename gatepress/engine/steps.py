"""Runs a phase's steps: `if`, `for_each`, `fallback` and `parallel`, and the built-in gates."""

import time
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

from msgspec import Struct

from gatepress.engine import attempts, endings
from gatepress.engine.attempts import Attempts, Item
from gatepress.engine.run import Run
from gatepress.errors import BadValue
from gatepress.kinds import registry
from gatepress.kinds.base import Verdict
from gatepress.kinds.registry import Phase
from gatepress.text.wording import sentence
from gatepress.trace import events
from gatepress.trace.fold import worst
from gatepress.trace.model import Result
from gatepress.trace.recorder import Call
from gatepress.workflow import rendering
from gatepress.workflow.model import Step, timeout_of

GATE_PHASES = ("checks", "push", "deploy", "probes")


class Decided(Struct):
    """A step's last word. `by` names the step or fallback that spoke it."""

    step: Step
    by: str
    verdict: Verdict
    results: dict[str, list[Result]] = {}


def run_phase(run: Run, phase: Phase) -> None:
    for group in groups(run.workflow.steps(phase)):
        conclude(run, phase, decide_all(run, phase, group))


def groups(steps: list[Step]) -> Iterator[list[Step]]:
    for parallel, neighbours in groupby(steps, key=lambda step: step.parallel):
        group = list(neighbours)
        yield from [group] if parallel else ([step] for step in group)


def decide_all(run: Run, phase: Phase, group: list[Step]) -> list[Decided]:
    run.stop.check()
    if len(group) == 1:
        return [_decide(run, phase, group[0], alone=True)]
    from concurrent.futures import ThreadPoolExecutor

    if run.site:
        run.site.draft.watch_drafted()
    with ThreadPoolExecutor(len(group)) as pool:
        return list(pool.map(lambda step: _decide(run, phase, step, alone=False), group))


def conclude(
    run: Run, phase: str, group: list[Decided], checkpoint: events.Checkpoint | None = None
) -> None:
    """Record that these steps are over, and end the run if one of them says so."""
    settled: list[events.StepSettled] = []
    for decided in group:
        verdict, name = decided.verdict, decided.step.name
        verdicts = {each: worst(results) for each, results in decided.results.items()}
        outputs = run.recorder.masker.seal(dict(verdict.outputs))
        gates = verdicts if phase in GATE_PHASES else {}
        ends = verdict.end_run and phase in ("setup", "draft", "checks")
        ending = f"Skipped by {decided.by}: {sentence(verdict.message)}" if ends else None
        settled.append(
            events.StepSettled(
                name,
                decided.by,
                phase,
                verdict.result,
                gates,
                outputs,
                checkpoint,
                ending,
                verdict.moved,
                verdict.wrote,
            )
        )
        run.note(settled[-1])
        for each, result in verdicts.items():
            remember(run, each, result, verdict.outputs if each == decided.by else {})
        remember(run, name, verdict.result, verdict.outputs)
    for decided in group:
        if decided.verdict.stops:
            raise endings.failed(run.recorder.head, decided.by, phase, decided.verdict)
    _end_if_asked(settled)


def _end_if_asked(settled: Iterable[events.StepSettled]) -> None:
    for step in settled:
        if step.ends_run:
            raise endings.Ending("skipped", step.ends_run, f"{step.by} ended the run.")


def replay(run: Run) -> None:
    """Take the outputs of the steps that are over from the journal."""
    for name, settled in run.progress.settled.items():
        recall(run, name, settled)
    _end_if_asked(run.progress.settled.values())


def recall(run: Run, name: str, settled: events.StepSettled) -> None:
    outputs = run.recorder.masker.restorable(settled.outputs)
    if name in run.outputs and isinstance(each := outputs.get("each"), list):
        outputs["each"] = [rendering.Nulls(o) if isinstance(o, dict) else o for o in each]
    for known_as in (settled.by, name):
        remember(run, known_as, settled.result, outputs)


def remember(run: Run, name: str, result: Result, outputs: dict[str, Any]) -> None:
    if name in run.outputs:
        whole = outputs | {"result": result}
        run.outputs[name] = whole if result == "pass" else rendering.Nulls(whole)


def items_of(run: Run, step: Step) -> list[Item] | None:
    if step.for_each is None:
        return None
    values: Any = step.for_each
    if isinstance(values, str):
        values = rendering.evaluate("for_each", values, run.names(step))
    if values is not None and not isinstance(values, list):
        kind = "text" if isinstance(values, str) else "one value"
        raise BadValue(f"for_each: `{step.for_each}` gives {kind}.", "Make it give a list.")
    return [Item(index, value) for index, value in enumerate(values or [])]


def why_not(run: Run, step: Step, item: Item | None = None) -> str | None:
    if step.name in run.plan.skip:
        return "Skipped by --skip."
    if step.condition is None:
        return None
    value = rendering.evaluate("if", step.condition, attempts.names_for(run, step, item))
    # Variables are text, and the text "false" would otherwise be true.
    false = not value or (isinstance(value, str) and value.lower() in ("false", "no", "off", "0"))
    return f"`{step.condition}` is false." if false else None


def record_without_running(
    run: Run, phase: str, step: Step, verdict: Verdict, item: Item | None = None
) -> Decided:
    before = attempts.state_before(run, phase)
    index = item.index if item else None
    run.progress.reached.add(step.name)
    call = Call(run.recorder, step.name, phase, step.uses, before, reason=step.reason, item=index)
    call.finish(verdict.result, verdict.message, verdict.evidence)
    return Decided(step, step.name, verdict, {step.name: [verdict.result]})


def _decide(run: Run, phase: Phase, step: Step, *, alone: bool) -> Decided:
    deadline = time.monotonic() + timeout_of(step, phase)
    per_item = step.for_each is not None and rendering.uses_item(step.condition)
    try:
        if not per_item and (reason := why_not(run, step)):
            return record_without_running(run, phase, step, Verdict("skipped", reason))
        items = items_of(run, step)
    except BadValue as error:
        return _unrunnable(run, phase, step, Verdict.of(error), step.optional)
    if items is None:
        return _decide_one(Attempts(run, step, phase, None, deadline, step.optional, alone), False)
    if not items:
        observes = phase in registry.OBSERVING
        verdict = Verdict(
            "inconclusive" if observes else "skipped",
            f"`{step.for_each}` gives an empty list.",
            outputs={"each": []},
            remedy="Nothing was observed. Guard the step with `if`, if that is fine.",
            recoverability="requires_change",
        )
        return _unrunnable(run, phase, step, verdict, step.optional)
    each = [
        _decide_one(Attempts(run, step, phase, item, deadline, step.optional, alone), per_item)
        for item in items
    ]
    return _combine(step, each)


def _unrunnable(
    run: Run, phase: Phase, step: Step, verdict: Verdict, optional: bool, item: Item | None = None
) -> Decided:
    if verdict.stops and optional:
        verdict.result = "warn"
    return record_without_running(run, phase, step, verdict, item)


def _decide_one(trying: Attempts, ask_condition: bool) -> Decided:
    run, step, phase, item = trying.run, trying.step, trying.phase, trying.item
    try:
        if ask_condition and (reason := why_not(run, step, item)):
            return record_without_running(run, phase, step, Verdict("skipped", reason), item)
    except BadValue as error:
        return _unrunnable(run, phase, step, Verdict.of(error), trying.optional, item)
    verdict = trying.verdict()
    own = Decided(step, step.name, verdict, {step.name: [verdict.result]})
    if verdict.result != "inconclusive" or not (fallback := step.fallback):
        return own
    remember(run, step.name, verdict.result, verdict.outputs)
    deadline = time.monotonic() + timeout_of(fallback, phase)
    optional = trying.optional or fallback.optional
    other = _decide_one(
        Attempts(run, fallback, phase, item, deadline, optional, trying.alone), True
    )
    if other.verdict.result == "skipped" and not other.verdict.end_run:
        # A fallback that did not run has decided nothing.
        verdict.result = "warn" if trying.optional else "inconclusive"
        return Decided(step, step.name, verdict, own.results | other.results)
    return Decided(step, other.by, other.verdict, own.results | other.results)


def _combine(step: Step, each: list[Decided]) -> Decided:
    result = worst(decided.verdict.result for decided in each)
    worst_ones = [decided for decided in each if decided.verdict.result == result]
    decisive = max(worst_ones, key=lambda decided: decided.verdict.should_revert)
    ending = next((d for d in each if d.verdict.end_run and not decisive.verdict.stops), decisive)
    combined = Decided(step, ending.by, ending.verdict)
    for decided in each:
        for name, results in decided.results.items():
            combined.results.setdefault(name, []).extend(results)
    outputs = [rendering.Nulls(d.verdict.outputs, result=d.verdict.result) for d in each]
    combined.verdict.wrote = [path for decided in each for path in decided.verdict.wrote]
    combined.verdict.moved = [path for decided in each for path in decided.verdict.moved]
    combined.verdict.result, combined.verdict.outputs = result, {"each": outputs}
    return combined


def automatic_step(name: str) -> Step:
    return Step(name=name, uses=name)


def run_automatic(run: Run, moment: registry.Moment, only: str | None = None) -> None:
    """The built-in gates are cheap, so all of them speak before the first failure ends the run."""
    phase = "push" if moment == "after_push" else "checks"
    group = []
    for name, address in registry.AUTOMATIC[moment].items():
        if only not in (None, name):
            continue
        step = automatic_step(name)
        call = run.begin_call(name, phase, name, attempts.state_before(run, phase))
        timeout = timeout_of(step, phase)
        context = attempts.context(run, call, step, {}, timeout, time.monotonic() + timeout)
        verdict = run.judged(call, partial(registry.load(address)().run, context))
        call.finish(verdict.result, verdict.message, verdict.evidence)
        group.append(Decided(step, name, verdict, {name: [verdict.result]}))
    conclude(run, phase, group)
