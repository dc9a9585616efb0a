"""What the local content gates cost for one new post, as the site grows."""

import random
from statistics import median

from harness.pictures import picture
from harness.sites import Site, step, write

SIZES = (1_000, 10_000)
GATES = ("front_matter", "links", "visual", "duplicate")
ALPHABETS = {
    "English": "etaoinshrdlucmfwyp",
    "Korean": "가나다라마바사아자차카타파하고노도로모보소오",
}


def writer(alphabet):
    rng = random.Random(1)
    longest = 9 if alphabet.isascii() else 3
    words = ["".join(rng.choices(alphabet, k=rng.randint(2, longest))) for _ in range(5000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    pool = rng.choices(words, weights, k=200_000)

    def post(number):
        paragraphs = (" ".join(rng.sample(pool, 70)) + "." for _ in range(10))
        return (
            f"---\ntitle: Post {number}\ndate: 2020-01-01\n---\n\n## Start\n\n"
            + "\n\n".join(paragraphs)
            + "\n"
        )

    return post


def _seconds(folder, size, alphabet):
    site, post = Site(folder), writer(alphabet)
    site.commit(
        {f"content/posts/{n}.md": post(n) for n in range(size)}
        | {"static/a.png": picture(1200, 630)}
    )
    # The last link is the dearest kind: only a search of the whole site can place it.
    links = "\n[a](/posts/7/#start) [b](8.md) ![c](/a.png) [d](/2020/01/post-9/)\n"
    write(site.project, {"new.md": post("new").replace("date:", "cover: /a.png\ndate:") + links})
    copy = step("write", 'cp "$GATEPRESS_PROJECT/new.md" content/posts/new.md')
    site.workflow(draft=[copy], checks=[{"name": gate, "uses": gate} for gate in GATES])
    runs = (site.run("--dry-run", installed=True).ended("dry_run") for _ in range(5))
    return median(
        sum(run.attempts(gate)[0]["duration_ms"] for gate in GATES) / 1000 for run in runs
    )


def measure(folder):
    for language, alphabet in ALPHABETS.items():
        small, large = (_seconds(folder / f"{language}-{size}", size, alphabet) for size in SIZES)
        result = f"{large:.2f} s ({large / small:.1f} times that on {SIZES[0]:,})"
        yield (
            f"Local content gates on {SIZES[1]:,} posts, {language}",
            result,
            "2 s; at most 10 times",
        )
