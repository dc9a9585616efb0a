"""`show` and `logs`. They read `traces/` alone, so a broken workflow file is no bar."""

import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import click

from gatepress import files
from gatepress.cli import completing, explaining, following, output
from gatepress.cli.watching import label
from gatepress.errors import UsageError, suggest
from gatepress.text.wording import printable
from gatepress.trace import backend, store
from gatepress.trace.model import Attempt, Trace


def find_run(file: Path, reference: str) -> tuple[Path, Trace]:
    folder = store.Store(output.joined_project(file)).find(reference)
    return folder, store.load(folder)


def attempts_of(trace: Trace, step: str | None) -> list[Attempt]:
    found = [each for each in trace.steps if step in (None, each.name, each.call_id)]
    if step and not found:
        names = {each.name for each in trace.steps}
        raise UsageError(f'Run {trace.run_id} has no step "{step}".', suggest(step, names))
    return found


@click.command(epilog=output.examples("show last", "show last build"))
@click.argument("run", shell_complete=completing.runs)
@click.argument("step", required=False)
@click.option(
    "--html", type=output.PATH, metavar="FILE", help="Write one page to attach to a ticket."
)
@click.option(
    "--export", type=output.PATH, metavar="DIR", help="Write the run's trace folder as DIR."
)
@output.common_options
def show(
    run: str, step: str | None, html: Path | None, export: Path | None, file: Path, as_json: bool
) -> None:
    """Explain RUN: what was asked, read, decided, changed and proved.

    RUN is a run id, a unique prefix of one, or `last`. With STEP, show that step's evidence.
    """
    folder, trace = find_run(file, run)
    attempts = attempts_of(trace, step)
    if html:
        _write_page(folder, html)
    if export:
        _export(folder, export)
    if as_json:
        output.print_json(attempts if step else trace)
    elif html or export:
        wrote = " and ".join(str(path) for path in (html, export) if path)
        holds = "logs and drafts" if export else "commands and verdicts"
        output.say(f"Wrote {wrote}. It has the steps' {holds}: read it before you share it.")
    else:
        lines = explaining.step(attempts) if step else explaining.run(trace, folder)
        output.emit("\n".join(lines))


def _export(folder: Path, target: Path) -> None:
    import shutil

    try:
        if target.resolve().is_relative_to(folder):
            raise UsageError(f"--export: {target} is inside the run.", "Name a folder elsewhere.")
        if files.names_in(target):
            raise UsageError(f"--export: {target} is not empty.", "Name a new folder.")
        left_out = shutil.ignore_patterns(store.CANCEL_FILE, ".*")
        shutil.copytree(folder, target, symlinks=True, ignore=left_out, dirs_exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"--export: {files.describe(error)}.", "Name a folder that can be written."
        ) from None


def _write_page(folder: Path, file: Path) -> None:
    from gatepress.web.views.run import self_contained

    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(self_contained(folder), encoding="utf-8")
    except OSError as error:
        raise UsageError(
            f"--html: {files.describe(error)}.", "Name a file that can be written."
        ) from None


@click.command(epilog=output.examples("logs last build --follow"))
@click.argument("run", shell_complete=completing.runs)
@click.argument("step", required=False)
@click.option("--follow", is_flag=True, help="Keep printing until the run ends.")
@output.common_options
def logs(run: str, step: str | None, follow: bool, file: Path, as_json: bool) -> None:
    """Print the output of RUN's commands, or of one STEP's."""
    folder, trace = find_run(file, run)
    follow = follow and trace.outcome == "running"
    backend.current.wait_out_outages(partial(output.say, to_stderr=True))
    if follow and as_json:
        for _ in following.growing(folder, step, follow=True):
            pass
    elif not follow:
        attempts_of(trace, step)
    pieces = following.growing(folder, step, follow=follow and not as_json)
    if as_json:
        output.print_json(
            [
                {"call_id": each.call_id, "name": each.name, "attempt": each.attempt, "text": text}
                for each, text in pieces
            ]
        )
    elif not _print_pieces(pieces, headed=not step):
        attempts_of(store.load(folder), step)
        output.say(f"{step or 'The run'} printed nothing.", to_stderr=True)


def _print_pieces(pieces: Iterable[tuple[Attempt, str]], *, headed: bool) -> bool:
    last, ended_line = None, True
    for attempt, text in pieces:
        if attempt.call_id != last and (headed or last):
            heading = f"== {label(attempt.name, attempt.item, attempt.attempt)}"
            click.secho(printable(heading if ended_line else f"\n{heading}"), bold=True)
        click.echo(printable(text) if sys.stdout.isatty() else text, nl=False)
        last, ended_line = attempt.call_id, text.endswith("\n")
    if not ended_line:
        click.echo()
    return last is not None
