"""`verify`."""

import textwrap
from pathlib import Path

import click

from gatepress.cli import completion, output
from gatepress.history.verify import LIMITS
from gatepress.process.stop import stop_on_signals
from gatepress.service.queries import Queries
from gatepress.service.verify import verify
from gatepress.text.wording import printable


@click.command("verify", epilog=output.examples("verify last --live"))
@click.argument("run", shell_complete=completion.runs)
@click.option("--live", "probes", is_flag=True, help="Also probe the run's pages again.")
@click.option(
    "--repo", type=output.PATH, metavar="PATH", help="A checkout that has the run's commit."
)
@output.common_options
def command(run: str, probes: bool, repo: Path | None, file: Path, as_json: bool) -> int:
    """Check RUN's journal, trace.json and artifacts by their hashes, and against its commit.

    It exits 1 if something was changed, or if --live cannot see a page as the run saw it.
    """
    queries = Queries(file)
    folder = queries.find_run(run)
    with stop_on_signals() as stop:
        checks = verify(queries, folder, repo, probes, stop)
    failed = [each for each in checks if each.result in ("fail", "inconclusive")]
    sound = not failed
    if as_json:
        output.print_json(
            {"run_id": folder.name, "verified": sound, "checks": checks, "limits": LIMITS}
        )
    else:
        for each in checks:
            output.emit(
                f"  {output.painted(each.result, 7)} {printable(f'{each.check:10} {each.message}')}"
            )
        output.emit(f"{output.painted('verified' if sound else 'failed')}: {folder.name}")
        output.say(failed[0].remedy if failed else textwrap.fill(LIMITS, 100))
    return 0 if sound else 1
