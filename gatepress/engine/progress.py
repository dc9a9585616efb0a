"""How far a run has come, read from its journal. Each phase asks it what is left to do."""

import signal
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from gatepress.trace import events
from gatepress.trace.model import EffectStatus

# What a commit is sent to the remote as: the publication, a request's branch, or its undoing.
Role = Literal["push", "branch", "revert"]
ROLES: tuple[Role, ...] = ("push", "branch", "revert")


class Progress(Struct):
    """`settled` has the steps that need not run again, and `reached` all that ever began."""

    settled: dict[str, events.StepSettled] = {}
    reached: set[str] = set()
    moved: set[str] = set()
    wrote: dict[str, list[str]] = {}
    repairs: list[events.RepairBegun] = []
    checkpoint: events.Checkpoint | None = None
    pinned: bool = False
    effects: dict[str, EffectStatus] = {}
    review: events.ReviewRequested | None = None
    approved: set[str] = set()
    sent_back: set[str] = set()
    rejection: events.Reviewed | None = None
    request: events.Proposed | None = None
    reverting: events.RevertBegun | None = None
    conclusion: events.Concluded | None = None
    automatic_resumes: int = 0
    # Each time it was begun or resumed, less each time it was stopped in good order.
    tries: int = 1
    stopped_by_hand: bool = False
    failed_before: bool = False

    def reach(self, checkpoint: events.Checkpoint | None) -> None:
        if checkpoint:
            self.checkpoint = checkpoint
            self.pinned |= checkpoint.commit is not None

    def pushes(self, status: EffectStatus, role: Role = "push") -> list[str]:
        """The commits whose push has this status."""
        found = (name.split() for name, each in self.effects.items() if each == status)
        return [words[1] for words in found if words[0] == role]

    def tried(self, role: Role) -> bool:
        return any(name.split()[0] == role for name in self.effects)

    @property
    def asked_by_a_person(self) -> bool:
        return any(repair.failure is None for repair in self.repairs)

    @property
    def unsettled(self) -> bool:
        return any(self.pushes("unknown", role) for role in ROLES)

    @property
    def may_be_proposed(self) -> bool:
        return self.effects.get("pull_request") in ("done", "unknown") and not self.pushes("done")

    @property
    def sent(self) -> bool:
        """Whether the commit has reached the remote, so that the drafting is over for good."""
        return bool(self.pushes("done") or self.pushes("done", "branch"))

    def apply(self, event: events.Event) -> None:
        match event:
            case events.CallStarted():
                self.reached.add(event.name)
            case events.StepSettled():
                self._settle(event)
            case events.RepairBegun():
                self.repairs.append(event)
                self.review = self.rejection = None
                self.settled = {n: s for n, s in self.settled.items() if n not in event.steps}
            case events.DraftFinished():
                self.reach(event.checkpoint)
            case events.EffectChanged():
                self.effects[event.effect_id] = event.effect.status
            case events.ReviewRequested():
                self.review = event
                self.reach(event.checkpoint)
            case events.Reviewed() if event.approved:
                self.approved.add(event.patch)
            case events.Reviewed():
                self.rejection = event
                self.sent_back.add(event.patch)
            case events.Proposed():
                self.request = event
            case events.RevertBegun():
                self.reverting = event
            case events.Concluded():
                self.conclusion = event
            case events.RunFinished() if event.outcome == "interrupted":
                self.stopped_by_hand |= event.signal == signal.SIGINT
                self.tries -= 1
            case events.RunFinished():
                self._ended(event)
            case events.RunResumed() if event.automatic:
                self.automatic_resumes += 1
                self.tries += 1
            case events.RunResumed():
                self.automatic_resumes, self.tries, self.stopped_by_hand = 0, 1, False

    def _settle(self, event: events.StepSettled) -> None:
        # A gate that was skipped may only have been out of reach, so it is asked again.
        over = ("pass", "warn") if event.verdicts else ("pass", "warn", "skipped")
        if event.result in over:
            self.settled[event.name] = event
            self.moved.update(event.moved)
            self.wrote[event.name] = event.wrote or self.wrote.get(event.name, [])
            self.reach(event.checkpoint)
        else:
            self.settled.pop(event.name, None)

    def _ended(self, event: events.RunFinished) -> None:
        """Only deaths count against resuming; an outage that fails it again and again does not."""
        self.conclusion, self.automatic_resumes, self.tries = None, 0, 0
        self.failed_before |= bool(self.pushes("done"))
        observing = ("deploy", "probes")
        self.settled = {name: s for name, s in self.settled.items() if s.phase not in observing}
        if not (self.pushes("done", "revert") or self.pushes("unknown", "revert")):
            self.reverting = None  # The probes judge afresh.


def read_progress(history: Iterable[events.Event]) -> Progress:
    progress = Progress()
    for event in history:
        progress.apply(event)
    return progress
