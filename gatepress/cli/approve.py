"""`approve`."""

from pathlib import Path

import click

from gatepress.cli import completion, output
from gatepress.cli.actions import act
from gatepress.service.commands import Approve


@click.command("approve", epilog=output.examples("approve last"))
@click.argument("run", shell_complete=completion.runs)
@output.common_options
def command(run: str, file: Path, as_json: bool) -> int:
    """Approve the patch that RUN waits with, and carry the run on."""
    return act(Approve, run, file, as_json)
