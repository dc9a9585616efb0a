"""A run's logs as they grow."""

import codecs
import time
from collections.abc import Iterator
from pathlib import Path

from gatepress.trace import backend, journal, store
from gatepress.trace.model import Attempt

_PAUSE = 0.1


def growing(folder: Path, step: str | None, *, follow: bool) -> Iterator[tuple[Attempt, str]]:
    """Each attempt's output in pieces, until the run ends if it is followed."""
    read: dict[Path, int] = {}
    decoders: dict[Path, codecs.IncrementalDecoder] = {}
    attempts: list[Attempt] = []
    size = None
    while True:
        alive = follow and journal.has_writer(folder)
        if follow:
            backend.current.fetch(folder)
        if size != (size := (folder / journal.FILE_NAME).stat().st_size if follow else 0):
            attempts = [a for a in store.load(folder).steps if step in (None, a.name, a.call_id)]
        for attempt in attempts:
            for log in store.logs_of(folder, attempt.call_id):
                with log.open("rb") as stream:
                    stream.seek(read.get(log, 0))
                    data, read[log] = stream.read(), stream.tell()
                decoder = decoders.setdefault(log, codecs.getincrementaldecoder("utf-8")("replace"))
                if text := decoder.decode(data, not alive):
                    yield attempt, text
        if not alive:
            return
        time.sleep(_PAUSE)
