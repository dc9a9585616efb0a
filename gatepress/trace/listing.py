"""A workflow's run ids, newest first, at a cost that does not grow with their number.

Reading a folder of 100,000 runs would be a tenth of a publish. So for a large one the newest ids
are kept in `.gatepress/`, with the folder's time: any other change to it makes them void.
"""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gatepress import files

RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{9}")
_KEPT = 1000


class Listing:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._note = folder.parents[1] / ".gatepress" / "newest" / folder.name

    def every(self) -> list[str]:
        return sorted(filter(RUN_ID.fullmatch, files.names_in(self._folder)), reverse=True)

    def __iter__(self) -> Iterator[str]:
        _, noted = self.noted()
        yield from noted
        yield from (name for name in self.every() if not noted or name < noted[-1])

    def noted(self) -> tuple[str, list[str]]:
        """The newest ids, and an era, which lasts while nothing but new runs changes the folder."""
        with suppress(OSError, ValueError):
            version, era, *names = self._note.read_text().split("\n")
            if (
                version == self._version()
                and len(names) == _KEPT
                and all(map(RUN_ID.fullmatch, names))
            ):
                return era, names
        return "", []

    @contextmanager
    def adding(self, run_id: str) -> Iterator[None]:
        """A dry run and a real one may begin together, and take turns here."""
        with ExitStack() as stack:
            with suppress(OSError):
                descriptor = os.open(self._folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            era, newest = self.noted()
            newest = newest or self.every()[:_KEPT]
            yield
            if len(newest) == _KEPT:
                era = era if era and run_id > newest[-1] else os.urandom(8).hex()
                with suppress(OSError):
                    files.make_ignored_folder(self._note.parents[1])
                    self._note.parent.mkdir(exist_ok=True)
                    lines = [self._version(), era, *sorted({run_id, *newest}, reverse=True)[:_KEPT]]
                    files.replace_atomically(self._note, "\n".join(lines).encode())

    def _version(self) -> str:
        found = self._folder.stat()
        return f"{found.st_ino} {found.st_ctime_ns} {found.st_nlink}"
