"""`resume` and `cancel`."""

from collections.abc import Callable
from pathlib import Path

import click

from gatepress import cluster
from gatepress.cli import completing, output, watching
from gatepress.engine import endings, requests
from gatepress.engine.turns import Watcher
from gatepress.process.stop import Stop, stop_on_signals
from gatepress.trace.model import Trace
from gatepress.trace.store import Store

Request = Callable[[Path, Path, Stop, Watcher], Trace]


@click.command(epilog=output.examples("resume last"))
@click.argument("run", shell_complete=completing.runs)
@output.common_options
def resume(run: str, file: Path, as_json: bool) -> int:
    """Finish the interrupted RUN, under its own id.

    For a run that failed after its push, repeat the deploy wait and the probes. For one that waits
    for a pull request, see whether that is merged.
    """
    return ask(lambda desk: desk.resume, run, file, as_json)


@click.command(epilog=output.examples("cancel 20270301-0400"))
@click.argument("run", shell_complete=completing.runs)
@output.common_options
def cancel(run: str, file: Path, as_json: bool) -> int:
    """End RUN, whether it is running, interrupted or waiting. Its draft is kept.

    The exit code is the run's: 1, or 3 if it had pushed.
    """
    return ask(lambda desk: desk.cancel, run, file, as_json)


def ask(choose: Callable[[requests.Desk], Request], run: str, file: Path, as_json: bool) -> int:
    project = output.project_folder(file)
    request = choose(cluster.desk_for(project))
    folder = Store(project).find(run)
    with stop_on_signals() as stop:
        with watching.watch(project, endings_to_stderr=as_json) as watcher:
            trace = request(project, folder, stop, watcher)
        if as_json:
            output.print_json(trace)
    return endings.exit_code(trace, stop.signal)
