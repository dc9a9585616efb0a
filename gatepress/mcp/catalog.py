"""The tools that one server offers. The same table lists them and calls them."""

from collections.abc import Iterable
from datetime import UTC
from pathlib import Path
from typing import Any

from msgspec import Struct

from gatepress.errors import BadArgument, GatepressError, UsageError, suggest
from gatepress.mcp import acting, reading, sizes
from gatepress.mcp.tool import Call, Permissions, Tool, schema_of
from gatepress.process.stop import Stop
from gatepress.service.commands import user_here
from gatepress.service.queries import Queries
from gatepress.text.wording import printable, quoted, shortened


class Answer(Struct):
    """A `document`, an `error`, or both."""

    document: dict[str, Any] | None = None
    error: str | None = None


class Catalog:
    def __init__(self, file: Path, actions: Iterable[str], variables: Iterable[str]) -> None:
        allowed = Permissions(file, tuple(actions), tuple(dict.fromkeys(variables)))
        _check(allowed)
        self._allowed, self._requester = allowed, f"{user_here()} through MCP"
        self._tools = {each.name: each for each in [*reading.TOOLS, *acting.tools(allowed)]}

    def listing(self) -> list[dict[str, Any]]:
        """As the protocol has it."""
        return [_described(each) for each in self._tools.values()]

    def call(self, name: str, given: dict[str, Any], stop: Stop) -> Answer:
        try:
            asked = (tool := self._find(name)).arguments(given)
            # Anew each time, so that a call sees the workflow file as a command would.
            call = Call(self._allowed, Queries(self._allowed.file, UTC), self._requester, stop)
            document = sizes.bounded(found := tool.answer(call, asked))
        except BadArgument as error:
            return Answer(error=_short(f"{error.name}: {error.cause} {error.remedy}"))
        except GatepressError as error:
            return Answer(error=_short(str(error)))
        failure = _short(found.summary) if isinstance(found, acting.Failed) else None
        return Answer(document, failure)

    def _find(self, name: str) -> Tool:
        if name in self._tools:
            return self._tools[name]
        if name in acting.NAMES:
            remedy = f"Its owner can start it with --allow {name}."
            raise UsageError(f"This server is not allowed to {name}.", remedy)
        raise UsageError(f"There is no tool {quoted(name)}.", suggest(shortened(name), self._tools))


def _check(allowed: Permissions) -> None:
    for name in allowed.actions:
        if name not in (*acting.NAMES, *(each.name for each in reading.TOOLS)):
            cause = f"there is no action {quoted(name)}."
            raise BadArgument("allow", cause, suggest(name, acting.NAMES))
    for name in allowed.variables:
        if not name.isprintable() or not name or {*name} & {*'="\\'}:
            cause = f"{quoted(name)} is not a variable's name."
            raise BadArgument("allow-var", cause, "Give the name alone: the client sets its value.")
    if allowed.variables and not {"run", "dry_run"} & {*allowed.actions}:
        remedy = "Add --allow dry_run or --allow run."
        raise BadArgument("allow-var", "no tool that is allowed takes variables.", remedy)


def _described(tool: Tool) -> dict[str, Any]:
    gives = schema_of(tool.gives)
    gives["properties"]["left_out"] = sizes.LEFT_OUT
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": schema_of(tool.takes),
        "outputSchema": gives,
        "annotations": {
            "readOnlyHint": tool.effect == "reads",
            "destructiveHint": tool.effect == "changes",
            "idempotentHint": tool.effect == "reads",
            "openWorldHint": not tool.is_local,
        },
    }


def _short(error: str) -> str:
    """Its end is kept, since that says what to do."""
    text = printable(error)
    return text if len(text) <= 4000 else f"{text[:3000]} … {text[-1000:]}"
