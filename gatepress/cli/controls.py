"""What the commands that steer a workflow's schedule share."""

from pathlib import Path

from gatepress.cli import output
from gatepress.service.commands import user_here
from gatepress.service.queries import Queries
from gatepress.service.steering import Control


def steer(control: Control, key: str, file: Path, as_json: bool) -> None:
    steered = control.execute(Queries(file), key, user_here())
    output.say(f"{key}: {steered.message}", to_stderr=as_json)
    if as_json:
        output.print_json(steered)
