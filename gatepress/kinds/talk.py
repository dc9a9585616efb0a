"""What a drafter is in `chat`: the same model or agent, with no task."""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

from msgspec import Struct

from gatepress.kinds.base import Verdict
from gatepress.kinds.context import StepContext
from gatepress.trace.messages import Role


class Said(Struct):
    role: Role
    content: str


class Question(Struct):
    """`said` alternates, and begins and ends with the user. With `on_text`, it is streamed.

    One that `is_exact` wants data, and no tools.
    """

    instructions: str
    said: Sequence[Said]
    on_text: Callable[[str], None] | None = None
    is_exact: bool = False


@runtime_checkable
class Talker(Protocol):
    def talk(self, step: StepContext, question: Question) -> Verdict:
        """The answer is the output `text`."""
