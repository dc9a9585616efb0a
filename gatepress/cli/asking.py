"""What the commands that read many traces share."""

import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from gatepress import clock
from gatepress.cli import output
from gatepress.errors import BadValue, UsageError, suggest
from gatepress.history.index import Index
from gatepress.text.dates import parse_date
from gatepress.text.durations import parse_duration
from gatepress.trace.store import Store

if TYPE_CHECKING:
    from gatepress.workflow.model import Workflow

T = TypeVar("T")
_WORTH_SHOWING = 1000


class Progress:
    """A rebuild of many traces says how far it is: in place on a terminal, else now and then."""

    def __init__(self) -> None:
        self._next = 0.0

    def __call__(self, done: int, total: int) -> None:
        if total < _WORTH_SHOWING or (time.monotonic() < self._next and done < total):
            return
        on_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._next = time.monotonic() + (0.1 if on_terminal else 2)
        line = f"Indexing traces: {done:,} of {total:,}"
        output.emit(f"\x1b[A{line}" if on_terminal and done else line, to_stderr=True)


def ask(file: Path, question: Callable[[sqlite3.Connection], T]) -> T:
    index = Index(output.joined_project(file), Progress())
    answer = index.ask(question)
    for damage in index.damage:
        output.say(damage, to_stderr=True)
    return answer


def moment(flag: str, text: str | None, *, day_ends: bool = False) -> datetime | None:
    """A time in this machine's zone, or how long ago. With `day_ends`, a bare date is its end."""
    if text is None:
        return None
    with suppress(BadValue):
        return clock.now() - timedelta(seconds=parse_duration(text))
    try:
        found = parse_date(text, UTC)
        if found != parse_date(text, timezone.max):  # It has no offset of its own.
            found = found.replace(tzinfo=None).astimezone()
    except (BadValue, ValueError, OverflowError) as error:
        cause = error.message if isinstance(error, BadValue) else f'"{text}" is out of range.'
        raise UsageError(
            f"{flag}: {cause}", "Give a time such as 2027-03-01T04:00, or an age such as 7d."
        ) from None
    return found + timedelta(days=1, microseconds=-1) if day_ends and ":" not in text else found


def workflows_if_readable(file: Path) -> "dict[str, Workflow] | None":
    """Traces and memory can be read without the workflow file, or with a broken one."""
    from gatepress.workflow import loader

    with suppress(UsageError):
        return loader.load(file).workflows
    return None


def no_runs(file: Path, key: str | None) -> str:
    traces = Store(output.project_folder(file))
    known = traces.workflow_keys()
    others = f" {suggest(key, known)}" if key and known and key not in known else ""
    return f"No runs{f' of {key}' if key else ''} in {traces.root}.{others}"


def warn_of_unknown(file: Path, key: str | None) -> None:
    """Beside empty JSON. It is no error, since a workflow has no traces until its first run."""
    if key and key not in Store(output.project_folder(file)).workflow_keys():
        output.say(no_runs(file, key), to_stderr=True)
