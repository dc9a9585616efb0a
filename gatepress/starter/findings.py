"""Everything that `init` could tell about a site, and what it could not."""

import posixpath
import re
from collections import Counter
from contextlib import suppress

from msgspec import Struct

from gatepress.errors import BadValue
from gatepress.kinds.options import site_path, time_zone
from gatepress.starter.generators import Generator, detect
from gatepress.starter.hosts import Host, find_host
from gatepress.starter.site import Site
from gatepress.starter.tools import Tools, find_tools
from gatepress.text.front_matter import MARKDOWN_SUFFIXES, read_post

QUEUE = "_queue"
_SAMPLED = 50
_POSTS_FOLDER = re.compile(r"(?:^|/)(?:_?posts?|blog|articles)(?=/)")
_NO_POST = re.compile(
    r"(?i)(?:^|/)(?:\.|node_modules/|themes/|archetypes/|_?drafts/|_queue/|(?:readme|licen[cs]e|contributing|_index)\.)"
)


class Findings(Struct):
    """Paths start from the repository's root. `example` is one of the site's posts."""

    site: Site
    generator: Generator | None
    tools: Tools
    host: Host | None
    posts: str
    output: str | None
    required: list[str]
    example: str | None
    timezone: str | None
    doubts: list[str]

    @property
    def queue(self) -> str:
        return self.site.from_root(QUEUE)

    @property
    def date_key(self) -> str:
        return next((key for key in self.required if "date" in key.lower()), "date")

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.example or "post.md")[1]


def examine(whole: Site, has_queue: bool) -> Findings:
    site, generator = detect(whole)
    tools = find_tools(
        site, generator.runtime if generator else None, generator.command if generator else None
    )
    folder, posts = _posts(site, generator)
    found = Findings(
        site,
        generator,
        tools,
        find_host(site),
        site.from_root(folder),
        None,
        _required(site, posts),
        site.from_root(max(posts)) if posts else None,
        None,
        [],
    )
    if generator:
        with suppress(BadValue):
            found.output = generator.output and site_path(site.from_root(generator.output))
        with suppress(BadValue):
            found.timezone = generator.timezone and time_zone(generator.timezone)
    found.doubts = _unknowns(found, has_queue)
    return found


def _posts(site: Site, generator: Generator | None) -> tuple[str, list[str]]:
    """The folder that has the most posts, and those."""
    content = generator.content if generator else "."
    if content.startswith(("/", "..")):
        content = "."
    prefix = "" if content == "." else f"{content}/"
    pages = [
        name
        for name in site.files
        if name.startswith(prefix)
        and name.lower().endswith(MARKDOWN_SUFFIXES)
        and "/" in name
        and not _NO_POST.search(name)
    ]
    named = Counter(
        name[: found[-1].end()] for name in pages if (found := list(_POSTS_FOLDER.finditer(name)))
    )
    folders = named or Counter(
        posixpath.dirname(re.sub(r"(?<=/)([^/]+)/index\.\w+$", r"\1", name)) for name in pages
    )
    if not folders:
        return posixpath.normpath(
            f"{content}/{generator.default_posts if generator else 'content'}"
        ), []
    folder = folders.most_common(1)[0][0]
    return folder, [name for name in pages if name.startswith(f"{folder}/")]


def _required(site: Site, posts: list[str]) -> list[str]:
    """Those usual keys that every post has."""
    sample = [read_post(site.text(name)) for name in posts[:: len(posts) // _SAMPLED + 1]]
    keys = ("title", "date", "pubDate", "pubDatetime", "description")
    return [key for key in keys if sample and all(post.get(key) for post in sample)]


def _unknowns(found: Findings, has_queue: bool) -> list[str]:
    generator, host, unknowns = found.generator, found.host, list(found.tools.unknowns)
    if not generator:
        unknowns.insert(0, "The generator: no tracked file is one's configuration.")
    if "build" not in found.tools.checks:
        unknowns.append("The build: add its command to `checks`.")
    if absent := [
        name
        for name in ("format", "lint")
        if name not in found.tools.checks and not any(f"A {name}" in each for each in unknowns)
    ]:
        unknowns.append(f"A {' or '.join(absent)} script: add any that the site has to `checks`.")
    if not found.example:
        unknowns.append(f"Where posts go: there are none yet, so {found.posts}/ is a guess.")
    if has_queue and generator and generator.name == "Eleventy" and generator.content == ".":
        unknowns.append(
            f"Whether Eleventy leaves the queue alone: add {QUEUE}/ to .eleventyignore."
        )
    if not found.site.remote:
        unknowns.append("The remote: there is none. Until there is, dry-run with --base HEAD.")
    if not host:
        unknowns.append("The host: `deploy` is commented out, so no deploy is awaited.")
    elif host.lacks:
        unknowns.append(f"What {host.name}'s gate needs ({host.lacks}): `deploy` is commented out.")
    unknowns.append(
        "A post's URL, which the site's settings may change: `probes` is commented out."
    )
    return unknowns
