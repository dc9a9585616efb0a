"""How far a run has come, read from its journal. Each phase asks it what is left to do."""

import signal
from collections.abc import Iterable

from msgspec import Struct

from gatepress.trace import events
from gatepress.trace.model import EffectStatus


class Progress(Struct):
    """`settled` has the steps that need not run again, and `reached` all that ever began."""

    settled: dict[str, events.StepSettled] = {}
    reached: set[str] = set()
    checkpoint: events.Checkpoint | None = None
    pinned: bool = False
    effects: dict[str, EffectStatus] = {}
    conclusion: events.Concluded | None = None
    automatic_resumes: int = 0
    stopped_by_hand: bool = False
    ended_before: bool = False

    def reach(self, checkpoint: events.Checkpoint | None) -> None:
        if checkpoint:
            self.checkpoint = checkpoint
            self.pinned |= checkpoint.commit is not None

    def pushes(self, status: EffectStatus) -> list[str]:
        """The commits whose push has this status."""
        found = (name.split() for name, each in self.effects.items() if each == status)
        return [words[1] for words in found if words[0] == "push"]

    def forget(self, *phases: str) -> None:
        self.settled = {name: s for name, s in self.settled.items() if s.phase not in phases}


def read_progress(history: Iterable[events.Event]) -> Progress:
    progress = Progress()
    for event in history:
        match event:
            case events.CallStarted():
                progress.reached.add(event.name)
            case events.StepSettled():
                _settle(progress, event)
            case events.DraftFinished():
                progress.reach(event.checkpoint)
            case events.EffectChanged():
                progress.effects[event.effect_id] = event.effect.status
            case events.Concluded():
                progress.conclusion = event
            case events.RunFinished() if event.outcome == "interrupted":
                progress.stopped_by_hand |= event.signal == signal.SIGINT
            case events.RunFinished():
                progress.conclusion, progress.ended_before = None, True
                progress.forget("deploy", "probes")
            case events.RunResumed() if event.automatic:
                progress.automatic_resumes += 1
            case events.RunResumed():
                progress.automatic_resumes, progress.stopped_by_hand = 0, False
    return progress


def _settle(progress: Progress, event: events.StepSettled) -> None:
    # A gate that was skipped may only have been out of reach, so it is asked again.
    over = ("pass", "warn") if event.verdicts else ("pass", "warn", "skipped")
    if event.result in over:
        progress.settled[event.name] = event
        progress.reach(event.checkpoint)
    else:
        progress.settled.pop(event.name, None)
