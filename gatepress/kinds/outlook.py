"""What a kind is given to say what it would do at a coming slot, and what it answers."""

from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct

from gatepress.git.command import Git
from gatepress.trace.model import Trace


class Outlook(Struct):
    """The site as it stands, which must not be changed. `git` is None without a repository.

    `under_way` are the files that unfinished runs and earlier slots will have changed. `memory`
    is the kind's own, and lasts from one slot to the next.
    """

    root: Path
    files: list[str]
    git: Git | None
    tip: str
    traces: Callable[[], Iterable[Trace]]
    under_way: set[str]
    time: datetime
    memory: dict[Any, Any] = {}


class ComingPost(Struct):
    """`draft` is where it waits, if it is written already."""

    path: str
    title: str | None = None
    draft: str | None = None


class Stuck(Struct):
    """A draft that will not go out as it is. One that `needs_person` does so unasked."""

    path: str
    title: str | None
    cause: str
    reason: str
    needs_person: bool


class Foreseen(Struct):
    """`take` is called if the slot goes ahead. `problem` is why the step would fail.

    `exhausted` ends "From then on, ...", once nothing is left for any later slot.
    """

    posts: list[ComingPost] = []
    take: Callable[[], None] = lambda: None
    ends_run: bool = False
    note: str | None = None
    problem: str | None = None
    exhausted: str | None = None
    stuck: list[Stuck] = []
    is_unknown: bool = False
