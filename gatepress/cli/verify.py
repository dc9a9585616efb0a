"""`verify`."""

import textwrap
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from gatepress.cli import completion, output, readers
from gatepress.errors import Fault, UsageError
from gatepress.git import locations
from gatepress.git.command import Git, standalone_git
from gatepress.git.repository import fetch_commits, locate
from gatepress.history.verify import LIMITS, Verification, probe_again
from gatepress.process.stop import stop_on_signals
from gatepress.service.queries import Queries
from gatepress.text.wording import printable
from gatepress.trace import backend
from gatepress.trace.model import Trace
from gatepress.trace.state import Status


@click.command("verify", epilog=output.examples("verify last --live"))
@click.argument("run", shell_complete=completion.runs)
@click.option("--live", "probes", is_flag=True, help="Also probe the run's pages again.")
@click.option(
    "--repo", type=output.PATH, metavar="PATH", help="A checkout that has the run's commit."
)
@output.common_options
def command(run: str, probes: bool, repo: Path | None, file: Path, as_json: bool) -> int:
    """Check RUN's journal, trace.json and artifacts by their hashes, and against its commit.

    It exits 1 if something was changed, or if --live cannot see a page as the run saw it.
    """
    queries = Queries(file)
    project, verification = queries.project, Verification(folder := queries.find_run(run))
    with (
        stop_on_signals() as stop,
        standalone_git(project, stop) as git,
        TemporaryDirectory() as scratch,
    ):
        if repo and not list(locations.repositories(git, None, None, repo.resolve())):
            raise UsageError(
                f"--repo: {repo} is not a git repository.", "Name the folder that holds .git."
            )
        if trace := verification.trace:
            named = (
                (None, None, repo.resolve()) if repo else (trace.scope.repo, trace.scope.worktree)
            )
            found = [
                *locations.repositories(git, *named),
                *locations.repositories(git, None, None, project),
            ]
            remote = () if repo else _from_the_remote(trace, file, git, scratch)
            at_hand = (each.git for each in found)
            verification.compare_with(chain(at_hand, remote), must_have_it=bool(repo))
            verification.checks += probe_again(trace, git.children) if probes else []
    sound = not any(each.result in ("fail", "inconclusive") for each in verification.checks)
    if as_json:
        output.print_json(
            {
                "run_id": folder.name,
                "verified": sound,
                "checks": verification.checks,
                "limits": LIMITS,
            }
        )
    else:
        for each in verification.checks:
            output.emit(
                f"  {output.painted(each.result, 7)} {printable(f'{each.check:10} {each.message}')}"
            )
        output.emit(f"{output.painted('verified' if sound else 'failed')}: {folder.name}")
        output.say(
            textwrap.fill(LIMITS, 100)
            if sound
            else "Treat its evidence with doubt, or restore its folder from a backup."
        )
    return 0 if sound else 1


def _from_the_remote(trace: Trace, file: Path, git: Git, scratch: str) -> Iterator[Git]:
    """A worker's clone is on another machine. The address is the workflow's, never the trace's."""
    if not (backend.current.is_shared and Status.of(trace).may_have_pushed and trace.scope.branch):
        return
    workflow = (readers.workflows_if_readable(file) or {}).get(trace.workflow_key)
    if workflow and workflow.repo and workflow.repo.url:
        from gatepress.engine.environment import Environment
        from gatepress.workflow import rendering

        names = {"vars": workflow.vars, "env": workflow.env | Environment(workflow.secrets).secrets}
        with suppress(Fault):
            url = locate(rendering.setting(workflow.repo, "url", names), file.absolute().parent)
            yield fetch_commits(git.at(Path(scratch)), url, trace.scope.branch)
