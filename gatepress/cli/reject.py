"""`reject`."""

from pathlib import Path

import click

from gatepress.cli import completion, output
from gatepress.cli.actions import act, patch_option
from gatepress.service.actions import Reject


@click.command(
    "reject", epilog=output.examples('reject last --feedback "Shorter, and no emoji" --remember')
)
@click.argument("run", shell_complete=completion.runs)
@click.option("--feedback", metavar="TEXT", help="Why, or what to change.")
@click.option("--remember", is_flag=True, help="Also make the feedback a rule of this workflow.")
@patch_option
@output.common_options
def command(
    run: str, feedback: str | None, remember: bool, patch: str | None, file: Path, as_json: bool
) -> int:
    """Reject the patch that RUN waits with. The run is cancelled, and its draft is kept.

    If the workflow has `repair`, --feedback sends the draft back to the model or the agent
    instead, and the run waits again with the new draft.
    """
    return act(Reject, run, file, as_json, feedback=feedback, remember=remember, patch=patch)
