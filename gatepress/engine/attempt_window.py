"""Tells a file that this attempt wrote from one that an earlier attempt left."""

import time
from pathlib import Path


class AttemptWindow:
    """Goes by inode change times, which no build tool can set back.

    The time is read from a file, since file systems' clocks lag the system's.
    """

    def __init__(self, scratch: Path) -> None:
        self._marker = scratch / "now"
        self.restart()
        self._run_began = self._began

    def restart(self) -> None:
        self._began = self.now()
        self._failed: list[tuple[int, int]] = []

    def now(self) -> int:
        try:
            self._marker.touch()
            return self._marker.stat().st_ctime_ns
        except OSError:  # A step that needs the state folder meets this too, and reports it.
            return time.time_ns()

    def disown(self, since: int) -> None:
        """What was written since then is the work of a step that failed."""
        self._failed.append((since, self.now()))

    def wrote(self, file: Path) -> bool:
        changed = file.stat().st_ctime_ns
        return changed >= self._began and not any(a <= changed <= b for a, b in self._failed)

    def predates_run(self, file: Path) -> bool:
        return file.stat().st_ctime_ns < self._run_began
