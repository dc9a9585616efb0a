"""A Hugo site with pictures and a queue, and a run in each state that has a page of its own."""

import io
import math

from PIL import Image, ImageDraw

from harness.hosts import BuildingHost
from harness.queues import COMMIT, NIGHTLY, QUEUE
from harness.sites import step

_LAYOUT = """<!doctype html><html lang="en"><meta charset="utf-8"><title>{{ .Title }}</title>
<meta name="viewport" content="width=device-width"><link rel="stylesheet" href="/site.css">
<header>Harbour Notes</header><h1>{{ .Title }}</h1>{{ .Content }}</html>"""
_STYLE = """body{max-width:38rem;margin:auto;padding:0 1rem;font:18px/1.55 Georgia,serif;
background:#fbf7ef;color:#2b2620}h1{line-height:1.15;margin:.8rem 0}img{width:100%}
header{padding:.7rem 0;border-bottom:1px solid #d9cfbd;color:#9a4a1e;letter-spacing:.08em}"""
_POSTS = (
    ("tides", "Reading the tide tables", "The harbour office prints them anew each spring."),
    ("nets", "How nets are mended", "A needle, a gauge and a whole winter of evenings."),
    ("fog", "A week of fog", "The horn sounded for six days. {{< foghorn >}}"),
    ("ships", "Eleven ships at dusk", "The keeper counted eleven, and one carried no light."),
    ("herons", "Herons on the mudflats", "They stand for an hour, and strike in a blink."),
    ("ferry", "The last ferry", "It leaves at ten, with or without the postman."),
    ("market", "Fish market, five o'clock", "Prices are sung here, and never written down."),
    ("ice", "When the basin froze", "Old people still tell of walking to the island."),
)


def seascape(hour):
    image = Image.new("RGB", (760, 380))
    draw = ImageDraw.Draw(image)
    for y in range(240):
        draw.line([0, y, 760, y], (70 + y * 3 // 4, 80 + y // 3 + hour * 4, 150 - y // 6))
    draw.ellipse([160 + hour * 50, 170, 260 + hour * 50, 270], (255, 226, 160))
    for row in range(5):
        crest = [(x, 240 + row * 28 + row * 2 * math.sin(x / 30 + row)) for x in range(0, 761, 4)]
        draw.polygon([*crest, (760, 380), (0, 380)], (40 - row * 6, 80 - row * 9, 120 - row * 11))
    draw.polygon([(560, 232), (600, 140), (600, 232)], (250, 244, 230))
    draw.polygon([(540, 236), (640, 236), (622, 254), (556, 254)], (40, 30, 30))
    image.save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


def magazine(site):
    """The host, which the caller must start."""
    files = {
        "hugo.toml": 'baseURL = "/"\ndisableKinds = ["taxonomy", "term", "rss", "sitemap"]',
        "layouts/single.html": _LAYOUT,
        "layouts/list.html": _LAYOUT,
        "static/site.css": _STYLE,
        "content/index.md": None,
        ".gitignore": "public/\n.hugo_build.lock\n",
    }
    for number, (name, title, text) in enumerate(_POSTS):
        body = f"![The sea](sea.png)\n\n{text}\n\nSo ends the note on {name}, written by the quay."
        files[f"_queue/{number}-{name}/index.md"] = f'---\ntitle: "{title}"\n---\n\n{body}\n'
        files[f"_queue/{number}-{name}/sea.png"] = seascape(number)
    site.commit(files)
    return BuildingHost(site, "hugo", "public", polls=None)


def fill(site, host, clock):
    """Gives each run's id. The last waits for a review."""
    probe = {"name": "page", "for_each": "steps.built.pages", "url": "{{ item.url }}"}
    notes = site.definition(
        title="Harbour notes",
        draft=[QUEUE | {"to": "content/posts", "on_failure": "hold"}],
        checks=[
            step("build", "hugo"),
            {"name": "built", "uses": "site", "dir": "public", "url": f"{host.url}/"},
        ],
        probes=[probe | {"title": "{{ item.title }}"}],
        commit=COMMIT,
        **NIGHTLY,
    )
    digest = {"title": "Weekly links", "schedule": "0 9 * * 5", "timezone": "Asia/Seoul"}
    digest |= {"checks": [step("links", "true")]}
    runs = {}
    for day, name in enumerate(("published", "rejected", "failed", "waiting"), 1):
        review = {"review": "manual"} if name in ("rejected", "waiting") else {}
        site.workflows(post=notes | review, digest=digest)
        site.env = clock.set(f"2026-03-0{day}T19:00:05Z")
        runs[name] = site.run("--slot", "latest").json["run_id"]
        if name == "rejected":
            site.gatepress("reject", "last", "--feedback", "We ran this in January.")
    return runs
