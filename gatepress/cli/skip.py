"""`skip`."""

from pathlib import Path

import click

from gatepress.cli import completion, output
from gatepress.cli.controls import steer
from gatepress.service.steering import Skip


@click.command("skip", epilog=output.examples("skip notes", "skip notes --slot 2027-03-08 --undo"))
@click.argument("key", shell_complete=completion.keys)
@click.option("--slot", metavar="TIME", help="Its time, or its day.  [default: the next]")
@click.option("--undo", is_flag=True, help="Let it run after all.")
@output.common_options
def command(key: str, slot: str | None, undo: bool, file: Path, as_json: bool) -> None:
    """Skip one slot of the workflow KEY. It ends as `skipped`, and is never caught up."""
    steer(Skip(slot, undo), key, file, as_json)
