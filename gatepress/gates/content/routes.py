"""Where a post's local link or image leads: in the built site if there is one, else its sources."""

import os
import posixpath
import re
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Literal
from urllib.parse import unquote

from msgspec import Struct

from gatepress.kinds.context import StepContext
from gatepress.kinds.options import SitePath, Url, doc
from gatepress.text.decoding import decode
from gatepress.text.front_matter import MARKDOWN_SUFFIXES, Post, read_post
from gatepress.text.pages import Page
from gatepress.text.prose import PROSE_SUFFIXES, letters

Built = Annotated[
    SitePath | None,
    doc("The built site's folder. By default, a usual one that an earlier check has just written."),
]
BaseUrl = Annotated[Url | None, doc("The site's address. Links to it count as local.")]

OUTPUTS = ("public", "_site", "site", "dist", "out", "output", "build")
_ROOTS = (
    "static",
    "public",
    "content",
    "docs",
    "assets",
    "src",
    "src/pages",
    "src/content",
    "pages",
    "app",
    "src/app",
    "",
)
_PAGE_SUFFIXES = (
    *PROSE_SUFFIXES,
    ".astro",
    ".njk",
    ".liquid",
    ".js",
    ".jsx",
    ".tsx",
    ".ts",
    ".ipynb",
)
_GENERATED = re.compile(
    r"(?:^|/)(?:tags?|categor(?:y|ies)|authors?|series|archives?|page|feeds?)(?:/|\.html$|$)|(?:index|feed|rss|atom|sitemap)\.xml$"
)
_ROUTE_KEYS = re.compile(
    rb'(?i)\n *(?:"?(?:slug|url|permalink|title|aliases|redirect_from)"? *[:=]|- (?=.?/))(.*)'
)
_HEAD_BYTES = 2000
_PELICAN = re.compile(r"^(?:\{|\|)(filename|static|attach)(?:\}|\|)")


class Target(Struct):
    """A `likely` page has a source of that name, but only a build could show its route."""

    state: Literal["found", "likely", "missing"]
    file: str | None = None


def is_computed(link: str) -> bool:
    """Whether the link has template syntax, which the generator expands."""
    return bool(re.search(r"\{|<%|\$\(", _PELICAN.sub("", link)))


class Routes:
    def __init__(self, step: StepContext, built: str | None, base_url: str | None) -> None:
        self._step, self._root = step, os.path.realpath(step.root)
        self._base = re.sub(r"^https?:", "", (base_url or "").rstrip("/"))
        self._prefix = "/" + self._base[2:].partition("/")[2]
        self._posts: dict[str, Post] = {}
        self._links: dict[str, set[str]] = {}
        self.built = built or next(filter(self._was_just_built, OUTPUTS), None)

    def local(self, link: str) -> str | None:
        """The link from the site's root or the post, if it does not lead elsewhere."""
        bare = re.sub(r"(?i)^https?:", "", link)
        if self._base and re.match(rf"{re.escape(self._base)}(?:[/?#]|$)", bare):
            return self._prefix.rstrip("/") + "/" + bare[len(self._base) :].lstrip("/")
        return None if re.match(r"[A-Za-z][A-Za-z0-9+.-]*:|//", link) else link

    def resolve(self, source: str, post: Post, link: str) -> Target:
        path = unquote(re.split("[?#]", link)[0])
        if not path:
            return Target("found", source)
        if (page := self.page_of(source, post)) and path in self._links_in(page):
            return self._resolve_in_build(page, path)
        in_sources = bool(_PELICAN.match(path)) or path.lower().endswith(MARKDOWN_SUFFIXES)
        path = re.sub(r"^[@~]/?", "/src/", _PELICAN.sub("", path))
        if self._prefix != "/" and f"{path}/".startswith(f"{self._prefix}/"):
            path = path[len(self._prefix) :] or "/"
        folder = posixpath.dirname(source)
        if path.startswith("/"):
            if self.built and (file := self._page(f"{self.built}{path}", (".html",))):
                return Target("found", file)
            # The build decides whether a route exists. A file may still be one that it processes.
            if self.built and not in_sources and posixpath.splitext(path)[1] in ("", ".html"):
                return Target("likely" if self._is_redirected(path) else "missing")
            starts = [*_ROOTS, *_ancestors(folder)]
        else:
            if (
                page
                and not in_sources
                and (file := self._page(f"{posixpath.dirname(page)}/{path}", (".html",)))
            ):
                return Target("found", file)
            # Most generators give a post a folder of its own, one level further down.
            starts = [folder] + [posixpath.splitext(source)[0]] * (
                not path.lower().endswith(MARKDOWN_SUFFIXES)
            )
        for start in starts:
            if file := self._page(posixpath.join(start, path.lstrip("/")), _PAGE_SUFFIXES):
                return Target("found", file)
        return self._by_name(path, sure=in_sources or (not path.startswith("/") and bool(page)))

    def _resolve_in_build(self, page: str, path: str) -> Target:
        """The generator left this link as written, so its sources no longer count."""
        folder = posixpath.dirname(page.removeprefix(str(self.built)))
        route = posixpath.normpath(posixpath.join(self._prefix.rstrip("/") + folder, path))
        inside = f"{route}/".startswith(self._prefix.rstrip("/") + "/")
        file = self._page(
            f"{self.built}/{route[len(self._prefix) :] if inside else route}", (".html",)
        )
        if inside and file:
            return Target("found", file)
        # Beyond the site's own folder, the host may serve another site.
        return Target("likely" if self._is_redirected(route) or not (inside or file) else "missing")

    def _links_in(self, page: str) -> set[str]:
        if page not in self._links:
            written = Page((self._step.root / page).read_bytes(), "text/html").links
            local = filter(None, map(self.local, written))
            self._links[page] = {unquote(re.split("[?#]", link)[0]) for link in local}
        return self._links[page]

    def resolve_loosely(self, source: str, post: Post, link: str) -> Target:
        """A theme looks for a cover beside the post, or from one of the site's roots."""
        target = self.resolve(source, post, link)
        return target if target.file else self.resolve(source, post, "/" + link.lstrip("./"))

    def page_of(self, source: str, post: Post) -> str | None:
        """The built page of a post, if only one has its name."""
        if not self.built:
            return None
        for name in (
            post.get("slug"),
            post.get("permalink") or post.get("url"),
            source,
            post.title,
        ):
            pages = self._built_pages.get(_name_of(str(name or "")), [])
            if len(pages) > 1:
                parts = set(posixpath.splitext(source)[0].split("/"))
                pages = [
                    page
                    for page in pages
                    if set(page.removeprefix(f"{self.built}/").split("/")[:-1]) <= parts
                ]
                pages = sorted(pages, key=len)[-1:]
            if name and pages:
                return pages[0]
        return None

    def read(self, file: str) -> Post:
        if file not in self._posts:
            self._posts[file] = read_post(decode((self._step.root / file).read_bytes(), "replace"))
        return self._posts[file]

    def _by_name(self, path: str, *, sure: bool) -> Target:
        if sure:
            return Target("missing")
        if posixpath.splitext(path.rstrip("/"))[1].lower() not in (
            "",
            ".html",
            ".xml",
        ) and not path.endswith("/"):
            tail = "/" + posixpath.normpath(path).lstrip("./")
            copied = [
                file
                for file in self._files
                if file.endswith(tail)
                and file.startswith(("themes/", "static/", "assets/", "public/"))
            ]
            return (
                Target("found", copied[0])
                if copied and path.startswith("/")
                else Target("likely" if copied and not self.built else "missing")
            )
        if path == "/":
            return Target("found")
        name = _name_of(path)
        known = (
            name in self._names
            or _GENERATED.search(path)
            or self._is_redirected(path)
            or name in self._declared
        )
        return Target("likely" if known else "missing")

    def _page(self, path: str, suffixes: tuple[str, ...]) -> str | None:
        path = posixpath.normpath(path)
        stem = path.removesuffix(".html")
        names = [
            path,
            *(
                f"{stem}{part}{suffix}"
                for part in ("", "/index", "/_index", "/README", "/page")
                for suffix in suffixes
            ),
        ]
        for name in () if "\0" in path or path.split("/")[0] in ("..", ".git") else names:
            whole = os.path.join(self._root, name)
            if os.path.isfile(whole) and os.path.realpath(whole).startswith(self._root + os.sep):
                return posixpath.normpath(name)
        return None

    def _was_just_built(self, folder: str) -> bool:
        index = self._step.root / folder / "index.html"
        return index.is_file() and self._step.written_in_this_attempt(index)

    def _is_redirected(self, path: str) -> bool:
        for file in (
            "_redirects",
            "static/_redirects",
            "public/_redirects",
            "netlify.toml",
            "vercel.json",
        ):
            if (found := self._page(file, ())) and re.search(
                rf"""(?m)(?:^|["']){re.escape(path.rstrip("/"))}/?[\s"']""", self.read(found).body
            ):
                return True
        return False

    @cached_property
    def _files(self) -> list[str]:
        return self._step.every_file()

    @cached_property
    def _names(self) -> set[str]:
        pages = [file for file in self._files if file.endswith(_PAGE_SUFFIXES)]
        return {_name_of(each) for each in {*pages, *map(posixpath.dirname, pages)}}

    @cached_property
    def _declared(self) -> set[str]:
        """The route names that posts declare, by title, slug, URL or alias."""
        values = []
        for file in (each for each in self._files if each.endswith(MARKDOWN_SUFFIXES)):
            with suppress(OSError), open(f"{self._root}/{file}", "rb", buffering=0) as stream:
                head = b"\n" + stream.read(_HEAD_BYTES)
                values += [each.decode(errors="replace") for each in _ROUTE_KEYS.findall(head)]
        parts = {each for value in values for each in (value, *value.split(","))}
        return {_name_of(each.strip(" \r\"'[]")) for each in parts}

    @cached_property
    def _built_pages(self) -> dict[str, list[str]]:
        pages: dict[str, list[str]] = {}
        for folder, _, names in os.walk(os.path.join(self._root, self.built or "")):
            for name in names:
                if name.endswith(".html"):
                    page = f"{folder[len(self._root) + 1 :]}/{name}"
                    pages.setdefault(_name_of(page), []).append(page)
        return pages


def _ancestors(folder: str) -> list[str]:
    parts = folder.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))] if len(parts) > 1 else parts


def _name_of(path: str) -> str:
    """The last part of a route or a page's file, without what generators drop from it."""
    path = re.sub(r"(?:/(?:_?index|README|page))?\.\w{2,8}$", "", path.rstrip("/"))
    name = re.sub(r"^\d{4}-\d\d-\d\d-(?=.)", "", path.rpartition("/")[2]).lower()
    return re.sub("[^a-z0-9]", "", name) if name.isascii() else letters(name)
