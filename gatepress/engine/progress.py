"""How far a run has come, read from its journal. Each phase asks it what is left to do."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gatepress.trace import events


@dataclass
class Progress:
    drafted: dict[str, events.StepSettled] = field(default_factory=dict)
    checkpoint: events.Checkpoint | None = None
    draft_finished: bool = False


def read_progress(history: Iterable[events.Event]) -> Progress:
    progress = Progress()
    for event in history:
        if isinstance(event, events.StepSettled) and event.phase == "draft":
            if event.result not in ("fail", "inconclusive"):
                progress.drafted[event.name] = event
                progress.checkpoint = event.checkpoint or progress.checkpoint
        elif isinstance(event, events.DraftFinished):
            progress.checkpoint, progress.draft_finished = event.checkpoint, True
    return progress
