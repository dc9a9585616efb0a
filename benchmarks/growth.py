"""Each size beside a tenth of it. Posts and traces have their own benchmarks."""

import random
from statistics import median

from harness.command import BIN
from harness.sites import NEXT_DAY, Site, git, script, step

from benchmarks.daemon import crowded
from benchmarks.measuring import timed

TIMES = 5


def _run(site, *args, before=lambda: None):
    """Median seconds and peak MiB, after a first time that is not counted."""
    found = [before() or timed([BIN / "gatepress", *args], site.project) for _ in range(TIMES + 1)]
    return median(each[0] for each in found[1:]), max(each[1] for each in found[1:])


def files(site, count):
    site.commit({f"content/{n // 100}/{n}.md": f"# Post {n}\n" * 50 for n in range(count)})
    return _run(site.workflow(draft=NEXT_DAY), "run", "post")


def steps(site, count):
    checks = [step(f"check{n}", "true") for n in range(count)]
    return _run(site.workflow(draft=NEXT_DAY, checks=checks), "run", "post")


def log(site, mebibytes):
    noisy = step("build", f"yes 'A line of a build log' | head -c {mebibytes << 20}")
    return _run(site.workflow(draft=NEXT_DAY, checks=[noisy]), "run", "post")


def workflows(site, count):
    def edit():
        with (site.project / "workflows.yaml").open("a") as file:
            file.write("# An edit\n")

    return _run(crowded(site, count), "validate", before=edit)


def _first_run(site):
    """The remote is one commit ahead, and counts the bytes that it sends."""
    git(site.checkout, "config", "core.compression", "0")
    for number in range(50):
        site.commit({"content/film.bin": random.Random(number).randbytes(10 << 20)})
    site.colleague_pushes({"content/new.md": "New\n"})
    counter = script(site.root / "upload", f'git-upload-pack "$@" | tee -a {site.root}/sent')
    git(site.checkout, "config", "remote.origin.uploadpack", counter)
    seconds, _ = timed([BIN / "run-workflow", "post"], site.workflow().project)
    sent = (site.root / "sent").stat().st_size
    yield (
        "The first run on a checkout with 500 MiB of history",
        f"{sent:,} bytes from the remote, in {seconds:.1f} s",
        "only what is new",
    )


def measure(folder):
    yield from _first_run(Site(folder / "history"))
    for make, size, words in (
        (files, 20_000, "A publish on {:,} files"),
        (steps, 1_000, "A publish with {:,} steps"),
        (log, 500, "A publish that logs {:,} MiB"),
        (workflows, 1_000, "`validate` of {:,} workflows, after an edit"),
    ):
        small, large = (make(Site(folder / f"{make.__name__}{n}"), n) for n in (size // 10, size))
        result = f"{large[0]:.2f} s, {large[0] / small[0]:.1f} times"
        memory = f"; {large[1]:.0f} and {small[1]:.0f} MiB" * (make is log)
        target = "10 times" + "; flat" * (make is log)
        yield f"{words.format(size)}, beside a tenth", result + memory, target
