"""Where the repository and the worktree that a trace names are on this machine, if they are."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gatepress import files
from gatepress.errors import Fault
from gatepress.git.checkout import Checkout, open_checkout
from gatepress.git.command import Git


def locked_folder_of(worktree: str | None) -> Path | None:
    """A trace may come from anywhere, so only a folder in our own state folder is believed."""
    path = Path(worktree or "")
    is_ours = (
        path.name.startswith("gatepress-")
        and path.parent.parent == files.state_home()
        and path.parent.name != ".."
    )
    return path.parent if is_ours and (path.parent / "lock").is_file() else None


def repositories(git: Git, repo: str | None, worktree: str | None) -> Iterator[Checkout]:
    """A trace's checkout, and our clone beside its worktree."""
    checkouts = [Path(repo)] if repo and repo.startswith("/") else []
    clones = locked.glob("clone-*.git") if (locked := locked_folder_of(worktree)) else ()
    return opened(git, *checkouts, *clones)


def opened(git: Git, *folders: Path) -> Iterator[Checkout]:
    """Those that are repositories."""
    for folder in folders:
        with suppress(Fault, ValueError):
            yield open_checkout(git, folder)
