"""One publish beside a plain shell script that does the same."""

from contextlib import contextmanager
from pathlib import Path
from statistics import median

from harness.command import BIN
from harness.hosts import Reply, Server, page
from harness.sites import Site, step, write

from benchmarks.measuring import timed

PAIRS = 30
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


def measure(folder):
    with hosted(folder / "ours") as (ours, _), hosted(folder / "script") as (theirs, host):
        pairs = [
            (
                timed([BIN / "run-workflow", "post"], ours.project),
                timed(["sh", SCRIPT, host.url], theirs.checkout),
            )
            for _ in range(PAIRS + 1)
        ][1:]
        assert len(ours.subjects) == len(theirs.subjects) == PAIRS + 1
    ratio = median(run[0] / script[0] for run, script in pairs)
    run_ms, script_ms = (median(pair[side][0] for pair in pairs) * 1000 for side in (0, 1))
    result = f"{ratio:.1f} times ({run_ms:.0f} ms and {script_ms:.0f} ms)"
    yield "One publish, beside the shell script", result, "5 times"
    yield "Its peak memory", f"{max(run[1] for run, _ in pairs):.0f} MiB", "60 MiB"
