"""`next`."""

from itertools import islice
from pathlib import Path

import click

from gatepress import clock
from gatepress.cli import completion, output
from gatepress.errors import BadArgument, BadValue, UsageError
from gatepress.text.schedules import parse_schedule, parse_time, zone_named
from gatepress.workflow import loader


@click.command("next", epilog=output.examples("next notes --count 3"))
@click.argument("key", shell_complete=completion.keys)
@click.option("--from", "start", metavar="TIME", help="Start after this time.  [default: now]")
@click.option("--count", type=click.IntRange(1, 100_000), default=5, metavar="N", help="How many.")
@output.common_options
def command(key: str, start: str | None, count: int, file: Path, as_json: bool) -> None:
    """Print the coming slots of the workflow KEY, in its time zone."""
    workflow = loader.load(file).workflow(key)
    if not workflow.schedule:
        raise UsageError(f'The workflow "{key}" has no `schedule`.', "Give it one.")
    zone = zone_named(workflow.timezone)
    try:
        moment = clock.now() if start is None else parse_time(start, zone)
    except BadValue as error:
        raise BadArgument("from", error.message, error.remedy) from None
    coming = parse_schedule(workflow.schedule, workflow.timezone).after(moment)
    slots = [slot.astimezone(zone) for slot in islice(coming, count)]
    if as_json:
        output.print_json([slot.isoformat() for slot in slots])
    else:
        lines = [f"{slot.isoformat()}  {slot:%a %Z}" for slot in slots]
        output.say("\n".join(lines) or f"{key} has no slot left.")
