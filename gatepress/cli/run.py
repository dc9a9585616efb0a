"""`run`, which is also installed as `run-workflow`."""

from collections.abc import Iterable
from pathlib import Path

import click

from gatepress import files
from gatepress.cli import completion, output, progress
from gatepress.engine.outcome import exit_code
from gatepress.errors import UsageError
from gatepress.process.stop import stop_on_signals
from gatepress.service import commands, executor
from gatepress.text.wording import listed
from gatepress.trace.model import Trace
from gatepress.trace.state import Status
from gatepress.workflow import loader

_BEST_TO_WORST = (0, 4, 1, 3)


@click.command(
    "run",
    epilog=output.examples("run notes --dry-run", "run notes --slot latest --var topic=tides"),
)
@click.argument("key", required=False, shell_complete=completion.keys)
@click.option("--all", "everything", is_flag=True, help="Run every workflow, in the file's order.")
@click.option("--slot", metavar="TIME|latest", help="Run for this slot, which is published once.")
@click.option("--var", "assignments", multiple=True, metavar="K=V", help="Set a variable.")
@click.option(
    "--repo", type=output.PATH, metavar="PATH", help="Use this checkout in place of `repo`'s."
)
@click.option("--pick", metavar="PATH", help="Publish this draft of the queue, whatever its turn.")
@click.option("--dry-run", is_flag=True, help="Stop after the commit's hooks; push nothing.")
@click.option("--base", metavar="REF", help="Dry-run from this commit of the checkout, offline.")
@click.option("--skip", multiple=True, metavar="STEP", help="Leave a step out of a dry run.")
@click.option("--junit", type=output.PATH, metavar="FILE", help="Also write a JUnit XML report.")
@output.common_options
def command(
    key: str | None,
    everything: bool,
    slot: str | None,
    assignments: tuple[str, ...],
    repo: Path | None,
    pick: str | None,
    dry_run: bool,
    base: str | None,
    skip: tuple[str, ...],
    junit: Path | None,
    file: Path,
    as_json: bool,
) -> int:
    """Run the workflow KEY once: draft, check, commit, push, await the deploy, probe.

    If an earlier run of it was interrupted, that one is finished in place of drafting again.
    """
    project = loader.load(file)
    if bool(key) == everything:
        known = listed(list(project.workflows), 10)
        raise UsageError("Name one workflow, or give --all.", f"{file} has: {known}.")
    runs = commands.runs(
        project,
        [key] if key else list(project.workflows),
        variables=_variables(assignments),
        slot=slot,
        dry_run=dry_run,
        repo=repo,
        base=base,
        skip=skip,
        pick=pick,
        requester=commands.user_here(),
    )
    if junit:
        _write_report(junit, b"")
    traces: list[Trace] = []
    codes = []
    with stop_on_signals() as stop:
        for each in runs:
            if stop.signal and traces:
                codes.append(128 + stop.signal)
                break
            with progress.shown(project.folder, endings_to_stderr=as_json) as listener:
                worked_on = executor.execute(each, stop, listener)
            traces.append(worked_on[-1])
            codes.append(_code(worked_on, stop.signal))
        if junit:
            from gatepress.cli.junit import report

            _write_report(junit, report(traces), fatal=False)
        if as_json:
            output.print_json(traces if everything else traces[0])
    return _worst_code(codes)


def _code(traces: list[Trace], stopped_by: int | None) -> int:
    """That of the run that was asked for, unless one finished on the way left the site in doubt."""
    *earlier, asked = (exit_code(Status.of(trace), stopped_by) for trace in traces)
    return _worst_code([asked, *(code for code in earlier if code == 3)])


def _worst_code(codes: Iterable[int]) -> int:
    return max(codes, key=lambda code: _BEST_TO_WORST.index(code) if code < 128 else code)


def _variables(assignments: tuple[str, ...]) -> dict[str, str]:
    variables = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not (name and equals):
            raise UsageError(f'--var "{assignment}" sets nothing.', "Write it as --var NAME=VALUE.")
        variables[name] = value
    return variables


def _write_report(path: Path, content: bytes, *, fatal: bool = True) -> None:
    """It is tried before the run, so that a bad path is not found out after a push."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        problem = UsageError(
            f"--junit: {files.describe(error)}.", "Name a file that can be written."
        )
        if fatal:
            raise problem from None
        output.say(str(problem), to_stderr=True)
