"""How far a run has come, read from its journal. Each phase asks it what is left to do."""

from collections.abc import Iterable

from msgspec import Struct

from gatepress.trace import events


class Progress(Struct):
    drafted: dict[str, events.StepSettled] = {}
    checkpoint: events.Checkpoint | None = None
    draft_finished: bool = False
    pinned: bool = False

    def reach(self, checkpoint: events.Checkpoint | None) -> None:
        if checkpoint:
            self.checkpoint = checkpoint
            self.pinned |= checkpoint.commit is not None


def read_progress(history: Iterable[events.Event]) -> Progress:
    progress = Progress()
    for event in history:
        if isinstance(event, events.StepSettled) and event.phase == "draft":
            if event.result not in ("fail", "inconclusive"):
                progress.drafted[event.name] = event
                progress.reach(event.checkpoint)
        elif isinstance(event, events.DraftFinished):
            progress.reach(event.checkpoint)
            progress.draft_finished = True
    return progress
