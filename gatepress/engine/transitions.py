"""What a stage gives back to the pipeline: where the run goes next."""

from msgspec import Struct

from gatepress.trace.events import Event
from gatepress.trace.model import Failure, Outcome


class Next(Struct, frozen=True):
    """Go on with the next stage."""


class Back(Struct, frozen=True):
    """Go back to this stage's `back_to`. The `event` says why, and makes `RunState` forget the
    work that is to be done again."""

    event: Event | None = None


class Wait(Struct, frozen=True):
    """Stop until a person reviews or merges. The run is then resumed from its first stage."""

    summary: str


class End(Struct, frozen=True):
    """`why_skipped` is the reason given to the steps that were never reached."""

    outcome: Outcome
    summary: str
    why_skipped: str = ""
    failure: Failure | None = None
    should_revert: bool = False
    aborted: bool = False


Transition = Next | Back | Wait | End
