"""`cancel`."""

from pathlib import Path

import click

from gatepress.cli import completion, output
from gatepress.cli.actions import act
from gatepress.service.actions import Cancel


@click.command("cancel", epilog=output.examples("cancel 20270301-0400"))
@click.argument("run", shell_complete=completion.runs)
@output.common_options
def command(run: str, file: Path, as_json: bool) -> int:
    """End RUN, whether it is running, interrupted or waiting. Its draft is kept.

    The exit code is the run's: 1, or 3 if it had pushed.
    """
    return act(Cancel, run, file, as_json)
