"""`daemon`, `worker` and `next`."""

from contextlib import nullcontext
from itertools import islice
from pathlib import Path

import click

from gatepress import clock, cluster
from gatepress.cli import completing, output, serving
from gatepress.errors import BadValue, UsageError
from gatepress.text.schedules import parse_schedule, parse_time, zone_named


@click.command(epilog=output.examples("daemon --http 127.0.0.1:8640"))
@click.option("--http", "where", metavar="HOST:PORT", help="Also serve the page and the API there.")
@serving.allow_host
@output.common_options
def daemon(where: str | None, names: tuple[str, ...], file: Path, as_json: bool) -> None:
    """Run each workflow at its slots, until SIGTERM or Ctrl-C.

    It reloads the file when that changes, and on SIGHUP. With --json it logs one JSON object a
    line on stdout. With $GATEPRESS_DATABASE_URL it only enqueues, and workers do the runs.
    """
    from gatepress.schedule.daemon import serve
    from gatepress.schedule.log import Log

    if names and where is None:
        raise UsageError("--allow-host is for the page.", "Add --http HOST:PORT.")
    file = output.project_folder(file) / file.name
    log, staff = Log(as_json), None
    if cluster.is_named():
        from gatepress.cluster.enqueuing import Enqueuer

        staff = Enqueuer(file, log)
    with nullcontext() if where is None else serving.beside_the_daemon(file, where, names):
        serve(file, log, staff)


@click.command(epilog=output.examples("worker --concurrency 4"))
@click.option(
    "--concurrency",
    type=click.IntRange(1, 500),
    default=1,
    show_default=True,
    metavar="N",
    help="How many runs at a time.",
)
@output.common_options
def worker(concurrency: int, file: Path, as_json: bool) -> None:
    """Take runs from the queue at $GATEPRESS_DATABASE_URL, until SIGTERM or Ctrl-C.

    It uses its own copy of the project, and its own environment's secrets. With --json it logs one
    JSON object a line on stdout.
    """
    if not cluster.is_named():
        raise UsageError(
            f"A worker needs a database, and {cluster.VARIABLE} is not set.",
            "Set it to a postgresql:// URL. On one machine, `gatepress daemon` is enough.",
        )
    from gatepress.cluster.worker import serve

    serve(output.project_folder(file) / file.name, concurrency, as_json=as_json)


@click.command(name="next", epilog=output.examples("next notes --count 3"))
@click.argument("key", shell_complete=completing.keys)
@click.option("--from", "start", metavar="TIME", help="Start after this time.  [default: now]")
@click.option("--count", type=click.IntRange(1, 100_000), default=5, metavar="N", help="How many.")
@output.common_options
def next_slots(key: str, start: str | None, count: int, file: Path, as_json: bool) -> None:
    """Print the coming slots of the workflow KEY, in its time zone."""
    from gatepress.workflow import loader

    workflow = loader.load(file).workflow(key)
    if not workflow.schedule:
        raise UsageError(f'The workflow "{key}" has no `schedule`.', "Give it one.")
    zone = zone_named(workflow.timezone)
    try:
        moment = clock.now() if start is None else parse_time(start, zone)
    except BadValue as error:
        raise UsageError(f"--from: {error.message}", error.remedy) from None
    coming = parse_schedule(workflow.schedule, workflow.timezone).after(moment)
    slots = [slot.astimezone(zone) for slot in islice(coming, count)]
    if as_json:
        output.print_json([slot.isoformat() for slot in slots])
    else:
        lines = [f"{slot.isoformat()}  {slot:%a %Z}" for slot in slots]
        output.say("\n".join(lines) or f"{key} has no slot left.")
