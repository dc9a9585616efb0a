"""Which generator builds a site, and where it reads posts and writes pages."""

import posixpath
import re
from collections.abc import Callable

from msgspec import Struct

from gatepress.starter.site import Site
from gatepress.starter.tools import package_json


class Generator(Struct):
    """`command` builds a site that has no build script. `runtime` says how it is installed."""

    name: str
    runtime: str
    command: str
    content: str
    default_posts: str
    output: str | None
    address: str | None = None
    timezone: str | None = None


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
    return Generator(
        "Pelican", "python", command, content, "", output, address, site.setting(config, "TIMEZONE")
    )


def _jekyll(site: Site) -> Generator | None:
    config = site.first("_config.yml", "_config.yaml", "_config.toml")
    if not config or "hexo" in _packages(site):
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
    )


def _eleventy(site: Site) -> Generator | None:
    config = site.first(
        ".eleventy.js", *(f"eleventy.config.{suffix}" for suffix in ("js", "mjs", "cjs"))
    )
    if not (config or "@11ty/eleventy" in _packages(site)):
        return None
    folders = dict(re.findall(r"""\b(input|output)["']?\s*:\s*["']([^"']+)""", site.text(config)))
    return Generator(
        "Eleventy",
        "node",
        "eleventy",
        folders.get("input", "."),
        "posts",
        folders.get("output", "_site"),
    )


def _astro(site: Site) -> Generator | None:
    config = site.first(*(f"astro.config.{suffix}" for suffix in ("mjs", "ts", "js", "mts")))
    if not (config or "astro" in _packages(site)):
        return None
    return Generator(
        "Astro",
        "node",
        "astro build",
        "src",
        "content/blog",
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
    _astro,
    _next,
    _eleventy,
    _hugo,
    _jekyll,
)


def detect(site: Site) -> tuple[Site, Generator | None]:
    """At the site's root, or else in a folder just below it."""
    below = sorted({name.partition("/")[0] for name in site.files if name.count("/") == 1})
    for each in (site, *(site.within(site.from_root(folder)) for folder in below[:100])):
        for detector in _DETECTORS:
            if generator := detector(each):
                generator.content = posixpath.normpath(generator.content)
                generator.output = generator.output and posixpath.normpath(generator.output)
                if not re.match(r"https?://(?!localhost|127\.|example\.)", generator.address or ""):
                    generator.address = None
                return each, generator
    return site, None
