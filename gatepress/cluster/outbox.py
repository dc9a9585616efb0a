"""What a run has written that the database may not have yet."""

from collections.abc import Iterable
from pathlib import Path

from gatepress import files
from gatepress.trace import journal, messages

Piece = tuple[str, int, bytes]


class Outbox:
    """`is_stored`: the database has all that the folder held before the newest line."""

    def __init__(self, run_id: str, folder: Path, *, is_stored: bool) -> None:
        self.run_id, self.folder = run_id, folder
        self.unfinished, self.awaits_merge = True, False
        self._sizes: dict[str, int] = {}
        self._due: set[str] = set()
        self._offset = self.lines_sent = 0
        if is_stored:
            *earlier, _, _ = (folder / journal.FILE_NAME).read_bytes().split(b"\n")
            self.sent(earlier, [])
            self._sizes = {name: (folder / name).stat().st_size for name in self._artifacts()}
        else:
            self.add([*self._artifacts(), messages.FILE_NAME])

    def add(self, names: Iterable[str]) -> None:
        self._due.update(name for name in names if (self.folder / name).is_file())

    def add_growing_logs(self) -> bool:
        logs = (name for name in self._artifacts() if name.endswith(".log"))
        self.add(n for n in logs if (self.folder / n).stat().st_size != self._sizes.get(n, 0))
        return bool(self._due)

    def lines(self) -> list[bytes]:
        with (self.folder / journal.FILE_NAME).open("rb") as stream:
            stream.seek(self._offset)
            return stream.read().split(b"\n")[:-1]

    def pieces(self) -> list[Piece]:
        """A log only grows, so its new end is enough. Any other file is sent whole."""
        found = []
        for name in sorted(self._due):
            start = self._sizes.get(name, 0) if name.endswith(".log") else 0
            with (self.folder / name).open("rb") as stream:
                stream.seek(start)
                if (content := stream.read()) or not start:
                    found.append((name, start, content))
        return found

    def sent(self, lines: list[bytes], pieces: list[Piece]) -> None:
        self.lines_sent += len(lines)
        self._offset += sum(len(line) + 1 for line in lines)
        self._sizes |= {name: start + len(content) for name, start, content in pieces}
        self._due.clear()

    def _artifacts(self) -> list[str]:
        names = files.names_in(self.folder / "artifacts")
        return [f"artifacts/{name}" for name in names if not name.startswith(".")]
