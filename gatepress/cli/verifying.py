"""`verify`."""

import textwrap
from pathlib import Path

import click

from gatepress.cli import output
from gatepress.errors import UsageError
from gatepress.git.lone import lone_git
from gatepress.history import live, whereabouts
from gatepress.history.proof import LIMITS, Proof
from gatepress.process.stopping import stop_on_signals
from gatepress.text.wording import printable
from gatepress.trace.store import Store


@click.command()
@click.argument("run")
@click.option("--live", "probes", is_flag=True, help="Also probe the run's pages again.")
@click.option("--repo", type=Path, metavar="PATH", help="A checkout that has the run's commit.")
@output.common_options
def verify(run: str, probes: bool, repo: Path | None, file: Path, as_json: bool) -> int:
    """Check RUN's journal, trace.json and artifacts by their hashes, and against its commit.

    It exits 1 if something was changed, or if --live cannot see a page as the run saw it.
    """
    project = output.project_folder(file)
    proof = Proof(folder := Store(project).find(run))
    with stop_on_signals() as stop, lone_git(project, stop) as git:
        if repo and not list(whereabouts.repositories(git, None, None, repo.resolve())):
            raise UsageError(
                f"--repo: {repo} is not a git repository.", "Name the folder that holds .git."
            )
        if trace := proof.trace:
            named = (
                (None, None, repo.resolve()) if repo else (trace.scope.repo, trace.scope.worktree)
            )
            found = [
                *whereabouts.repositories(git, *named),
                *whereabouts.repositories(git, None, None, project),
            ]
            proof.compare_with((each.git for each in found), must_have_it=bool(repo))
            proof.checks += live.probe_again(trace, git.children) if probes else []
    sound = not any(each.result in ("fail", "inconclusive") for each in proof.checks)
    if as_json:
        output.print_json(
            {"run_id": folder.name, "verified": sound, "checks": proof.checks, "limits": LIMITS}
        )
    else:
        for each in proof.checks:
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
