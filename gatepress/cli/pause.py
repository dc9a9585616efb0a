"""`pause`."""

from pathlib import Path

import click

from gatepress.cli import completion, output
from gatepress.cli.controls import steer
from gatepress.service.steering import Pause


@click.command("pause", epilog=output.examples("pause notes --until 2027-01-10 --reason Holiday"))
@click.argument("key", shell_complete=completion.keys)
@click.option("--until", metavar="TIME", help="A time, the pause's last day, or a length: 7d.")
@click.option("--reason", metavar="TEXT", help="Why, for `status` and each skipped run to say.")
@output.common_options
def command(key: str, until: str | None, reason: str | None, file: Path, as_json: bool) -> None:
    """Pause the workflow KEY. Its slots end as `skipped`, and are never caught up.

    A run with no slot still goes ahead, and one that is at work is not stopped.
    """
    steer(Pause(until, reason), key, file, as_json)
