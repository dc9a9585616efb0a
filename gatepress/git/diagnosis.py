"""Classifies git's errors about a remote, and gives each a remedy."""

import os
import re

from gatepress.errors import Fault
from gatepress.git.command import GitResult

_DENIED = re.compile(
    r"could not read (?:Username|Password)|Authentication failed|Permission denied|"
    r"Permission to .* denied|returned error: 40[13]|HTTP 40[13]|Host key verification failed|"
    r"Access denied|marked as read only|credentials for .* not found|Authorization error",
    re.IGNORECASE,
)
_NOT_FOUND = re.compile(
    r"does not appear to be a git repository|repository .*not found|does not exist",
    re.IGNORECASE,
)
_NEVER_CONNECTED = re.compile(
    r"Could not resolve (?:host|proxy)|Failed to connect|Couldn't connect|ssh: connect to host|"
    r"unable to connect to|SSL certificate problem|certificate verification failed",
    re.IGNORECASE,
)
_DISCONNECTED = re.compile(r"hung up|unexpected disconnect|RPC failed|remote failure|Broken pipe")
_LOCKED = r"(?m)^{}.*Unable to create '(.*\.lock)': File exists"
_DISK_FULL = r"(?m)^{}.*(?:No space left on device|Disk quota exceeded|Out of diskspace)"
_PREFIX = {False: "(?!remote:)", True: "remote:"}


def blocking_lock(stderr: str, *, on_remote: bool = False) -> str | None:
    """The lock file that blocked git, if any."""
    found = re.search(_LOCKED.format(_PREFIX[on_remote]), stderr)
    return os.path.normpath(found[1]) if found else None


def is_disk_full(stderr: str, *, on_remote: bool = False) -> bool:
    return bool(re.search(_DISK_FULL.format(_PREFIX[on_remote]), stderr))


def remote_machine_fault(result: GitResult, url: str) -> Fault | None:
    """A push that failed on the remote's stale lock or full disk, and not by its rules."""
    if lock := blocking_lock(result.err, on_remote=True):
        message = f"{url} could not take the push: it has the lock {lock}."
        remedy = f"Remove {lock} on the remote unless a git is at work there, and run again."
    elif is_disk_full(result.err, on_remote=True):
        message = f"{url} could not take the push: {result.error_message}"
        remedy = "Free some disk space on the remote, and run again."
    else:
        return None
    return Fault(
        message,
        remedy,
        point="external_service",
        recoverability="safe_to_retry",
        evidence=result.evidence(),
    )


def nothing_was_sent(result: GitResult) -> bool:
    """Whether a failed push that reported no status for the branch surely changed nothing."""
    if result.code is None or result.code < 0:
        return False
    if result.err.startswith("fatal: cannot change to"):  # The worktree is gone.
        return True
    if _DENIED.search(result.err) or _NOT_FOUND.search(result.err):
        return True
    if _DISCONNECTED.search(result.err + result.text):
        return False
    return result.code == 1 or bool(_NEVER_CONNECTED.search(result.err))


def is_connection_error(result: GitResult) -> bool:
    return result.code != 1 or bool(_DENIED.search(result.err))


def remote_fault(result: GitResult, doing: str, url: str) -> Fault:
    message = f"Could not {doing} {url}: {result.error_message}"
    if _DENIED.search(result.err):
        return Fault(
            message,
            "Give git credentials that need no prompt: a deploy key, or a credential helper. "
            "If the helper reads a secret variable, name it in the workflow's `secrets`.",
            point="permission_auth",
            recoverability="blocked_on_auth",
            evidence=result.evidence(),
        )
    if _NOT_FOUND.search(result.err):
        return Fault(
            message,
            "Check the remote's address. A private repository also looks absent without access.",
            point="discovery",
            recoverability="requires_change",
            evidence=result.evidence(),
        )
    return Fault(
        message,
        "Check the network and the remote, then run again.",
        point="external_service",
        recoverability="safe_to_retry",
        evidence=result.evidence(),
    )
