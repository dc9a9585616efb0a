"""`logs`."""

import codecs
import sys
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import click

from gatepress.cli import completion, output
from gatepress.cli.progress import label
from gatepress.service.evidence import attempts_of
from gatepress.service.queries import Queries
from gatepress.text.wording import printable
from gatepress.trace import backend, journal, store
from gatepress.trace.model import Attempt

_PAUSE = 0.1


@click.command("logs", epilog=output.examples("logs last build --follow"))
@click.argument("run", shell_complete=completion.runs)
@click.argument("step", required=False)
@click.option("--follow", is_flag=True, help="Keep printing until the run ends.")
@output.common_options
def command(run: str, step: str | None, follow: bool, file: Path, as_json: bool) -> None:
    """Print the output of RUN's commands, or of one STEP's."""
    trace = store.load(folder := Queries(file).find_run(run))
    follow = follow and trace.outcome == "running"
    backend.current.wait_out_outages(partial(output.say, to_stderr=True))
    if follow and as_json:
        for _ in _output(folder, step, follow=True):
            pass
    elif not follow:
        attempts_of(trace, step)
    pieces = _output(folder, step, follow=follow and not as_json)
    if as_json:
        output.print_json(
            [
                {"call_id": each.call_id, "name": each.name, "attempt": each.attempt, "text": text}
                for each, text in pieces
            ]
        )
    elif not _print_pieces(pieces, headed=not step):
        attempts_of(store.load(folder), step)
        output.say(f"{step or 'The run'} printed nothing.", to_stderr=True)


def _print_pieces(pieces: Iterable[tuple[Attempt, str]], *, headed: bool) -> bool:
    last, ended_line = None, True
    for attempt, text in pieces:
        if attempt.call_id != last and (headed or last):
            heading = f"== {label(attempt.name, attempt.item, attempt.attempt)}"
            click.secho(printable(heading if ended_line else f"\n{heading}"), bold=True)
        click.echo(printable(text) if sys.stdout.isatty() else text, nl=False)
        last, ended_line = attempt.call_id, text.endswith("\n")
    if not ended_line:
        click.echo()
    return last is not None


def _output(folder: Path, step: str | None, *, follow: bool) -> Iterator[tuple[Attempt, str]]:
    """Each attempt's output in pieces, until the run ends if it is followed."""
    read: dict[Path, int] = {}
    decoders: dict[Path, codecs.IncrementalDecoder] = {}
    attempts: list[Attempt] = []
    size = None
    while True:
        alive = follow and journal.has_writer(folder)
        if follow:
            backend.current.fetch(folder)
        if size != (size := (folder / journal.FILE_NAME).stat().st_size if follow else 0):
            attempts = [a for a in store.load(folder).steps if step in (None, a.name, a.call_id)]
        for attempt in attempts:
            for log in store.logs_of(folder, attempt.call_id):
                with log.open("rb") as stream:
                    stream.seek(read.get(log, 0))
                    data, read[log] = stream.read(), stream.tell()
                decoder = decoders.setdefault(log, codecs.getincrementaldecoder("utf-8")("replace"))
                if text := decoder.decode(data, not alive):
                    yield attempt, text
        if not alive:
            return
        time.sleep(_PAUSE)
