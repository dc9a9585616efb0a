"""The isolate phase: take the branch's lock, fetch it, and find the worktree."""

import os
from pathlib import Path

from msgspec import Struct

from gatepress.engine import drafting, handing_over
from gatepress.engine.run import Run
from gatepress.errors import Fault
from gatepress.git import checkout, remote, repository
from gatepress.git.changes import keeps
from gatepress.git.command import Git
from gatepress.git.draft import Draft
from gatepress.git.remote import RemoteBranch
from gatepress.git.repository import Repository
from gatepress.git.worktree import Worktree
from gatepress.kinds.base import Verdict
from gatepress.kinds.context import Site
from gatepress.process.locks import LockedFolder
from gatepress.text.wording import counted, listed
from gatepress.trace.recorder import Call
from gatepress.workflow import rendering
from gatepress.workflow.model import Repo

_MOST_REVIEWERS_COMMITS = 20


class Ground(Struct):
    """What a run stands on. `tip` is the remote branch as last fetched."""

    worktree: Worktree
    remote: RemoteBranch | None
    tip: str


def open_ground(run: Run, repo: Repo, call: Call) -> Ground:
    names = run.names()
    git = Git(run.children, Path(os.sep), run.env(), repo.timeout)
    # A resumed run stays on its branch, even if the remote's default has changed.
    earlier = run.recorder.masker.unseal(run.recorder.head.scope.branch or "")
    branch = earlier if earlier and "*" not in earlier else rendering.setting(repo, "branch", names)
    own: Repository | None = None
    if repo.url:
        name = "origin"
        url = repository.locate(rendering.setting(repo, "url", names), run.plan.project)
        run.set_scope(repo=url)
    else:
        path = run.plan.repo_path or os.path.expanduser(rendering.setting(repo, "path", names))
        folder = (run.plan.project / path).resolve()
        run.set_scope(repo=str(folder))
        own = repository.open_checkout(git, folder)
        if run.plan.base:
            return _offline_ground(run, own, run.plan.base, call)
        url = own.remote_url(name := rendering.setting(repo, "remote", names))
    if password := repository.password_in(url):
        run.recorder.masker.add("URL_PASSWORD", password)
    if branch is None:
        branch = remote.look_up(own.git if own else git, name if own else url, url, None).branch
    run.set_scope(branch=branch)
    place = _take(run, call, repository.identity(url), branch)
    holder = own or repository.open_managed(
        git, place.folder, url, lambda: remote.look_up(git, url, url, branch).object_format
    )
    worktree = _recovered_worktree(run, holder, place, call)
    tracked = RemoteBranch(holder, name, url, branch, f"refs/gatepress/tips/{worktree.name}")
    tip = tracked.fetch()
    call.read("remote branch", {"url": url, "branch": branch, "tip": tip})
    return Ground(worktree, tracked, tip)


def _offline_ground(run: Run, own: Repository, base: str, call: Call) -> Ground:
    commit = own.resolve(f"{base}^{{commit}}")
    if commit is None:
        raise Fault(f'--base: "{base}" is not a commit in {own.git.cwd}.', "Try --base HEAD.")
    place = _take(run, call, str(own.git.cwd), "")
    call.read("base", {"ref": base, "commit": commit})
    return Ground(_recovered_worktree(run, own, place, call), None, commit)


def _take(run: Run, call: Call, address: str, branch: str) -> LockedFolder:
    purpose = "dry-run" if run.plan.dry_run else "site"
    place = LockedFolder(f"{purpose}-{os.path.basename(address)}", purpose, address, branch)
    run.cleanup.callback(place.release)
    survivors = place.take(
        f"run {run.id} of {run.plan.key}",
        run.stop,
        lambda holder: call.waiting(f"Waiting for {holder}, which holds the branch."),
    )
    if survivors:
        call.decide(
            f"Ended {counted(len(survivors), 'process group')} of an earlier run",
            "They outlived it, and an orphaned push could still have landed.",
        )
    run.children.ledger = place.ledger
    return place


def _recovered_worktree(run: Run, holder: Repository, place: LockedFolder, call: Call) -> Worktree:
    run.repository, worktree = holder, Worktree(holder, place.folder)
    run.worktree = worktree
    if cleared := worktree.recover():
        call.decide(f"Cleared {listed(cleared)} from our worktree", "An earlier run left it.")
    run.set_scope(worktree=str(worktree.root), checkout=_note_checkout(holder, call))
    return worktree


def _note_checkout(holder: Repository, call: Call) -> str:
    if holder.checkout is None:
        call.decide("Draft in an isolated worktree", "There is no checkout to disturb.")
        return "none"
    status = checkout.inspect(holder.git)
    state, paths = "dirty" if status.entries else "clean", list(status.entries)
    call.read(
        "checkout",
        {"state": state, "branch": status.branch, "head": status.head, "unfinished": paths[:50]},
    )
    call.decide(
        "Draft in an isolated worktree",
        f"The checkout has unfinished work in {listed(paths, 3)}, and is left as it is."
        if paths
        else "The checkout is clean, and nothing is ever drafted in it.",
    )
    return state


def reset_site(run: Run, ground: Ground, commit: str, call: Call, base: str | None = None) -> Site:
    """Put the worktree at `commit`, with an empty draft on `base` (by default, that commit)."""
    worktree, repo, policy = ground.worktree, run.plan.repo, run.workflow.commit
    assert repo
    run.site = None  # Its files are about to go, and expressions must not see them.
    globs = rendering.setting(policy, "paths", run.names()) if policy else []
    worktree.reset(commit, globs, offline=ground.remote is None)
    for path in repo.copy:
        if not worktree.bring_over(path):
            call.decide(f"Did not copy {path}", "repo.copy names it, but the checkout lacks it.")
    run.site = site = Site(Draft(worktree, base or commit, globs), ground.remote)
    if policy:
        site.allowed, site.check_whitespace = policy.allow, policy.whitespace
        site.moved = run.progress.moved
    return site


def stand_on_draft(run: Run, ground: Ground, call: Call) -> Verdict:
    """At the fetched tip, or at the last checkpoint of a resumed run."""
    reached, repository = run.progress.checkpoint, ground.worktree.repository
    if reached and not handing_over.bring_draft(run, repository, reached):
        call.decide("Draft again", "The repository no longer has the earlier draft.")
        run.progress.settled.clear()
        run.progress.review = None
        reached = run.progress.checkpoint = None
    site = reset_site(run, ground, reached.base if reached else ground.tip, call)
    if reached:
        site.draft.restore(reached.tree)
    run.set_scope(commit=None)
    drafting.note_draft(run)
    return isolated(ground, site.draft.base)


def stand_on(run: Run, ground: Ground, commit: str, call: Call) -> None:
    """At a commit of the remote's, with what it changed as the draft."""
    repository = ground.worktree.repository
    parent = repository.identify(f"{commit}^")[0]
    # A rebased request may end in a reviewer's own commits, with ours further down.
    for ours in run.progress.pushes("done", "branch"):
        for _ in range(_MOST_REVIEWERS_COMMITS if repository.resolve(f"{ours}^") else 0):
            if not keeps(repository.git, ours, parent):
                break
            parent = repository.identify(f"{parent}^")[0]
    site = reset_site(run, ground, commit, call, base=parent)
    site.draft.adopt(repository.identify(commit)[1])
    site.commit = commit


def stand_on_published(run: Run, ground: Ground, commit: str, call: Call) -> Verdict:
    stand_on(run, ground, commit, call)
    run.set_scope(commit=commit)
    drafting.note_draft(run)
    return isolated(ground, commit)


def isolated(ground: Ground, commit: str) -> Verdict:
    evidence, remote = {"worktree": str(ground.worktree.root), "base": commit}, ground.remote
    if remote:
        evidence |= {"remote": remote.url, "branch": remote.branch}
    where = f"{commit[:7]} of {remote or 'the checkout'}"
    return Verdict("pass", f"The worktree is at {where}.", evidence)


def end_orphans(run: Run) -> None:
    """For a run that will not take the branch's lock again. A later holder has ended them."""
    worktree = run.recorder.masker.unseal(run.recorder.head.scope.worktree)
    if worktree and (Path(worktree).parent / "lock").exists():
        place = LockedFolder("", folder=Path(worktree).parent)
        run.cleanup.callback(place.release)
        place.try_take(f"run {run.id} of {run.plan.key}")
