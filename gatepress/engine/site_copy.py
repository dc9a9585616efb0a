"""A copy of the remote branch for looking ahead. It has a lock of its own, so no run waits."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gatepress import files
from gatepress.engine.context import Environment
from gatepress.engine.plan import Plan
from gatepress.errors import Fault
from gatepress.git import clone, remote, repository
from gatepress.git.checkout import open_checkout
from gatepress.git.command import Git, standalone_children
from gatepress.git.remote import RemoteBranch
from gatepress.git.worktree import Worktree
from gatepress.process.locks import LockedFolder, state_folder
from gatepress.process.stop import Stop
from gatepress.workflow import rendering
from gatepress.workflow.model import Repo

# Someone is waiting for the answer.
_PATIENCE = 15.0


class SiteCopy(Struct):
    """If the remote gave an `error`, the copy is as it was `read_at`. `checkout` is the user's."""

    root: Path
    files: list[str]
    git: Git | None = None
    tip: str = ""
    checkout: Path | None = None
    error: str | None = None
    read_at: datetime | None = None


@contextmanager
def opened(plan: Plan, names: dict[str, Any], stop: Stop) -> Iterator[SiteCopy]:
    """Raises a Fault if there is no copy to give."""
    if not (repo := plan.repo):
        found = (path for path in plan.project.rglob("*") if path.is_file())
        yield SiteCopy(plan.project, sorted(p.relative_to(plan.project).as_posix() for p in found))
        return
    environment = Environment(plan.secret_names)
    environment.declared = names["env"]
    env = environment.whole(plan.workflow.secrets) | {"GIT_LFS_SKIP_SMUDGE": "1"}
    with standalone_children(stop) as (children, _), ExitStack() as cleanup:
        git = Git(children, Path(os.sep), env, repo.timeout)
        with state_folder():
            copy = _updated(plan, repo, names, git, cleanup)
        yield copy


def _updated(
    plan: Plan, repo: Repo, names: dict[str, Any], git: Git, cleanup: ExitStack
) -> SiteCopy:
    checkout, name, branch = None, "origin", rendering.setting(repo, "branch", names)
    if repo.url:
        url = repository.locate(rendering.setting(repo, "url", names), plan.project)
    else:
        path = plan.repo_path or os.path.expanduser(rendering.setting(repo, "path", names))
        checkout = open_checkout(git, (plan.project / path).resolve())
        url = checkout.remote_url(name := rendering.setting(repo, "remote", names))
    address = repository.identity(url)
    lock = LockedFolder(f"ahead-{os.path.basename(address)}", "ahead", address, branch)
    cleanup.callback(lock.release)
    lock.take("gatepress calendar", git.children.stop, lambda _: None)
    head, error, mark = None, None, lock.folder / "read"
    through, asked = (checkout.git, name) if checkout else (git, url)
    try:
        head = remote.ls_remote(replace(through, timeout=_PATIENCE), asked, url, branch)
    except Fault as fault:
        if not mark.exists():
            raise
        error = fault.message
    if checkout:
        own = clone.for_checkout(git, lock.folder, url, checkout)
    else:
        own = clone.for_url(git, lock.folder, url, lambda: head.object_format if head else "sha1")
    cleanup.callback(clone.close, own)
    worktree, known = Worktree(own, None), ""
    worktree.recover("calendar")
    with suppress(OSError):
        known = mark.read_text() if worktree.root.is_dir() else ""
    if head and head.commit != known:
        files.remove(mark)
        if checkout:
            clone.seed(own, checkout, name, head.branch)
        known = RemoteBranch(own, name, url, head.branch, "refs/gatepress/tips/ahead").fetch()
        worktree.reset(known)
    if head:
        files.replace_atomically(mark, known.encode())
    elif not known:
        raise Fault(str(error))
    listing = worktree.git.check("ls-files", "-z", "--recurse-submodules").fields
    read_at = datetime.fromtimestamp(mark.stat().st_mtime, UTC)
    there = checkout.root if checkout else None
    return SiteCopy(worktree.root, listing, worktree.git, known, there, error, read_at)
