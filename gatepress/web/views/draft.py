"""Every file that a draft changes, with its diff."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from gatepress.trace import store
from gatepress.trace.model import Artifact

Lines = list[tuple[str, str]]

# A file that does not fit is listed all the same, and has a page of its own.
_LINES_ON_A_PAGE, _LINES_OF_A_FILE = 4000, 1000
_MODES = {b"120000": "a symbolic link", b"160000": "a submodule", b"100755": "executable"}
_KINDS = {"+": "added", "-": "removed", "@": "hunk", "\\": "hunk"}


class File(Struct):
    """One that is `unsaved` is in the draft, and not in the patch that was kept of it."""

    path: str
    action: Literal["added", "changed", "deleted", "moved", "unsaved"]
    hunks: bytes = b""
    notes: list[str] = []
    shown: int = 0

    @property
    def added(self) -> int:
        return self.hunks.count(b"\n+")

    @property
    def removed(self) -> int:
        return self.hunks.count(b"\n-")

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
    """`paths` are those of the run's scope. Those that `moved` have left a queue, and come last."""
    content, found = b"", dict[str, File]()
    if patch and (saved := store.artifact_file(folder, patch.path_or_url)):
        with suppress(OSError):
            content = saved.read_bytes()
    for section in (b"\n" + content.removesuffix(b"\n")).split(b"\ndiff --git ")[1:]:
        file = _parsed(section + b"\n")
        if earlier := found.get(file.path):  # git removes a file that becomes a link, and adds it.
            file = File(file.path, "changed", earlier.hunks + file.hunks, file.notes)
        found[file.path] = file
    files = [*found.values(), *(File(path, "unsaved") for path in paths if path not in found)]
    for file in (each for each in files if each.action == "deleted" and each.path in moved):
        file.action = "moved"
    files.sort(key=lambda each: each.action == "moved")
    room = _LINES_ON_A_PAGE
    for file in files:
        file.shown = min(file.length, _LINES_OF_A_FILE, room)
        room -= file.shown
    return files


def _parsed(section: bytes) -> File:
    head, binary, _ = section.partition(b"\nGIT binary patch\n")
    head, mark, rest = head.partition(b"\n@@ ")
    file = File(_path_in(head.partition(b"\n")[0].decode(errors="replace")), "changed")
    file.hunks = mark[1:] + rest
    if b"\nnew file mode" in head:
        file.action = "added"
    elif b"\ndeleted file mode" in head:
        file.action = "deleted"
    file.notes = ["binary"] * bool(binary)
    if mode := re.search(rb"\nnew (file )?mode (\d+)", head):
        file.notes += filter(None, [_MODES.get(mode[2], "" if mode[1] else "no longer executable")])
    return file


def _path_in(both: str) -> str:
    """Both halves name the same file. git quotes an unusual name, with its bytes in octal."""
    name = both[len(both) // 2 + 1 :]
    if name.startswith('"'):
        with suppress(UnicodeError):
            name = name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode()
    return name.removeprefix("b/")
