"""What the worktree costs on a large site."""

from statistics import median

from harness.sites import NEXT_DAY, Site

FILES = 20_000


def measure(folder):
    site = Site(folder)
    site.commit({f"content/{n // 100}/{n}.md": f"# Post {n}\n" * 50 for n in range(FILES)})
    site.workflow(draft=NEXT_DAY)
    first, second, *later = (
        site.run().ended("success").attempts("isolate")[0]["duration_ms"] for _ in range(7)
    )
    yield f"Isolation on {FILES:,} files, first run", f"{first} ms", "none"
    yield "The same, second run", f"{second} ms (later ones: {median(later):.0f} ms)", "1 s"
