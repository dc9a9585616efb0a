"""The observations that have a cause to group by, and the ids that their lessons keep."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from gatepress.errors import RecordError
from gatepress.history import agent_patterns, feedback, reviews, signatures
from gatepress.history.nights import Night, night_of
from gatepress.history.observations import Observation
from gatepress.memory.rules import Memory
from gatepress.trace import store
from gatepress.trace.model import Lesson, Trace
from gatepress.workflow.model import Workflow

KINDS = ("failure", "repair", "refused", "budget", "login", "unwritten", "feedback", "edit")
_MOST_CITED = 10


def of(trace: Trace, workflow: Workflow | None = None) -> Iterator[Observation]:
    yield from signatures.failures_of(trace, workflow)
    yield from signatures.repairs_of(trace)
    yield from agent_patterns.refusals(trace)
    yield from reviews.observations_of(trace)


class Groups:
    """Says which lesson an observation is for. Give it the oldest first."""

    def __init__(self) -> None:
        self._gists: dict[str, list[str]] = {}
        self._with_stem: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)

    def add(self, observation: Observation) -> str:
        name = self.find(observation)
        if gist := observation.gist:
            self._gists.setdefault(name, []).append(gist)
            for stem in feedback.stems_of(gist) or {""}:
                self._with_stem[observation.kind, stem][name] = None
        return name

    def find(self, observation: Observation) -> str:
        """A remark joins the first group with half of which it is alike, so no chain can form."""
        if gist := observation.gist:
            stems = sorted(feedback.stems_of(gist)) or [""]
            near = (self._with_stem[observation.kind, stem] for stem in stems)
            for name in dict.fromkeys(chain.from_iterable(near)):
                members = self._gists[name]
                if 2 * sum(feedback.are_alike(gist, each) for each in members) >= len(members):
                    return name
        return observation.id


def kept_ids(
    traces: list[Trace], seen: list[tuple[Trace, Observation]], groups: Groups
) -> dict[str, str]:
    """For each group, the id that a rule or a stored trace already knows it by.

    An earlier release made ids otherwise, and that of feedback comes from its first remark.
    """
    by_run = defaultdict(list)
    for trace, observation in seen:
        by_run[trace.run_id].append(observation)

    def behind(lesson: Lesson) -> Iterator[Observation]:
        for each in chain.from_iterable(by_run[run_id] for run_id in lesson.runs):
            if _is_named(each, lesson.id) or (each.gist and each.text in lesson.text):
                yield each

    stored = ((each.id, behind(each)) for trace in traces[::-1] for each in trace.lessons)
    kept: dict[str, str] = {}
    for name, observations in chain(_cited(traces[0]), stored):
        heirs = Counter(() if name in kept.values() else map(groups.find, observations))
        for heir, count in heirs.most_common(1):
            # One line, such as a stack's frame, may have stood for several causes.
            if 2 * count > heirs.total():
                kept.setdefault(heir, name)
    return kept


def _is_named(observation: Observation, lesson_id: str) -> bool:
    return lesson_id in (observation.id, observation.former_id)


def _cited(trace: Trace) -> Iterator[tuple[str, Iterator[Observation]]]:
    """Each promoted lesson, with what its runs show. They may be older than any that is read."""
    if not (isinstance(trace, Night) and trace.project):
        return
    for rule in Memory(trace.project).rules:
        if rule.lesson and rule.lesson.startswith(KINDS) and rule.applies_to(trace.workflow_key):
            names = filter(store.RUN_ID.fullmatch, rule.runs[:_MOST_CITED])
            yield rule.lesson, _shown_by(trace, names, rule.lesson)


def _shown_by(sibling: Night, run_ids: Iterable[str], lesson_id: str) -> Iterator[Observation]:
    for run_id in run_ids:
        with suppress(RecordError):
            folder = sibling.folder.with_name(run_id)
            shown = of(night_of(store.load(folder), folder))
            yield from (each for each in shown if _is_named(each, lesson_id))
