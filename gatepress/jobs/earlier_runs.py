"""For jobs that go on from where their last report stopped."""

from collections.abc import Iterator
from contextlib import suppress

from gatepress.errors import RecordError
from gatepress.kinds.context import StepContext
from gatepress.trace import store
from gatepress.trace.model import Trace


def newest_first(step: StepContext) -> Iterator[Trace]:
    """This workflow's real runs."""
    for folder in step.kept_runs:
        with suppress(RecordError):
            if not (trace := store.load(folder)).dry_run:
                yield trace


def was_delivered(trace: Trace) -> bool:
    tried = any(step.phase == "report" and step.name == "notify" for step in trace.steps)
    told = any(effect.kind == "notify" and effect.status == "done" for effect in trace.effects)
    return trace.outcome in ("success", "no_change") and (told or not tried)
