"""`unpause`."""

from pathlib import Path

import click

from gatepress.cli import completion, output
from gatepress.cli.controls import steer
from gatepress.service.steering import Unpause


@click.command("unpause", epilog=output.examples("unpause notes"))
@click.argument("key", shell_complete=completion.keys)
@output.common_options
def command(key: str, file: Path, as_json: bool) -> None:
    """End the pause of the workflow KEY."""
    steer(Unpause(), key, file, as_json)
