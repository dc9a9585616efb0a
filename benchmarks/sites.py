"""What the `site` check costs as a site grows, and what a night costs on a site that npm builds."""

import json
import subprocess
from statistics import median

from harness import generators
from harness.command import BIN
from harness.sites import Site, step, write

from benchmarks.content import ALPHABETS, SIZES, writer
from benchmarks.measuring import timed

_NIGHTS, _ASTRO_POSTS = 5, (200, 1000)
_LIST = "{{ range .Paginator.Pages }}<a href={{ .RelPermalink }}>{{ .Title }}</a>{{ .Summary }}{{ end }}"  # noqa: E501
_PACKAGE = {
    "scripts": {"format:check": "prettier -c src/content", "lint": "astro check"}
    | {"build": "astro build"},
    "dependencies": {"astro": "^5", "@astrojs/check": "^0.9", "typescript": "^5", "prettier": "^3"},
}
_SCRIPT = """set -e; git pull -q; cd web; npm ci
git mv _queue/*.md src/content/blog/; npm run format:check; npm run lint; npm run build
git commit -qm Publish; git push -q"""


def _site_check(folder, size):
    site, post = Site(folder), writer(ALPHABETS["English"])
    files = generators.HUGO.files | {"hugo.toml": "", "layouts/list.html": _LIST}
    files |= {f"content/posts/{n}.md": post(n) for n in range(size)}
    site.commit(files | {"content/index.md": None})
    site.workflow(
        draft=[
            step("write", 'cp "$GATEPRESS_PROJECT/new.md" "content/posts/$GATEPRESS_RUN_ID.md"')
        ],
        checks=[
            step("build", f"{BIN}/hugo"),
            {"name": "built", "uses": "site", "dir": "public", "build": "build"},
        ],
    )
    for night in range(_NIGHTS + 1):
        write(site.project, {"new.md": post(f"new {night}") + "\n[a](/posts/7/#start)\n"})
        [check] = site.run(installed=True).ended("success").attempts("built")
        if night:
            yield check["duration_ms"] / 1000


def _npm_nights(folder, size):
    """For each night: its seconds, those of the site's own commands, and the script's."""
    site, post = Site(folder), writer(ALPHABETS["English"])
    files = generators.ASTRO.files | {"web/package.json": json.dumps(_PACKAGE)}
    files |= {f"web/src/content/blog/{n}.md": post(n) for n in range(size)}
    write(site.checkout, files | {"content/index.md": None})
    subprocess.run(["npm", "install"], cwd=site.checkout / "web", check=True, capture_output=True)
    site.commit({})
    subprocess.run(["git", "push", "-qu", "origin", "main"], cwd=site.checkout, check=True)
    timed([BIN / "gatepress", "init", site.checkout], site.project)
    file = site.project / "workflows.yaml"
    file.write_text(file.read_text().partition("    probes:")[0])
    for night in range(_NIGHTS + 1):
        site.commit({f"web/_queue/a{night}.md": post(f"a{night}")})
        script, _ = timed(["sh", "-c", _SCRIPT], site.checkout)
        site.commit({f"web/_queue/b{night}.md": post(f"b{night}")})
        whole, _ = timed([BIN / "run-workflow", "publish"], site.project)
        steps = {each["name"]: each["duration_ms"] for each in site.traces()[-1]["steps"]}
        if night:
            yield whole, sum(steps[name] for name in ("format", "lint", "build")) / 1000, script


def measure(folder):
    small, large = (median(_site_check(folder / str(size), size)) for size in SIZES)
    result = f"{large:.2f} s ({large / small:.1f} times that on {SIZES[0]:,})"
    yield f"`site` for one post on {SIZES[1]:,} pages", result, "2 s; at most 10 times"
    for size in _ASTRO_POSTS:
        nights = list(_npm_nights(folder / f"npm-{size}", size))
        whole, own, script = map(median, zip(*nights, strict=True))
        added = median(each[0] / each[1] - 1 for each in nights)
        name = f"What a night adds to the checks of an npm site of {size:,} posts"
        yield name, f"{added:.1%} (to {own:.1f} s)", "5%"
        result = f"{whole:.1f} s and {script:.1f} s"
        yield "That night, and a script that installs each time", result, "ahead of it"
