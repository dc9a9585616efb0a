"""One turn of `chat`, which is a run of its own: what it is given, and who listens."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from gatepress.memory.messages import Message
from gatepress.trace.model import Category


class Hit(Struct):
    ref_id: str
    text: str
    role: str
    score: float
    created_at: str


class Recalled(Struct):
    """What a turn adds to `artifacts/memory_context.json`.

    `history_count` messages are sent whole, and the hits are from `searched` others.
    """

    profile: dict[Category, list[str]]
    hits: list[Hit]
    hit_count: int
    searched: int
    history_count: int


class Audience(Protocol):
    def recalled(self, recalled: Recalled) -> None: ...

    def answering(self, text: str) -> None:
        """The next piece of the answer. It may come from another thread."""

    def note(self, message: str) -> None: ...


class Brief(Struct):
    """`text` tells of the workflow and its nights. `latest` names the last run, and its ending."""

    text: str
    latest: str | None


class Turn(Struct):
    """It is in no journal, since `text` is as it was typed until the first stage has masked it.

    `brief` is given the masked text, which may name a run.
    """

    text: str
    earlier: list[Message]
    brief: Callable[[str], Brief]
    audience: Audience
    is_alone: bool
    instructions: str = ""
    latest: str | None = None
