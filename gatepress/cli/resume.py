"""`resume`."""

from pathlib import Path

import click

from gatepress.cli import completion, output
from gatepress.cli.actions import act
from gatepress.service.actions import Resume


@click.command("resume", epilog=output.examples("resume last"))
@click.argument("run", shell_complete=completion.runs)
@output.common_options
def command(run: str, file: Path, as_json: bool) -> int:
    """Finish the interrupted RUN, under its own id.

    For a run that failed after its push, repeat the deploy wait and the probes. For one that waits
    for a pull request, see whether that is merged. For one that succeeded, send the announcements
    that failed.
    """
    return act(Resume, run, file, as_json)
