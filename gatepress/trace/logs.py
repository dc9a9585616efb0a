"""A step's output on disk: masked, and of bounded size however much is printed."""

from collections import deque
from pathlib import Path

from gatepress.files import MIB
from gatepress.text.wording import counted, printable
from gatepress.trace.masking import Masker, StreamMasker
from gatepress.trace.store import writing

KEPT_AT_EACH_END = 5 * MIB
_TAIL_BYTES = 4000
_TAIL_LINES = 30


class Log:
    def __init__(self, path: Path, masker: Masker) -> None:
        self.path = path
        self.name = f"{path.parent.name}/{path.name}"
        self._masker = StreamMasker(masker)
        with writing(path):
            self._file = path.open("ab", buffering=0)
        self._room = KEPT_AT_EACH_END
        self._end: deque[bytes] = deque()
        self._end_size = self._dropped = 0
        self._tail = b""

    def write(self, chunk: bytes) -> None:
        self._keep(self._masker.feed(chunk))

    def flush(self) -> None:
        """Call when a command has ended, so that no more of a secret can follow."""
        self._keep(self._masker.feed(b"", last=True))

    def tail(self) -> str:
        text = printable(self._tail.decode(errors="replace")).rstrip()
        return "\n".join(text.split("\n")[-_TAIL_LINES:])

    def close(self) -> None:
        with self._file:
            self.flush()
            end = b"".join(self._end)
            if dropped := self._dropped + max(len(end) - KEPT_AT_EACH_END, 0):
                size = counted(dropped, "byte")
                note = f"\n[{size} left out: a log keeps its first and last 5 MiB]\n"
                self._write(note.encode())
            self._write(end[-KEPT_AT_EACH_END:])

    def _keep(self, data: bytes) -> None:
        self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        start, rest = data[: self._room], data[self._room :]
        self._write(start)
        self._room -= len(start)
        if rest:
            self._end.append(rest)
            self._end_size += len(rest)
            while self._end_size - len(self._end[0]) >= KEPT_AT_EACH_END:
                oldest = len(self._end.popleft())
                self._end_size -= oldest
                self._dropped += oldest

    def _write(self, data: bytes) -> None:
        with writing(self.path):
            while data:
                data = data[self._file.write(data) :]
