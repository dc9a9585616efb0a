"""Reads git's complaints about a remote, and says what to do about them."""

import os
import re

from gatepress.errors import Fault
from gatepress.git.command import Answer

_DENIED = re.compile(
    r"could not read (?:Username|Password)|Authentication failed|Permission denied|"
    r"Permission to .* denied|returned error: 40[13]|HTTP 40[13]|Host key verification failed|"
    r"Access denied|marked as read only|credentials for .* not found|Authorization error",
    re.IGNORECASE,
)
_ABSENT = re.compile(
    r"does not appear to be a git repository|repository .*not found|does not exist",
    re.IGNORECASE,
)
_NEVER_CONNECTED = re.compile(
    r"Could not resolve (?:host|proxy)|Failed to connect|Couldn't connect|ssh: connect to host|"
    r"unable to connect to|SSL certificate problem|certificate verification failed",
    re.IGNORECASE,
)
_CUT_OFF = re.compile(r"hung up|unexpected disconnect|RPC failed|remote failure|Broken pipe")
_LOCKED = r"(?m)^{}.*Unable to create '(.*\.lock)': File exists"
_NO_ROOM = r"(?m)^{}.*(?:No space left on device|Disk quota exceeded|Out of diskspace)"
_SPEAKER = {False: "(?!remote:)", True: "remote:"}


def lock_in(said: str, *, on_remote: bool = False) -> str | None:
    """The lock file that git found in its way."""
    found = re.search(_LOCKED.format(_SPEAKER[on_remote]), said)
    return os.path.normpath(found[1]) if found else None


def lacked_room(said: str, *, on_remote: bool = False) -> bool:
    return bool(re.search(_NO_ROOM.format(_SPEAKER[on_remote]), said))


def hindrance(answer: Answer, url: str) -> Fault | None:
    """A refusal by the remote's machine, and not by its rules."""
    if lock := lock_in(answer.err, on_remote=True):
        message = f"{url} could not take the push: it has the lock {lock}."
        remedy = f"Remove {lock} on the remote unless a git is at work there, and run again."
    elif lacked_room(answer.err, on_remote=True):
        message = f"{url} could not take the push: {answer.complaint}"
        remedy = "Free some disk space on the remote, and run again."
    else:
        return None
    return Fault(
        message,
        remedy,
        point="external_service",
        recoverability="safe_to_retry",
        evidence=answer.evidence(),
    )


def nothing_was_sent(answer: Answer) -> bool:
    """Whether a failed push that gave no verdict on the branch surely changed nothing."""
    if answer.code is None or answer.code < 0:
        return False
    if answer.err.startswith("fatal: cannot change to"):  # The worktree is gone.
        return True
    if _DENIED.search(answer.err) or _ABSENT.search(answer.err):
        return True
    if _CUT_OFF.search(answer.err + answer.text):
        return False
    return answer.code == 1 or bool(_NEVER_CONNECTED.search(answer.err))


def is_about_the_connection(answer: Answer) -> bool:
    return answer.code != 1 or bool(_DENIED.search(answer.err))


def remote_fault(answer: Answer, doing: str, url: str) -> Fault:
    message = f"Could not {doing} {url}: {answer.complaint}"
    if _DENIED.search(answer.err):
        return Fault(
            message,
            "Give git credentials that need no prompt: a deploy key, or a credential helper. "
            "If the helper reads a secret variable, name it in the workflow's `secrets`.",
            point="permission_auth",
            recoverability="blocked_on_auth",
            evidence=answer.evidence(),
        )
    if _ABSENT.search(answer.err):
        return Fault(
            message,
            "Check the remote's address. A private repository also looks absent without access.",
            point="discovery",
            recoverability="requires_change",
            evidence=answer.evidence(),
        )
    return Fault(
        message,
        "Check the network and the remote, then run again.",
        point="external_service",
        recoverability="safe_to_retry",
        evidence=answer.evidence(),
    )
