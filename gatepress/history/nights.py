"""A trace together with its folder, which has what the trace cut short."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from gatepress.errors import RecordError
from gatepress.trace import backend, events, journal
from gatepress.trace.model import Trace


class Night(Trace, kw_only=True):
    folder: Path
    project: Path | None = None


def night_of(trace: Trace, folder: Path, project: Path | None = None) -> Night:
    fields: dict[str, Any] = asdict(trace) | {"folder": folder, "project": project}
    return Night(**fields)


def artifact_of(trace: Trace, name: object, most: int) -> str | None:
    """Its last `most` bytes, from the start of a line. None if it is gone."""
    if not (isinstance(trace, Night) and os.path.dirname(str(name)) == "artifacts"):
        return None
    file = trace.folder / str(name)
    with suppress(OSError, ValueError):
        if not file.exists():
            backend.current.fetch(trace.folder)
        with file.open("rb") as stream:
            if stream.seek(max(file.stat().st_size - most, 0)):
                stream.readline()
            return stream.read(most).decode(errors="replace")
    return None


def events_of(trace: Trace) -> list[events.Event]:
    if isinstance(trace, Night):
        with suppress(OSError, RecordError):
            return journal.read(trace.folder).events
    return []
