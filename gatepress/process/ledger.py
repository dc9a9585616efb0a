"""A record of the children started under a lock, so that its next holder can end survivors."""

import os
import time
from contextlib import suppress
from pathlib import Path

from gatepress.process import groups


class Ledger:
    """Lines of `start MARK GRACE`, `group MARK ID TIME` and `end MARK`.

    The mark is written before the child starts and is put in its environment, so a child is
    found even if its parent was killed before it could write down the group.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._lead = path, ""
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)

    def starting(self, grace: float) -> str:
        mark = os.urandom(8).hex()
        self._write(f"start {mark} {grace}")
        return mark

    def started(self, mark: str, group: int) -> None:
        with suppress(OSError):  # The mark is enough, and a full disk must not cut a push short.
            self._write(f"group {mark} {group} {time.time()}")

    def ended(self, mark: str) -> None:
        with suppress(OSError):
            self._write(f"end {mark}")

    def end_survivors(self) -> list[int]:
        """End every recorded group that still lives, and give their ids."""
        unfinished = self._unfinished()
        living = groups.living() if unfinished else {}
        living.pop(os.getpgrp(), None)
        ended = []
        for mark, (grace, recorded, started) in unfinished.items():
            for group, members in living.items():
                if recorded in (None, group) and any(
                    groups.is_ours(member, mark, recorded, started) for member in members
                ):
                    if not groups.wait_until_gone(group, grace):
                        groups.end(group)
                    ended.append(group)
        os.ftruncate(self._descriptor, 0)
        return ended

    def close(self) -> None:
        os.close(self._descriptor)

    def _write(self, line: str) -> None:
        # After a write that failed, half a line may be there to swallow this one.
        unwritten = f"{self._lead}{line}\n".encode()
        try:
            while unwritten:
                unwritten = unwritten[os.write(self._descriptor, unwritten) :]
        except OSError as error:
            self._lead = "\n"
            raise OSError(error.errno, error.strerror, str(self._path)) from None

    def _unfinished(self) -> dict[str, tuple[float, int | None, float]]:
        children: dict[str, tuple[float, int | None, float]] = {}
        # Not by its path: the folder may have been removed, and the children still live.
        content = os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)
        for line in content.decode(errors="replace").split("\n")[:-1]:
            try:
                match line.split():
                    case ["start", mark, grace]:
                        children[mark] = (float(grace), None, 0)
                    case ["group", mark, group, started] if mark in children:
                        children[mark] = (children[mark][0], int(group), float(started))
                    case ["end", mark]:
                        children.pop(mark, None)
            except ValueError:
                continue  # Torn by a power cut, which no child survived.
        return children
