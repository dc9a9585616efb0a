"""The daemon with 1,000 workflows: its size, its start, its punctuality, and 1,000 runs."""

import time
from statistics import median

import psutil
from harness.daemons import Daemon
from harness.sites import NEXT_DAY, Site, step

from benchmarks.measuring import seconds

WORKFLOWS = 1000
RUNS = 1000
STARTS = 5
FIRINGS = 15


def crowded(site, count=WORKFLOWS, **own):
    """Publishing workflows, each with a cron schedule of its own that is hours away."""
    hour = time.gmtime().tm_hour
    idle = {
        f"site{n}": site.definition(
            schedule=f"{n % 60} {(hour + 3 + n // 60) % 24} * * *",
            draft=[dict(each) for each in NEXT_DAY],
            checks=[step(name, f"npm run {name}") for name in ("lint", "build")],
            probes=[{"name": "page", "url": f"http://127.0.0.1/{n}/{{{{ steps.day.next }}}}"}],
        )
        for n in range(count - len(own))
    }
    return site.workflows(**own, **idle)


def resident(daemon, *, with_children):
    process = psutil.Process(daemon.process.pid)
    family = [process, *(process.children(recursive=True) if with_children else [])]
    return sum(each.memory_info().rss for each in family) / 2**20


def starting(site):
    crowded(site, post=site.definition(draft=NEXT_DAY))
    ready, moving, sizes = [], [], []
    for _ in range(STARTS):
        site.die_at("call_started whitespace")
        began = time.time()
        with Daemon(site) as daemon:
            ready.append(seconds(daemon.wait_for("ready")["time"]) - began)
            moving.append(seconds(daemon.wait_for("step")["time"]) - began)
            daemon.wait_for("run_finished", outcome="success")
            time.sleep(3)
            sizes.append(resident(daemon, with_children=True))
    yield f"Idle daemon with {WORKFLOWS:,} workflows", f"{max(sizes):.0f} MiB", "55 MiB"
    yield "From its start to ready", f"{median(ready):.2f} s (worst {max(ready):.2f} s)", "2 s"
    result = f"{median(moving):.2f} s (worst {max(moving):.2f} s)"
    yield "From its start to an interrupted run's first finished step", result, "2 s"


def firing(site):
    crowded(site, post=site.definition(draft=NEXT_DAY, schedule="every 4s"))
    with Daemon(site) as daemon:
        daemon.wait_for("run_finished", FIRINGS + 1, patience=600)
    traces = site.traces()[1:]
    late = [1000 * (seconds(t["started_at"]) - seconds(t["trigger"]["slot"])) for t in traces]
    result = f"{median(late):.0f} ms (worst {max(late):.0f} ms)"
    yield "From a slot to its run's first journal line", result, "50 ms"


def enduring(site):
    ticking = {"schedule": "every 1s", "checks": [step("ok", "true")]}
    crowded(site, **{f"tick{n}": dict(ticking) for n in range(4)})
    with Daemon(site) as daemon:
        sizes = []
        for runs in (RUNS // 10, RUNS + RUNS // 10):
            daemon.wait_for("run_finished", runs, outcome="success", patience=3600)
            sizes.append(resident(daemon, with_children=False))
    yield (
        f"The daemon before and after {RUNS:,} runs",
        "{:.1f} and {:.1f} MiB".format(*sizes),
        "flat",
    )


def measure(folder):
    for part in (starting, firing, enduring):
        yield from part(Site(folder / part.__name__))
