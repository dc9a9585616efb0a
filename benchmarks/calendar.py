"""Looking ahead at a long queue, with the installed command."""

from datetime import date, timedelta
from statistics import median

from harness.command import BIN
from harness.queues import queued
from harness.sites import Site

from benchmarks.content import ALPHABETS, writer
from benchmarks.measuring import timed

DRAFTS = 1_000


def measure(folder):
    site, post, first = Site(folder), writer(ALPHABETS["English"]), date(2026, 1, 1)
    drafts = {
        f"_queue/{n}.md": post(n).replace("2020-01-01", str(first + timedelta(days=n)))
        for n in range(DRAFTS)
    }
    queued(site, drafts)
    first_time, *later = (timed([BIN / "gatepress", "calendar"], site.project)[0] for _ in range(8))
    assert site.gatepress("calendar", "--json").json[0]["draft"] == "_queue/0.md"
    result = f"{median(later):.2f} s ({first_time:.2f} s the first time, with its clone)"
    yield f"`calendar` with {DRAFTS:,} queued drafts", result, "1 s"
