"""The parts of a run that a reader asks for: a step's attempts, and the files of its draft."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from gatepress.errors import UsageError, suggest
from gatepress.trace import store
from gatepress.trace.model import Artifact, Attempt, Trace

_MODES = {b"120000": "a symbolic link", b"160000": "a submodule", b"100755": "executable"}


def attempts_of(trace: Trace, step: str | None) -> list[Attempt]:
    found = [each for each in trace.steps if step in (None, each.name, each.call_id)]
    if step and not found:
        names = {each.name for each in trace.steps}
        raise UsageError(f'Run {trace.run_id} has no step "{step}".', suggest(step, names))
    return found


class File(Struct):
    """One that is `unsaved` is in the draft, and not in the patch that was kept of it."""

    path: str
    action: Literal["added", "changed", "deleted", "moved", "unsaved"]
    hunks: bytes = b""
    notes: list[str] = []

    @property
    def added(self) -> int:
        return self.hunks.count(b"\n+")

    @property
    def removed(self) -> int:
        return self.hunks.count(b"\n-")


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
