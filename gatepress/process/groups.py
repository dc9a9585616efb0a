"""Finding and ending process groups."""

import os
import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

MARK_VARIABLE = "GATEPRESS_CHILD"
_TERM_GRACE = 2.0


def exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True


def living() -> "dict[int, list[psutil.Process]]":
    """Processes by group. Zombies are left out: a container's init may never collect them."""
    import psutil

    found: dict[int, list[psutil.Process]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE:
                found.setdefault(os.getpgid(pid), []).append(process)
    return found


def is_ours(process: "psutil.Process", mark: str, group: int | None, started: float) -> bool:
    """Ids are reused, so a process must carry our mark or have the recorded start time."""
    import psutil

    with suppress(psutil.Error, OSError):
        if process.pid == group and abs(process.create_time() - started) < 2:
            return True
        return process.environ().get(MARK_VARIABLE) == mark
    return False


def wait_until_gone(group: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while exists(group) and group in living():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)
    return True


def end(group: int) -> None:
    """SIGTERM comes first, because it lets git remove its lock files."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(OSError):
            os.killpg(group, number)
            os.killpg(group, signal.SIGCONT)
        if wait_until_gone(group, _TERM_GRACE):
            return
