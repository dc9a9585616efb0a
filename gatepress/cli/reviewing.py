"""`approve` and `reject`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from gatepress.cli import completing, output
from gatepress.cli.continuing import ask


@click.command(epilog=output.examples("approve last"))
@click.argument("run", shell_complete=completing.runs)
@output.common_options
def approve(run: str, file: Path, as_json: bool) -> int:
    """Approve the patch that RUN waits with, and carry the run on."""
    return ask(lambda desk: partial(desk.review, approved=True), run, file, as_json)


@click.command(epilog=output.examples('reject last --feedback "Shorter, and no emoji" --remember'))
@click.argument("run", shell_complete=completing.runs)
@click.option("--feedback", metavar="TEXT", help="Why, or what to change.")
@click.option("--remember", is_flag=True, help="Also make the feedback a rule of this workflow.")
@output.common_options
def reject(run: str, feedback: str | None, remember: bool, file: Path, as_json: bool) -> int:
    """Reject the patch that RUN waits with. The run is cancelled, and its draft is kept.

    If the workflow has `repair`, --feedback sends the draft back to the model or the agent
    instead, and the run waits again with the new draft.
    """
    answer: dict[str, Any] = {"approved": False, "feedback": feedback, "remember": remember}
    return ask(lambda desk: partial(desk.review, **answer), run, file, as_json)
