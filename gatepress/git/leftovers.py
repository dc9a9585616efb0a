"""What setup and the checks left in the worktree, which is no part of the draft."""

import hashlib
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gatepress import files

Fingerprint = tuple[int, ...] | None

_MOST_HASHED = 500
_MOST_SAVED = 64 * files.MIB


def fingerprint(file: Path) -> Fingerprint:
    try:
        found = os.lstat(file)
    except OSError:
        return None
    return (found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)


def fingerprints(root: Path, paths: Iterable[str]) -> dict[str, Fingerprint]:
    return {path: fingerprint(root / path) for path in paths}


class Leftovers:
    """They are known by their size and times, so that a large `vendor/` is never hashed. A few
    small ones are also known by content, since a formatter may rewrite them unchanged."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[str, Fingerprint] = {}
        self._digests: dict[str, bytes | None] = {}
        self._tracked: list[str] = []
        self._saved: dict[str, tuple[Fingerprint, bytes]] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._known

    def replace(self, paths: list[str], tracked: list[str]) -> None:
        self._known, self._tracked = fingerprints(self._root, paths), tracked
        self._digests = {path: self._digest(path) for path in paths[:_MOST_HASHED]}

    def add(self, paths: list[str]) -> None:
        self._known |= fingerprints(self._root, paths)

    def discard(self, paths: list[str]) -> None:
        for path in paths:
            self._known.pop(path, None)

    def is_untouched(self, path: str) -> bool:
        return path in self._known and self._known[path] == fingerprint(self._root / path)

    def is_as_left(self, path: str) -> bool:
        digest = self._digests.get(path) if path in self._known else None
        return self.is_untouched(path) or (digest is not None and digest == self._digest(path))

    def save(self) -> None:
        """Before a step that may be undone, since git has no copy of them."""
        self._saved, room = {}, _MOST_SAVED
        for path in filter(self.__contains__, dict.fromkeys([*self._tracked, *self._digests])):
            found = fingerprint(file := self._root / path)
            with suppress(OSError):
                if found is None:
                    self._saved[path] = (None, b"")
                elif stat.S_ISLNK(found[0]):
                    self._saved[path] = (found, os.fsencode(os.readlink(file)))
                elif stat.S_ISREG(found[0]) and found[1] <= room:
                    self._saved[path] = (found, file.read_bytes())
                    room -= found[1]

    def bring_back(self) -> None:
        for path, (then, content) in self._saved.items():
            if fingerprint(file := self._root / path) == then:
                continue
            files.remove(file)
            if then:
                file.parent.mkdir(parents=True, exist_ok=True)
                if stat.S_ISLNK(then[0]):
                    file.symlink_to(os.fsdecode(content))
                else:
                    file.write_bytes(content)
                    file.chmod(stat.S_IMODE(then[0]))
        self._saved = {}

    def _digest(self, path: str) -> bytes | None:
        file = self._root / path
        with suppress(OSError):
            if file.is_file() and file.stat().st_size <= files.MIB:
                return hashlib.sha256(file.read_bytes()).digest()
        return None
