"""git, the folders that a run writes to, and the daemon's environment."""

import os
import re
import shutil
from pathlib import Path

from gatepress.doctor.findings import Finding
from gatepress.errors import Fault
from gatepress.files import MIB
from gatepress.git.command import OLDEST_GIT, Git

_TOO_LITTLE, _LITTLE = 100 * MIB, 1024 * MIB


def git_version(git: Git) -> str:
    path = git.env.get("PATH", os.defpath)
    if not shutil.which("git", path=path):
        raise Fault(f"git was not found on PATH ({path}).", "Install git, or add its folder.")
    said = git.must("version").text
    if tuple(map(int, re.findall("[0-9]+", said)[:2])) < OLDEST_GIT:
        raise Fault(f"{said} is too old.", "Install git {}.{} or later.".format(*OLDEST_GIT))
    return f"{said}."


def room(check: str, folder: Path) -> Finding:
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return Finding(check, "fail", f"{folder} cannot be written.", "Make it a writable folder.")
    free = shutil.disk_usage(nearest).free
    message = f"{folder} has {free / (1024 * MIB):.1f} GiB free."
    if free >= _LITTLE:
        return Finding(check, "pass", message)
    return Finding(
        check, "fail" if free < _TOO_LITTLE else "warn", message, "Free some disk space."
    )
