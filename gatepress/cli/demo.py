"""`demo`."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import click

from gatepress.cli import output, progress, show
from gatepress.demo import host, project
from gatepress.engine.outcome import exit_code
from gatepress.errors import Stopped
from gatepress.process.stop import stop_on_signals
from gatepress.service import commands
from gatepress.trace.state import Status
from gatepress.trace.store import Store


@click.command("demo", epilog=output.examples("demo --serve", "demo --agent"))
@click.argument("folder", metavar="[DIR]", type=output.PATH, default=Path("gatepress-demo"))
@click.option("--serve", is_flag=True, help="Keep the host up afterwards, until Ctrl-C.")
@click.option(
    "--agent", is_flag=True, help="Have a scripted agent write it, and be refused a call."
)
@output.common_options
def command(folder: Path, serve: bool, agent: bool, file: Path, as_json: bool) -> int:
    """Build a site, a remote and a host in DIR, and publish the next post to them.

    It needs no network or account. DIR is ./gatepress-demo by default.
    """
    # The site's checks are Python scripts, and this Python is sure to exist.
    os.environ["PATH"] = os.pathsep.join(
        [os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]
    )
    with (
        stop_on_signals() as stop,
        project.opened(folder.resolve(), stop, with_agent=agent) as built,
    ):
        with host.serving(built) as address:
            output.say(
                f"The demo's site is {built.site}, with unfinished edits in it.\n"
                f"Its host is {address}, and deploys {host.DELAY:g}s after a push.\n",
                to_stderr=True,
            )
            if agent:
                label = "The agent here follows a script. It has no model, and no sandbox.\n"
                output.say(label, to_stderr=True)
            [run] = commands.runs(built.project, [built.workflow], variables={"site": address})
            with progress.shown(run.project, endings_to_stderr=True) as listener:
                trace = run.execute(stop, listener)[-1]  # Here, even if a cluster is named.
            if as_json:
                output.print_json(trace)
            else:
                where = Store(run.project).root / trace.workflow_key / trace.run_id
                output.emit("\n".join(["", *show.explain_run(trace, where)]))
            if serve and not stop.signal:
                output.say(f"\nServing {address} until Ctrl-C.", to_stderr=True)
                with suppress(Stopped):
                    stop.sleep(float("inf"))
        return exit_code(Status.of(trace), stop.signal)
