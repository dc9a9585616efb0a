"""A post's links, anchors and images lead somewhere."""

import re
import threading
import time
from collections import Counter
from fnmatch import fnmatchcase
from typing import Annotated
from urllib.parse import unquote, urlsplit

from gatepress.errors import Fault
from gatepress.gates.content.base import ContentGate, Report
from gatepress.gates.content.routes import OUTPUTS, BaseUrl, Built, Routes, is_computed
from gatepress.kinds.context import StepContext
from gatepress.kinds.options import Text, doc
from gatepress.net import client
from gatepress.process.polling import retry
from gatepress.text.front_matter import MARKDOWN_SUFFIXES, Post
from gatepress.text.markdown import Document, Reference
from gatepress.text.pages import Page
from gatepress.text.wording import counted, quoted, sentence
from gatepress.trace.model import Result

_Trouble = tuple[Result, str, str]
_MEND = "Correct the link or remove it. If it is right, list it under `ignore`."
_AFTER_BUILD = "Put this check after the build, or name its folder in `built`."
Sight = tuple[Result, str]

_AT_ONCE = 24
_AT_ONCE_PER_HOST = 6
_PATIENCE = 20.0
# Sites say these to programs, and not only about pages that are gone. 999 is LinkedIn's.
_TURNED_AWAY = (402, 405, 406, 408, 412, 418, 425, 999)
_NO_SUCH_HOST = ("Name or service not known", "nodename nor servname", "No address associated")


class Links(ContentGate, kw_only=True):
    """Local links, anchors and images must resolve. After the site's build they are looked up in
    what it wrote; before it, in the sources, and a route that only a build could confirm is a
    warning. An external link that blocks us, limits our rate or is slow is a warning too."""

    external: Annotated[bool, doc("Also ask other sites, several at a time.")] = False
    built: Built = None
    base_url: BaseUrl = None
    ignore: Annotated[list[Text], doc("Links to leave alone; `*` matches anything.")] = []

    def stale_folders(self) -> list[str]:
        return [self.built] if self.built else list(OUTPUTS)

    def judge(self, step: StepContext, posts: dict[str, Post], report: Report) -> str:
        routes = Routes(step, self.built, self.base_url)
        if self.built and not step.path(self.built).is_dir():
            raise Fault(
                f"The folder {self.built} does not exist.",
                "Put this check after the build, or correct `built`.",
                point="tool_execution",
            )
        counts: Counter[str] = Counter(local=0, external=0, not_judged=0)
        abroad: list[tuple[str, int, str]] = []
        anchors = _Anchors(step, routes)
        for path, post in posts.items():
            for reference in anchors.document(path).references:
                link = reference.target
                if is_computed(link) or any(
                    fnmatchcase(link, each.replace("[", "[[]")) for each in self.ignore
                ):
                    counts["not_judged"] += 1
                elif (local := routes.local(link)) is not None:
                    counts["local"] += 1
                    if trouble := _local_trouble(routes, anchors, path, post, reference, local):
                        report.add(trouble[0], path, reference.line, *trouble[1:])
                elif self.external and re.match(r"(?i)(?:https?:)?//", link):
                    counts["external"] += 1
                    abroad.append(
                        (path, reference.line, re.sub("^//", "https://", link).partition("#")[0])
                    )
                else:
                    counts["not_judged"] += 1
        report.evidence |= {"links": dict(counts), "built": routes.built}
        if abroad:
            _judge_external(step, abroad, report)
        others = f"; {counts['not_judged']} not judged" if counts["not_judged"] else ""
        external = f" and {counts['external']} external" if self.external else ""
        return f"{counted(counts['local'], 'local link')}{external} resolved{others}."


def _judge_external(step: StepContext, links: list[tuple[str, int, str]], report: Report) -> None:

    sights = look_at(step, list(dict.fromkeys(url for _, _, url in links)))
    report.evidence["external"] = {url: what for url, (_, what) in list(sights.items())[:100]}
    for path, line, url in links:
        result, what = sights[url]
        if result != "pass":
            report.add(
                result,
                path,
                line,
                f"{url} {what}",
                _MEND if result == "fail" else "Open it yourself.",
            )


class _Anchors:
    def __init__(self, step: StepContext, routes: Routes) -> None:
        self._step, self._routes = step, routes
        self._documents: dict[str, Document] = {}
        self._pages: dict[str, set[str | None]] = {}

    def document(self, file: str) -> Document:
        if file not in self._documents:
            self._documents[file] = Document(self._routes.read(file))
        return self._documents[file]

    def has(self, file: str, anchor: str) -> bool | None:
        """None if that cannot be told."""
        if file.endswith((".html", ".htm")):
            if file not in self._pages:
                self._pages[file] = Page((self._step.root / file).read_bytes(), "text/html").anchors
            is_built = self._routes.built and file.startswith(f"{self._routes.built}/")
            return anchor in self._pages[file] or (False if is_built else None)
        if not file.lower().endswith(MARKDOWN_SUFFIXES):
            return True  # A PDF's page or a video's time.
        document = self.document(file)
        if page := self._routes.page_of(file, self._routes.read(file)):
            return self.has(page, anchor) or (None if document.has_anchor(anchor) else False)
        return document.has_anchor(anchor) or (False if document.is_whole else None)


def _local_trouble(
    routes: Routes, anchors: _Anchors, path: str, post: Post, reference: Reference, link: str
) -> _Trouble | None:
    what = f"the {'image' if reference.is_image else 'link'} {quoted(reference.target)}"
    if not link:
        return "fail" if reference.is_image else "warn", f"{what} is empty.", _MEND
    target = routes.resolve(path, post, link)
    if target.state == "missing":
        return "fail", f"{what} leads to nothing in the site.", _MEND
    if target.state == "likely":
        return (
            "warn",
            f"{what} may be a route of the site, which its files do not confirm.",
            "Open it yourself." if routes.built else _AFTER_BUILD,
        )
    anchor = unquote(link.partition("#")[2]).partition(":~:")[0]
    if not target.file or anchor in ("", "top") or reference.is_image:
        return None
    match anchors.has(target.file, anchor):
        case False:
            return "fail", f"{what} names an anchor that {target.file} lacks.", _MEND
        case None:
            return (
                "warn",
                f"{what} names an anchor that could not be confirmed.",
                "Open it yourself.",
            )
    return None


def look_at(step: StepContext, urls: list[str]) -> dict[str, Sight]:
    from concurrent.futures import ThreadPoolExecutor

    turns = {_host(url): threading.Semaphore(_AT_ONCE_PER_HOST) for url in urls}

    def look(url: str) -> Sight:
        def attempt(number: int) -> tuple[Sight, float | None]:
            sight, is_transient = _look(step, url)
            again = is_transient and number == 1 and step.time_left > 2
            return sight, min(step.interval, 1) if again else None

        with turns[_host(url)]:
            return retry(attempt, step.children.stop)

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return dict(zip(urls, pool.map(look, urls), strict=True))


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _look(step: StepContext, url: str) -> tuple[Sight, bool]:
    """What was seen, and whether a second look might see otherwise."""
    if step.time_left <= 0:
        return ("inconclusive", "was not reached within the step's `timeout`."), False
    deadline = min(step.deadline, time.monotonic() + _PATIENCE)
    try:
        response = client.request(
            url, {}, deadline=deadline, stop=step.children.stop, wants_body=False
        )
    except client.Unreachable as error:
        if error.timed_out:
            return ("warn", sentence(f"gave {error.message}")), False
        broken = error.lasting or any(words in error.message for words in _NO_SUCH_HOST)
        return (
            "fail" if broken else "inconclusive",
            sentence(f"could not be read: {error.message}"),
        ), not broken
    if response.blocked or response.status in _TURNED_AWAY:
        return ("warn", f"turned the check away with status {response.status}."), False
    result: Result = (
        "warn" if response.status >= 500 else "fail" if response.status >= 400 else "pass"
    )
    return (result, f"answered {response.status}."), result == "warn"
