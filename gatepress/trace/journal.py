"""`events.jsonl`: append-only, hash-chained, with one writer at a time."""

import fcntl
import hashlib
import os
import typing
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

import msgspec

from gatepress import clock
from gatepress.errors import RecordError
from gatepress.process.locks import try_lock
from gatepress.process.polling import wait_until
from gatepress.text.wording import quoted
from gatepress.trace import backend
from gatepress.trace.events import Event, RunStarted
from gatepress.trace.model import FORMAT

FILE_NAME = "events.jsonl"
_decoder = msgspec.json.Decoder[Event](Event)


class Contents(msgspec.Struct):
    events: list[Event]
    last_hash: str | None
    size: int


class DamagedJournal(RecordError):
    def __init__(self, path: Path, line: int, cause: str) -> None:
        super().__init__(
            f"{path}:{line}: the journal is damaged: {cause}.",
            "Restore the run's folder from a backup, or move it out of traces/.",
        )


class _Versioned(msgspec.Struct):
    format: int


def refuse_newer(path: Path, document: bytes) -> None:
    """Before anything else is read, since a newer format may have changed any of it."""
    with suppress(msgspec.MsgspecError, ValueError, RecursionError):
        if (found := msgspec.json.decode(document, type=_Versioned).format) > FORMAT:
            message = f"{path} has the newer format {found}; this Gatepress reads format {FORMAT}."
            raise RecordError(message, "Upgrade Gatepress.")


class _AnyLine(msgspec.Struct):
    type: str
    seq: int
    prev: str | None


def _refuse_unknown_type(path: Path, number: int, prev: str | None, lines: Iterable[bytes]) -> None:
    """If the chain of hashes holds from this line on, it is as it was written, and not damaged."""
    types = []
    with suppress(msgspec.MsgspecError, ValueError, RecursionError):
        for seq, line in enumerate((each for each in lines if each.endswith(b"\n")), number):
            found = msgspec.json.decode(line, type=_AnyLine)
            if (found.seq, found.prev) != (seq, prev):
                return
            types.append(found.type)
            prev = hashlib.sha256(line[:-1]).hexdigest()
        if types[0] not in {each.__struct_config__.tag for each in typing.get_args(Event)}:
            raise RecordError(
                f"{path}:{number}: a newer version of Gatepress wrote this journal: this one does "
                f"not know the event {quoted(types[0])}.",
                "Upgrade Gatepress.",
            )


def read(folder: Path) -> Contents:
    """Every whole line, checked against the chain. Only a torn last line is dropped."""
    path = folder / FILE_NAME
    contents = Contents([], None, 0)
    with path.open("rb") as stream:
        for number, line in enumerate(stream, 1):
            if not line.endswith(b"\n"):
                break
            if number == 1:
                refuse_newer(path, line)
            try:
                event = _decoder.decode(line)
            except (msgspec.MsgspecError, ValueError, RecursionError) as error:
                _refuse_unknown_type(path, number, contents.last_hash, chain([line], stream))
                raise DamagedJournal(path, number, f"the line cannot be read ({error})") from None
            if event.seq != number or event.prev != contents.last_hash:
                raise DamagedJournal(path, number, "it does not follow from the line before")
            if isinstance(event, RunStarted) != (number == 1):
                raise DamagedJournal(path, number, "the run must start on line 1, and only there")
            contents.events.append(event)
            contents.last_hash = hashlib.sha256(line[:-1]).hexdigest()
            contents.size += len(line)
    return contents


def checked_lines(folder: Path) -> list[bytes]:
    """The lines as they were written."""
    try:
        size = read(folder).size
        return (folder / FILE_NAME).read_bytes()[:size].split(b"\n")[:-1]
    except OSError as error:
        message = f"The journal of run {folder.name} cannot be read: {error.strerror}."
        raise RecordError(message, "Restore the run's folder from a backup.") from None


def first_event(folder: Path) -> RunStarted | None:
    try:
        with (folder / FILE_NAME).open("rb") as stream:
            return msgspec.json.decode(stream.readline(), type=RunStarted)
    except (OSError, msgspec.MsgspecError, ValueError, RecursionError):
        return None


def is_at_work(folder: Path) -> bool:
    """As `has_writer`, for a caller who leaves a journal that cannot be read to its reader."""
    with suppress(OSError):
        return has_writer(folder)
    return False


def has_writer(folder: Path) -> bool:
    with (folder / FILE_NAME).open("rb") as stream:
        is_written_here = not try_lock(stream.fileno(), fcntl.LOCK_SH)
    return is_written_here or backend.current.is_at_work(folder)


class Journal:
    """Holds the file's lock while it is open, which is how readers know that a run is alive."""

    def __init__(self, folder: Path) -> None:
        self._descriptor = os.open(
            folder / FILE_NAME, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666
        )
        try:
            self._lock(folder)
            earlier = read(folder)
            os.ftruncate(self._descriptor, earlier.size)
        except BaseException:
            self.close()
            raise
        self.earlier = earlier.events
        self.seq, self.last_hash, self._size = len(earlier.events), earlier.last_hash, earlier.size

    def append(self, event: Event) -> None:
        event.seq, event.time, event.prev = self.seq + 1, clock.stamp(), self.last_hash
        line = msgspec.json.encode(event)
        unwritten = memoryview(line + b"\n")
        try:
            while unwritten:
                unwritten = unwritten[os.write(self._descriptor, unwritten) :]
        except OSError:
            # Half a line in the middle of the file would break the chain for good.
            with suppress(OSError):
                os.ftruncate(self._descriptor, self._size)
            raise
        self.seq, self.last_hash = event.seq, hashlib.sha256(line).hexdigest()
        self._size += len(line) + 1

    def sync(self) -> None:
        os.fsync(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)

    def _lock(self, folder: Path) -> None:
        # A reader holds the lock for an instant to see whether there is a writer.
        if not wait_until(lambda: try_lock(self._descriptor), every=0.01, timeout=1):
            raise RecordError(f"Run {folder.name} is still running.", "Wait for it to end.")
