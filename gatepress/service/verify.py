"""Verifies a run against whichever repository has its commit."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from gatepress.errors import Fault, UsageError
from gatepress.git import locations
from gatepress.git.command import Git, standalone_git
from gatepress.git.repository import Repository, fetch_commits, locate
from gatepress.history.verify import Check, Verification, probe_again
from gatepress.process.stop import Stop
from gatepress.service.queries import Queries
from gatepress.trace import backend
from gatepress.trace.model import Trace
from gatepress.trace.state import Status


def verify(
    queries: Queries, folder: Path, repo: Path | None, live: bool, stop: Stop
) -> list[Check]:
    verification = Verification(folder)
    with standalone_git(queries.project, stop) as git, TemporaryDirectory() as scratch:
        named = list(locations.opened(git, repo.resolve())) if repo else []
        if repo and not named:
            remedy = "Name the folder that holds .git."
            raise UsageError(f"--repo: {repo} is not a git repository.", remedy)
        if trace := verification.trace:
            own: Iterable[Repository] = named or locations.repositories(
                git, trace.scope.repo, trace.scope.worktree
            )
            if repo and str(repo.resolve()) == trace.scope.repo:  # It may not have fetched yet.
                own = chain(named, locations.repositories(git, None, trace.scope.worktree))
            here = (each.git for each in (*own, *locations.opened(git, queries.project)))
            remote = () if repo else _from_the_remote(trace, queries, git.at(Path(scratch)))
            verification.compare_with(chain(here, remote), must_have_it=bool(repo))
            verification.checks += probe_again(trace, git.children) if live else []
    return verification.checks


def _from_the_remote(trace: Trace, queries: Queries, scratch: Git) -> Iterator[Git]:
    """A worker's clone is on another machine. The address is the workflow's, never the trace's."""
    if not (backend.current.is_shared and Status.of(trace).may_have_pushed and trace.scope.branch):
        return
    workflow = queries.workflows.get(trace.workflow_key)
    if workflow and workflow.repo and workflow.repo.url:
        from gatepress.engine.context import Environment
        from gatepress.workflow import rendering

        names = {"vars": workflow.vars, "env": workflow.env | Environment(workflow.secrets).secrets}
        with suppress(Fault):
            url = locate(rendering.setting(workflow.repo, "url", names), queries.project)
            yield fetch_commits(scratch, url, trace.scope.branch)
