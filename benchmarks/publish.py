"""One publish beside a plain shell script that does the same."""

import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from harness.command import BIN
from harness.daemons import Daemon
from harness.hosts import Reply, Server, page
from harness.sites import Site, step, write

from benchmarks.measuring import seconds, timed

PAIRS, SLOTS = 30, 15
LIBRARIES = "import click, msgspec, git, httpcore, selectolax.lexbor, sys;"
LIBRARIES += "sys.modules['httpx._main'] = None; import httpx"
SCRIPT = Path(__file__).with_suffix(".sh")
POST = "# Day {{ steps.day.next }}\n\nThe notes of day {{ steps.day.next }}.\n"


@contextmanager
def hosted(folder, **keys):
    """A site whose host serves each push at once, so that no waiting hides the overhead."""
    site = Site(folder)
    with Server() as host:
        host.routes["/version.txt"] = lambda _: Reply((site.remote / "refs/heads/main").read_text())
        host.routes["*"] = lambda request: page(site.published(f"content{request.path}.md"))
        write(site.project, {"post.j2": POST})
        site.workflow(
            repo={"path": "../site", "branch": "main"},
            draft=[
                {"name": "day", "uses": "series", "pattern": "content/day{n}.md"},
                {
                    "name": "post",
                    "uses": "template",
                    "template": "post.j2",
                    "to": "{{ steps.day.path }}",
                },
            ],
            checks=[step(name, "true") for name in ("format", "lint", "build")],
            deploy={"uses": "version_url", "url": f"{host.url}/version.txt", "interval": "100ms"},
            probes=[{"name": "page", "url": host.url + "/day{{ steps.day.next }}", "fresh": True}],
            **keys,
        )
        yield site, host


def beside(pairs):
    """The median of the pairs' ratios, and of each side."""
    ours, theirs = (median(pair[side] for pair in pairs) * 1000 for side in (0, 1))
    ratio = median(first / second for first, second in pairs)
    return f"{ratio:.1f} times ({ours:.0f} ms and {theirs:.0f} ms)"


def _from_cold(folder):
    with (
        hosted(folder / "ours") as (ours, _),
        hosted(folder / "filtered") as (filtered, _),
        hosted(folder / "script") as (theirs, host),
    ):
        write(filtered.project, {"post.j2": POST.replace(" }}", " | int }}")})
        rounds = [
            (
                timed([BIN / "run-workflow", "post"], ours.project),
                timed([sys.executable, "-c", LIBRARIES], ours.project),
                timed([BIN / "run-workflow", "post"], filtered.project),
                timed(["sh", SCRIPT, host.url], theirs.checkout),
            )
            for _ in range(PAIRS + 1)
        ][1:]
        assert len(ours.subjects) == len(theirs.subjects) == PAIRS + 1
    result = beside([(run[0], script[0]) for run, _, _, script in rounds])
    yield "One publish, beside the shell script", result, "4 times"
    result = beside([(run[0], script[0]) for _, _, run, script in rounds])
    yield "The same with a filter in its template, which loads Jinja", result, "4 times"
    floor = beside([(imports[0] + script[0], script[0]) for _, imports, _, script in rounds])
    yield "Importing its libraries and then running the script, beside the script", floor, "none"


def _in_the_daemon(folder):
    with (
        hosted(folder / "daemon", schedule="every 3s") as (ours, _),
        hosted(folder / "other") as (theirs, host),
        Daemon(ours) as daemon,
    ):
        scripts = []
        for count in range(1, SLOTS + 2):
            daemon.wait_for("run_finished", count, outcome="success")
            time.sleep(1.5)  # The next slot's helper has loaded by then.
            scripts.append(timed(["sh", SCRIPT, host.url], theirs.checkout)[0])
    runs = [seconds(t["finished_at"]) - seconds(t["trigger"]["slot"]) for t in ours.traces()]
    pairs = list(zip(runs, scripts, strict=False))[1:]
    yield "From a slot to its finished publish in the daemon, beside it", beside(pairs), "2.5 times"


def measure(folder):
    yield from _from_cold(folder)
    yield from _in_the_daemon(folder)
