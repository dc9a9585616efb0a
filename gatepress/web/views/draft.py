"""Every file that a draft changes, with its diff."""

from collections.abc import Collection
from pathlib import Path

from msgspec.structs import astuple

from gatepress.service import evidence
from gatepress.trace.model import Artifact

Lines = list[tuple[str, str]]

# A file that does not fit is listed all the same, and has a page of its own.
_LINES_ON_A_PAGE, _LINES_OF_A_FILE = 4000, 1000
_KINDS = {"+": "added", "-": "removed", "@": "hunk", "\\": "hunk"}


class File(evidence.File):
    shown: int = 0

    @property
    def length(self) -> int:
        return self.hunks.count(b"\n")

    def lines(self, most: int | None = None) -> Lines:
        lines = self.hunks.split(b"\n", -1 if most is None else most)[:-1]
        return diff_lines([line.decode(errors="replace") for line in lines])


def diff_lines(lines: list[str]) -> Lines:
    """Each with what it is. An escape sequence is made visible, since a page would drop it."""
    return [
        (_KINDS.get(line[:1], "same"), line.removesuffix("\r").replace("\x1b", "\u241b"))
        for line in lines
    ]


def files_of(
    folder: Path, patch: Artifact | None, paths: list[str], moved: Collection[str]
) -> list[File]:
    files = [File(*astuple(each)) for each in evidence.files_of(folder, patch, paths, moved)]
    room = _LINES_ON_A_PAGE
    for file in files:
        file.shown = min(file.length, _LINES_OF_A_FILE, room)
        room -= file.shown
    return files
