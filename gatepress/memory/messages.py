"""What was said in chats: `memory/.messages/KEY.jsonl`, with a line for each message.

The folder ignores itself, since the rules beside it are committed and a site may be public.
"""

import fcntl
import os
import unicodedata
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from gatepress import clock, files
from gatepress.errors import Fault

Role = Literal["user", "assistant"]


class Message(Struct):
    """`run_id` is that of its turn."""

    id: str
    workflow: str
    role: Role
    text: str
    created_at: str
    run_id: str


_decoder = msgspec.json.Decoder(Message)


def parse(line: bytes) -> Message | None:
    """None if a crash tore it, or an editor spoiled it."""
    with suppress(msgspec.MsgspecError, ValueError, RecursionError):
        return _decoder.decode(line.removeprefix(b"\xef\xbb\xbf"))
    return None


def comparable(text: str) -> str:
    """The same however it was cased, spaced or composed."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


class Messages:
    def __init__(self, project: Path) -> None:
        self.folder = project / "memory" / ".messages"

    def files(self, key: str | None = None) -> list[Path]:
        names = [name for name in files.names_in(self.folder) if name.endswith(".jsonl")]
        return [self.folder / name for name in sorted(names) if key in (None, name[:-6])]

    def read(self, key: str | None = None) -> Iterator[Message]:
        """Each workflow's, oldest first."""
        return filter(None, map(parse, self._lines(key)))

    def last(self, key: str, count: int) -> list[Message]:
        return list(deque(self.read(key), count))

    def count(self, key: str | None = None) -> tuple[int, int]:
        """The messages, and the lines that cannot be read."""
        readable = [bool(parse(line)) for line in self._lines(key) if line.strip()]
        return sum(readable), len(readable) - sum(readable)

    def append(self, key: str, role: Role, text: str, run_id: str) -> Message:
        message = Message(f"{run_id}.{role}", key, role, text, clock.stamp(), run_id)
        with self._writing(), (self.folder / f"{key}.jsonl").open("a+b") as stream:
            size = stream.tell()
            is_torn = size and os.pread(stream.fileno(), 1, size - 1) != b"\n"
            stream.write(b"\n" * bool(is_torn) + msgspec.json.encode(message) + b"\n")
            stream.flush()
            os.fsync(stream.fileno())
        return message

    def forget(self, text: str) -> list[Message]:
        """Removes those that hold the text, and any unreadable line that does."""
        wanted, gone = comparable(text), []
        for file in self.files():
            with self._writing():
                kept, lines = [], file.read_bytes().splitlines(keepends=True)
                for line in lines:
                    message = parse(line)
                    said = message.text if message else line.decode(errors="replace")
                    if wanted not in comparable(said):
                        kept.append(line)
                    elif message:
                        gone.append(message)
                if kept != lines:
                    files.replace_durably(file, b"".join(kept))
        return gone

    def _lines(self, key: str | None) -> Iterator[bytes]:
        try:
            for file in self.files(key):
                with file.open("rb") as stream:
                    yield from stream
        except OSError as error:
            cause = f"The messages cannot be read: {files.describe(error)}."
            raise Fault(cause, "Make it readable.") from None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            files.make_ignored_folder(self.folder)
            with (self.folder / ".gitignore").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise Fault(
                f"The messages cannot be saved: {files.describe(error)}.",
                "Free some disk space, or make memory/ a writable folder.",
            ) from None
