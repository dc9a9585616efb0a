"""One tool: what it takes, what it gives, and the function between them."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

from gatepress.errors import BadArgument, UsageError, suggest
from gatepress.process.stop import Stop
from gatepress.service.queries import Queries
from gatepress.service.requests import about
from gatepress.text.wording import shortened

Key = Annotated[str, about("A workflow's key.")]
AnyKey = Annotated[str | None, about("A workflow's key. By default, all of them.")]
RunId = Annotated[str, about("A run's id, a unique prefix of one, or `last`.")]
Wait = Annotated[
    int, about("Wait up to this many seconds for the run to end or to need a review.", ge=0, le=600)
]


class Permissions(Struct, frozen=True):
    """All that the server was started with. No argument of a call changes any of it."""

    file: Path
    actions: tuple[str, ...]
    variables: tuple[str, ...]


class Call(Struct):
    """`stop` is requested when nobody waits for the answer any more."""

    allowed: Permissions
    queries: Queries
    requester: str
    stop: Stop


class Tool(Struct):
    """`is_local` if it reaches nothing but the project's records."""

    name: str
    description: str
    takes: type[Struct]
    gives: type[Struct]
    answer: Callable[[Call, Any], Struct]
    effect: Literal["reads", "adds", "changes"] = "changes"
    is_local: bool = False

    def arguments(self, given: dict[str, Any]) -> Struct:
        known = self.takes.__struct_encode_fields__
        for name in (name for name in given if name not in known):
            cause = f"{self.name} has no such argument here."
            raise BadArgument(shortened(name), cause, suggest(shortened(name), known))
        try:
            return msgspec.convert(given, self.takes)
        except msgspec.ValidationError as error:
            message = f"The arguments are wrong: {shortened(str(error), 400)}."
            raise UsageError(message, f"See the input schema of {self.name}.") from None


def schema_of(shape: type[Struct]) -> dict[str, Any]:
    """The protocol wants an object at the root, where msgspec puts a reference."""
    whole = msgspec.json.schema(shape)
    parts = whole["$defs"]
    root: dict[str, Any] = parts.pop(whole["$ref"].rpartition("/")[2])
    del root["title"]
    return root | ({"$defs": parts} if parts else {})
