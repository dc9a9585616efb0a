"""The user's own checkout, which we only read or fast-forward."""

from gatepress.git.changes import Status, read_status
from gatepress.git.command import NO_HOOKS, Git

# Stopping git half-way would leave the user's files half-updated, so it may finish first.
_MERGE_GRACE = 30.0


def inspect(git: Git) -> Status:
    """Without optional locks, or `git status` would rewrite the user's index."""
    return read_status(git.with_env(GIT_OPTIONAL_LOCKS="0"), "--untracked-files=normal")


def why_not_fast_forward(git: Git, branch: str) -> str | None:
    status = inspect(git)
    if status.entries:
        return "it has unfinished work"
    if status.branch != branch:
        return f"it is on {status.branch or 'a detached HEAD'}, not {branch}"
    return None


def fast_forward(git: Git, branch: str, commit: str) -> str | None:
    """Returns git's error if it refused. Hooks stay off: they run installs and builds."""
    settings = {**NO_HOOKS, f"branch.{branch}.mergeOptions": "", "submodule.recurse": "false"}
    result = git.configured(settings).run(
        *("merge", "-q", "--ff-only", "--no-autostash", "--no-overwrite-ignore"),
        *("--no-verify-signatures", commit),
        grace=_MERGE_GRACE,
    )
    if result.code == 0:
        return None
    return (
        "its index.lock exists" if "index.lock" in result.err else result.error_message.rstrip(".")
    )
