"""Which generator builds a site, and where it reads posts and writes pages."""

import posixpath
import re
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from gatepress.starter.site import Site
from gatepress.starter.tools import package_json

# A file that may mark a site's folder.
_MARKS = re.compile(
    r"((?:[^/]+/){0,4}?)(?:config/_default/.*|_posts/.*|package\.json|pelicanconf\.py|\.eleventy\.js"
    r"|(?:hugo|zola|mkdocs|_quarto|_?config|\w+\.config)\.\w+)"
)
_NO_SITE = re.compile(r"(?:^|/)(?:\.|node_modules/|themes?/|vendor/|(?:__)?(?:test|fixture)s?_*/)")
_MOST_FOLDERS = 300


class Generator(Struct):
    """`command` builds a site that has no build script. `runtime` says how it is installed.

    `publishes` is what a queue sets, so that a draft is no longer hidden.
    """

    name: str
    runtime: str
    command: str
    content: str
    default_posts: str
    output: str | None
    address: str | None = None
    timezone: str | None = None
    queue: str = "_queue"
    publishes: str = "draft: null"


def _hugo(site: Site) -> Generator | None:
    names = [
        f"{folder}{stem}.{suffix}"
        for stem in ("hugo", "config")
        for folder in ("", "config/_default/")
        for suffix in ("toml", "yaml", "yml", "json")
    ]
    config = site.first(*names)
    has_parts = any(name.startswith(("archetypes/", "layouts/", "themes/")) for name in site.files)
    if not config or not ("hugo." in config or site.setting(config, "baseURL") or has_parts):
        return None
    content, output = (
        site.setting(config, "contentDir") or "content",
        site.setting(config, "publishDir") or "public",
    )
    return Generator(
        "Hugo",
        "itself",
        "hugo",
        content,
        "posts",
        output,
        site.setting(config, "baseURL"),
        site.setting(config, "timeZone"),
    )


def _mkdocs(site: Site) -> Generator | None:
    if not (config := site.first("mkdocs.yml", "mkdocs.yaml")):
        return None
    content, output = (
        site.setting(config, "docs_dir") or "docs",
        site.setting(config, "site_dir") or "site",
    )
    return Generator(
        "MkDocs", "python", "mkdocs build", content, "", output, site.setting(config, "site_url")
    )


def _pelican(site: Site) -> Generator | None:
    if not (config := site.first("pelicanconf.py")):
        return None
    content = site.setting(config, "PATH") or "content"
    output = site.setting(config, "OUTPUT_PATH") or "output"
    address = site.setting("publishconf.py", "SITEURL") or site.setting(config, "SITEURL")
    # Without --fatal it exits 0 after leaving a post out.
    command = "pelican --fatal errors" + ("" if site.setting(config, "PATH") else " content")
    command += " -s publishconf.py" * bool(site.first("publishconf.py"))
    found = Generator("Pelican", "python", command, content, "", output, address)
    return replace(found, timezone=site.setting(config, "TIMEZONE"), publishes="status: published")


def _jekyll(site: Site) -> Generator | None:
    config = site.first("_config.yml", "_config.yaml", "_config.toml")
    folders = {name.partition("/")[0] for name in site.files}
    if not (config or folders >= {"_posts", "_layouts"}) or "hexo" in _packages(site):
        return None
    address = (site.setting(config, "url") or "") + (site.setting(config, "baseurl") or "")
    output = site.setting(config, "destination") or "_site"
    return Generator(
        "Jekyll",
        "ruby",
        "jekyll build",
        ".",
        "_posts",
        output,
        address,
        site.setting(config, "timezone"),
        publishes="published: null",
    )


def _zola(site: Site) -> Generator | None:
    config = site.first("zola.toml", "config.toml")
    if not (address := site.setting(config, "base_url")):
        return None
    output = site.setting(config, "output_dir") or "public"
    return Generator("Zola", "itself", "zola build", "content", "blog", output, address)


def _quarto(site: Site) -> Generator | None:
    if not (config := site.first("_quarto.yml", "_quarto.yaml")):
        return None
    output, address = (
        site.setting(config, "output-dir") or "_site",
        site.setting(config, "site-url"),
    )
    return Generator("Quarto", "itself", "quarto render", ".", "posts", output, address)


def _docusaurus(site: Site) -> Generator | None:
    config = site.first(*(f"docusaurus.config.{suffix}" for suffix in ("js", "ts", "mjs", "cjs")))
    if not config:
        return None
    address = (site.setting(config, "url") or "") + (site.setting(config, "baseUrl") or "")
    return Generator("Docusaurus", "node", "docusaurus build", ".", "blog", "build", address)


def _eleventy(site: Site) -> Generator | None:
    config = site.first(
        ".eleventy.js", *(f"eleventy.config.{suffix}" for suffix in ("js", "mjs", "cjs"))
    )
    if not (config or "@11ty/eleventy" in _packages(site)):
        return None
    folders = dict(
        re.findall(r"""\b(input|output|includes)["']?\s*:\s*["']([^"']+)""", site.text(config))
    )
    content, output = folders.get("input", "."), folders.get("output", "_site")
    found = Generator("Eleventy", "node", "eleventy", content, "posts", output)
    if posixpath.normpath(content) == ".":  # It would publish a queue anywhere else.
        found.queue = posixpath.normpath(f"{folders.get('includes', '_includes')}/_queue")
    return found


def _astro(site: Site) -> Generator | None:
    config = site.first(*(f"astro.config.{suffix}" for suffix in ("mjs", "ts", "js", "mts")))
    if not (config or "astro" in _packages(site)):
        return None
    return Generator(
        "Astro",
        "node",
        "astro build",
        ".",
        "src/content/blog",
        site.setting(config, "outDir") or "dist",
        site.setting(config, "site"),
    )


def _next(site: Site) -> Generator | None:
    config = site.first(*(f"next.config.{suffix}" for suffix in ("js", "mjs", "ts")))
    if not (config or "next" in _packages(site)):
        return None
    exports = re.search(r"""output\s*:\s*["']export""", site.text(config))
    return Generator("Next.js", "node", "next build", ".", "posts", "out" if exports else None)


def _packages(site: Site) -> set[str]:
    manifest = package_json(site)
    return {*manifest.dependencies, *manifest.devDependencies}


_DETECTORS: tuple[Callable[[Site], Generator | None], ...] = (
    _mkdocs,
    _pelican,
    _docusaurus,
    _quarto,
    _astro,
    _next,
    _eleventy,
    _zola,
    _hugo,
    _jekyll,
)


def detect(site: Site) -> list[tuple[Site, Generator]]:
    """Each site in this folder or below it, the nearest first."""
    marked = {m[1] or "" for name in site.files if (m := _MARKS.fullmatch(name))}
    folders = sorted((f for f in marked if not _NO_SITE.search(f)), key=lambda f: (len(f), f))
    found = []
    for folder in folders[:_MOST_FOLDERS]:
        each = site.within(site.from_root(folder.rstrip("/"))) if folder else site
        if generator := next(filter(None, (detector(each) for detector in _DETECTORS)), None):
            generator.content = posixpath.normpath(generator.content)
            generator.output = generator.output and posixpath.normpath(generator.output)
            found.append((each, generator))
    return found
