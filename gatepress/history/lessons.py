"""Patterns that at least three runs confirm. It needs no model, and no index."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

import msgspec

from gatepress.errors import RecordError
from gatepress.history import patterns, signatures
from gatepress.history.patterns import Sign
from gatepress.trace import journal, store
from gatepress.trace.model import Lesson, Trace
from gatepress.workflow.model import Workflow

CONFIRMED_BY = 3
STEADY_AFTER = 10
WINDOW = 100


def recent(
    project: Path, key: str, on_damage: Callable[[RecordError], None] | None = None
) -> Iterator[Trace]:
    """The latest real runs, newest first."""
    for folder in islice(store.Store(project).folders(key), 10 * WINDOW):
        try:
            if not (trace := store.load(folder)).dry_run and trace.outcome != "skipped":
                yield trace
        except RecordError as error:
            if on_damage:
                on_damage(error)


def definition_of(project: Path, key: str, trace: Trace) -> Workflow | None:
    """As the run had it."""
    start = journal.first_event(store.Store(project).root / key / trace.run_id)
    with suppress(msgspec.ValidationError):
        return msgspec.convert(start.plan.data.get("workflow") if start else None, Workflow)
    return None


def of_run(project: Path, trace: Trace, workflow: Workflow) -> list[Lesson]:
    """A run that shows nothing reads no other, so that a quiet night pays nothing for this."""
    own = [sign for sign in patterns.signs_of(trace, workflow) if sign.holds]
    earlier = (each for each in recent(project, trace.workflow_key) if each.run_id != trace.run_id)
    stumbled = any(each.failed for each in signatures.judgements_of(trace))
    if not (own or stumbled):
        return []
    reach = WINDOW if stumbled or not all(sign.always for sign in own) else STEADY_AFTER
    found = among([trace, *islice(earlier, reach - 1)], workflow)
    return [lesson for lesson in found if trace.run_id in lesson.runs]


def among(traces: list[Trace], workflow: Workflow | None) -> list[Lesson]:
    """`traces` are one workflow's, newest first."""
    runs: dict[str, dict[str, None]] = defaultdict(dict)
    latest: dict[str, Sign] = {}
    refuted: set[str] = set()
    flaky = _flaky(traces)
    for trace in traces:
        for sign in (*patterns.signs_of(trace, workflow), *flaky[trace.run_id]):
            if not sign.holds:
                refuted.add(sign.id)
            elif sign.id not in refuted:
                latest.setdefault(sign.id, sign)
                runs[sign.id][trace.run_id] = None
    found = [
        _lesson(traces[0], sign, list(runs[name]))
        for name, sign in latest.items()
        if len(runs[name]) >= CONFIRMED_BY
    ]
    return sorted(found, key=lambda lesson: -len(lesson.runs)) + list(_steady(traces))


def clean_streak(traces: list[Trace]) -> list[Trace]:
    """The latest runs that succeeded with no stumble, under one definition."""
    judged = [
        each for each in traces if each.outcome not in ("no_change", "running", "waiting", "missed")
    ]
    return list(
        takewhile(
            lambda each: (
                each.outcome == "success"
                and not each.recovered
                and each.source_ref.sha256 == judged[0].source_ref.sha256
            ),
            judged,
        )
    )


def _lesson(trace: Trace, sign: Sign, newest_first: list[str]) -> Lesson:
    text = f"In {'the last ' * sign.always}{len(newest_first)} runs, {sign.text}"
    return Lesson(
        sign.id, sign.kind, trace.workflow_key, text, sign.change, newest_first[::-1], sign.rule
    )


def _flaky(traces: list[Trace]) -> dict[str, list[Sign]]:
    passed: dict[tuple[str, str], list[Trace]] = defaultdict(list)
    failed: dict[tuple[str, str], list[Trace]] = defaultdict(list)
    for trace in traces:
        for judgement in signatures.judgements_of(trace):
            for gates, seen in ((judgement.passed, passed), (judgement.failed, failed)):
                for gate in gates:
                    seen[gate, judgement.tree].append(trace)
    signs = defaultdict(list)
    flips = sorted(failed.keys() & passed.keys())
    trees = Counter(gate for gate, _ in flips)
    for gate, tree in flips:
        # To fail and then pass for good, once, is what a mended check does.
        mended = failed[gate, tree][0].run_id < passed[gate, tree][-1].run_id
        if mended and trees[gate] == 1:
            continue
        for trace in failed[gate, tree] + passed[gate, tree]:
            text = f"{gate} was flaky: it both failed and passed on one tree."
            change = f"Find what else {gate} depends on. Until then, give it `retries`."
            rule = f"The check {gate} is flaky: run it again before changing the draft."
            signs[trace.run_id].append(
                Sign("flaky", patterns.mark(trace, gate), text, change, rule)
            )
    return signs


def _steady(traces: list[Trace]) -> Iterator[Lesson]:
    if len(streak := clean_streak(traces)) >= STEADY_AFTER:
        key = streak[0].workflow_key
        text = (
            "the workflow succeeded, unchanged and with no stumble: it "
            "is steady enough to be a skill."
        )
        change = f"Write its checklist for an agent: gatepress lessons --export {key}"
        sign = Sign(
            "steady",
            patterns.mark(streak[0]),
            text,
            change,
            f"To do what {key} does, follow its checklist.",
            always=True,
        )
        yield _lesson(streak[0], sign, [each.run_id for each in streak])
