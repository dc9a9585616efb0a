"""A command's progress, which the terminal, the daemon's log and the server each show their way."""

from collections.abc import Callable

from msgspec import Struct

from gatepress.trace.events import Event
from gatepress.trace.model import Trace


class Notice(Struct):
    """Something to say that is in no journal."""

    message: str


class Busy(Notice):
    """The command waits for another run of its workflow."""


class Queued(Notice):
    """The command waits in a cluster's queue, for a worker or for the branch."""


class Ended(Struct):
    """A run has ended or begun to wait, or was found to have nothing left to do."""

    trace: Trace


Progress = Event | Notice | Ended
Listener = Callable[[Progress], None]
