"""`approve`."""

from pathlib import Path

import click

from gatepress.cli import completion, output
from gatepress.cli.actions import act, patch_option
from gatepress.service.actions import Approve


@click.command("approve", epilog=output.examples("approve last --patch 353340afac697c0e"))
@click.argument("run", shell_complete=completion.runs)
@patch_option
@output.common_options
def command(run: str, patch: str | None, file: Path, as_json: bool) -> int:
    """Approve the patch that RUN waits with, and carry the run on."""
    return act(Approve, run, file, as_json, patch=patch)
