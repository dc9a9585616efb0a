"""`daemon`."""

from contextlib import nullcontext
from pathlib import Path

import click

from gatepress import cluster
from gatepress.cli import output
from gatepress.cli.serve import allow_host, beside_the_daemon
from gatepress.errors import UsageError


@click.command("daemon", epilog=output.examples("daemon --http 127.0.0.1:8640"))
@click.option("--http", "where", metavar="HOST:PORT", help="Also serve the page and the API there.")
@allow_host
@output.common_options
def command(where: str | None, names: tuple[str, ...], file: Path, as_json: bool) -> None:
    """Run each workflow at its slots, until SIGTERM or Ctrl-C.

    It reloads the file when that changes, and on SIGHUP. With --json it logs one JSON object a
    line on stdout. With $GATEPRESS_DATABASE_URL it only enqueues, and workers do the runs.
    """
    from gatepress.schedule.daemon import serve
    from gatepress.schedule.log import Log

    if names and where is None:
        raise UsageError("--allow-host is for the page.", "Add --http HOST:PORT.")
    file = output.project_folder(file) / file.name
    log, runner = Log(as_json), None
    if cluster.is_configured():
        from gatepress.cluster.enqueuer import Enqueuer

        runner = Enqueuer(file, log)
    with nullcontext() if where is None else beside_the_daemon(file, where, names):
        serve(file, log, runner)
