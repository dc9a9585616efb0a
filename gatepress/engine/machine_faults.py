"""Finds the full disk, lost folder or stale git lock behind a step's failure."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gatepress.files import MIB
from gatepress.git import diagnosis
from gatepress.git.worktree import Worktree
from gatepress.kinds.base import Verdict
from gatepress.kinds.registry import AFTER_PUSH
from gatepress.text.wording import sentence


def with_machine_fault(
    verdict: Verdict, phase: str, scratch: Path, worktree: Worktree | None
) -> Verdict:
    """A full disk or a lost folder is not the fault of the step that met it.

    Such a failure says nothing of the draft, so it asks for no repair and no revert.
    """
    ran_here = "exit_code" in verdict.evidence or verdict.point == "tool_execution"
    if not verdict.stops or (phase in ("push", *AFTER_PUSH) and not ran_here):
        return verdict
    if not (found := _machine_fault(verdict, scratch, worktree)):
        return verdict
    return replace(
        verdict,
        message=found[0],
        remedy=found[1],
        point="tool_execution",
        recoverability="safe_to_retry",
        should_revert=False,
    )


def _machine_fault(
    verdict: Verdict, scratch: Path, worktree: Worktree | None
) -> tuple[str, str] | None:
    symptom = sentence(verdict.message)
    gone = worktree.root if worktree and worktree.is_lost else None
    if gone := gone or (None if scratch.is_dir() else scratch):
        return (
            f"{gone} was removed or broken while the run was using it. {symptom}",
            "Keep clean-up jobs out of that folder, which is made anew, and run again.",
        )
    by_git = str(verdict.evidence.get("command")).startswith("git ")
    said = str(verdict.evidence.get("output_tail")) if by_git else ""
    if (
        (lock := diagnosis.blocking_lock(said))
        and worktree
        and Path(lock).is_relative_to(worktree.root.parent)
    ):
        return (
            f"A git that was killed or is still at work left {lock}.",
            "Leave the lock, which Gatepress clears by itself, and run again.",
        )
    if lock:
        return (
            f"git found the lock {lock}.",
            f"Remove {lock} unless a git is at work there, and run again.",
        )
    folders = [scratch.parents[1], *([worktree.repository.common_dir] if worktree else [])]
    if full := _full_among(folders):
        return f"The disk of {full} is full. {symptom}", "Free some disk space, and run again."
    if diagnosis.is_disk_full(said):  # git removes what it had half written.
        return symptom, "Free some disk space, and run again."
    return None


def _full_among(folders: Iterable[Path]) -> Path | None:
    """The disk is asked, since a check's output may only be quoting a post about full disks."""
    for folder in folders:
        with suppress(OSError):
            disk = os.statvfs(folder)
            blocks = disk.f_bavail if os.geteuid() else disk.f_bfree
            # A file system that has no such limit gives a total of 0.
            if (disk.f_blocks and blocks * disk.f_frsize < MIB) or (
                disk.f_files and not disk.f_ffree
            ):
                return folder
    return None
