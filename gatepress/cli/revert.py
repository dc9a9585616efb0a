"""`revert`."""

from pathlib import Path

import click

from gatepress.cli import completion, output
from gatepress.cli.actions import act
from gatepress.service.actions import Revert


@click.command("revert", epilog=output.examples("revert 20270301-0400"))
@click.argument("run", shell_complete=completion.runs)
@output.common_options
def command(run: str, file: Path, as_json: bool) -> int:
    """Take back the commit that RUN published, with a new run.

    It awaits the deploy, and sees that the text is gone from each page that RUN probed. If a later
    commit is in the way, nothing is pushed.
    """
    return act(Revert, run, file, as_json)
