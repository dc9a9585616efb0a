"""What the commands that act on one run share."""

from pathlib import Path
from typing import Any

import click

from gatepress.cli import output, progress
from gatepress.engine.outcome import exit_code
from gatepress.process.stop import stop_on_signals
from gatepress.service import commands, executor
from gatepress.service.actions import Action
from gatepress.service.queries import Queries
from gatepress.trace.state import Status

patch_option = click.option(
    "--patch", metavar="ID", help="Only if the run still waits with the patch that has this id."
)


def act(action: type[Action], run: str, file: Path, as_json: bool, **given: Any) -> int:
    queries = Queries(file)
    command = action.on(queries.project, queries.find_run(run), commands.user_here(), **given)
    with stop_on_signals() as stop:
        with progress.shown(queries.project, endings_to_stderr=as_json) as listener:
            trace = executor.execute(command, stop, listener)[-1]
        if as_json:
            output.print_json(trace)
    return exit_code(Status.of(trace), stop.signal)
