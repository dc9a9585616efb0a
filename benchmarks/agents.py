"""What the sandbox adds to a step, and what 10,000 tool calls do to a run and its page."""

import shutil
import time
from statistics import median

from harness.agents import WRITES, drafting
from harness.command import BIN
from harness.serving import Served
from harness.sites import NEXT_DAY, Site, step
from playwright.sync_api import sync_playwright

from benchmarks.measuring import timed

_CALLS = """
for n in range({}): call('execute', f'grep -rn word{{n}}', dict(command=f'grep -rn word{{n}}'))
"""


def _sandbox(site):
    checks = [step("free", "true"), step("confined", "true", sandbox=True)]
    site.workflow(draft=NEXT_DAY, checks=checks)
    runs = [site.run(installed=True).ended("success") for _ in range(11)][1:]
    added = [
        run.attempts("confined")[0]["duration_ms"] - run.attempts("free")[0]["duration_ms"]
        for run in runs
    ]
    yield (
        "What the sandbox adds to a step",
        f"{median(added):.0f} ms (worst {max(added)} ms)",
        "1 s",
    )


def _busy(site, count):
    drafting(site, _CALLS.format(count) + WRITES, policy={"deny": ["execute git push*"]})
    return timed([BIN / "run-workflow", "post"], site.project)


def _page(site):
    """Seconds until the run's page has loaded, and one of its calls has been opened."""
    url, times = f"{Served(site).url}/runs/last", []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for _ in range(5):
            began = time.perf_counter()
            page.goto(url)
            page.locator(".tools summary").first.click()
            times.append(time.perf_counter() - began)
    site.close()
    return median(times)


def measure(folder):
    yield from _sandbox(Site(folder / "sandbox"))
    few, many = Site(folder / "few"), Site(folder / "many")
    (_, small), (seconds, large) = _busy(few, 1_000), _busy(many, 10_000)
    result = f"{seconds:.1f} s; {large:.0f} and {small:.0f} MiB"
    yield "A run with 10,000 tool calls, beside a tenth", result, "flat memory"
    result = f"{_page(many):.2f} s and {_page(few):.2f} s"
    yield "Loading its page in Chromium and opening a call, beside a tenth", result, "usable"
