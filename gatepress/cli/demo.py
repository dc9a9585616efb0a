"""`demo`."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import click

from gatepress.cli import explaining, output, watching
from gatepress.demo import host, project
from gatepress.engine import endings, requests
from gatepress.engine.plan import make_plan
from gatepress.errors import Stopped
from gatepress.process.stop import stop_on_signals
from gatepress.trace.store import Store


@click.command(epilog=output.examples("demo --serve"))
@click.argument("folder", metavar="[DIR]", type=output.PATH, default=Path("gatepress-demo"))
@click.option("--serve", is_flag=True, help="Keep the host up afterwards, until Ctrl-C.")
@output.common_options
def demo(folder: Path, serve: bool, file: Path, as_json: bool) -> int:
    """Build a site, a remote and a host in DIR, and publish the next post to them.

    It needs no network or account. DIR is ./gatepress-demo by default.
    """
    # The site's checks are Python scripts, and this Python is sure to exist.
    os.environ["PATH"] = os.pathsep.join(
        [os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]
    )
    with stop_on_signals() as stop, project.opened(folder.resolve(), stop) as built:
        with host.serving(built) as address:
            output.say(
                f"The demo's site is {built.site}, with unfinished edits in it.\n"
                f"Its host is {address}, and deploys {host.DELAY:g}s after a push.\n",
                to_stderr=True,
            )
            plan = make_plan(built.project, project.WORKFLOW, variables={"site": address})
            with watching.watch(plan.project, endings_to_stderr=True) as watcher:
                trace = requests.run(plan, stop, watcher)[-1]
            if as_json:
                output.print_json(trace)
            else:
                where = Store(plan.project).root / trace.workflow_key / trace.run_id
                output.emit("\n".join(["", *explaining.run(trace, where)]))
            if serve and not stop.signal:
                output.say(f"\nServing {address} until Ctrl-C.", to_stderr=True)
                with suppress(Stopped):
                    stop.sleep(float("inf"))
        return endings.exit_code(trace, stop.signal)
