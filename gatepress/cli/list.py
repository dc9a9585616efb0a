"""`list`."""

import typing
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import click
import msgspec

from gatepress.cli import completion, output, readers
from gatepress.errors import BlastRadius, FailurePoint, Recoverability
from gatepress.history.search import Filter
from gatepress.text.wording import printable, shortened
from gatepress.trace.model import Outcome

_USUALLY_SHOWN = 50
_CLASSES = [
    each for kind in (FailurePoint, Recoverability, BlastRadius) for each in typing.get_args(kind)
]


@click.command("list", epilog=output.examples("list notes --outcome failed --since 7d"))
@click.argument("key", required=False, shell_complete=completion.keys)
@click.option(
    "--outcome",
    "outcomes",
    multiple=True,
    type=click.Choice(typing.get_args(Outcome)),
    metavar="OUTCOME",
    help="Only runs that ended so. Repeat it for several.",
)
@click.option(
    "--class",
    "classes",
    multiple=True,
    type=click.Choice(_CLASSES),
    metavar="CLASS",
    help="Only failures with this point, recoverability or blast radius.",
)
@click.option("--since", metavar="TIME", help="Only runs from this time, or this long ago (7d).")
@click.option("--until", metavar="TIME", help="Only runs up to this time.")
@click.option("--commit", metavar="SHA", help="Only runs whose commit starts so.")
@click.option(
    "--text", metavar="TEXT", help="Only runs with this in their summary, failure or files."
)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help="Only the newest N runs.  [default: 50, or all with --json]",
)
@output.common_options
def command(
    limit: int | None, since: str | None, until: str | None, file: Path, as_json: bool, **given: Any
) -> None:
    """List runs, newest first: all of them, or those of the workflow KEY."""
    with readers.queries(file) as queries:
        wanted = queries.filter(since=since, until=until, **given)
        document = queries.runs(wanted, limit or (None if as_json else _USUALLY_SHOWN + 1))
    if as_json:
        readers.warn_of_unknown(file, wanted.key)
        with suppress(OSError):
            click.echo(document)
        return
    rows = msgspec.json.decode(document)
    if not rows:
        output.say(
            readers.no_runs(file, wanted.key)
            if wanted == Filter(key=wanted.key)
            else "No run fits."
        )
    _print(rows[: limit or _USUALLY_SHOWN])
    if len(rows) > (limit or _USUALLY_SHOWN):
        output.say("There are older runs: see --limit and --until.", to_stderr=True)


def _dry(row: dict[str, Any]) -> str:
    return "Dry run: " if row["dry_run"] and row["outcome"] != "dry_run" else ""


def _print(rows: list[dict[str, Any]]) -> None:
    key_width = max((len(row["workflow_key"]) for row in rows), default=0)
    outcome_width = max((len(row["outcome"]) for row in rows), default=0)
    for row in rows:
        start = datetime.fromisoformat(row["started_at"]).astimezone()
        output.emit(
            printable(f"{row['run_id']}  {start:%a %H:%M}  {row['workflow_key']:{key_width}}  ")
            + output.painted(row["outcome"], outcome_width)
            + printable(f"  {_dry(row)}{shortened(row['summary'], 120)}")
        )
