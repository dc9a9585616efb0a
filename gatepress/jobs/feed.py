"""Gives the items of news feeds that the site has not yet published."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit

import msgspec

from gatepress.errors import BadValue, Fault
from gatepress.files import short_hash
from gatepress.jobs.fetch import download
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import OUTPUT_LIMIT, StepContext
from gatepress.kinds.options import Destination, Duration, OnEmpty, Url, doc
from gatepress.net.client import load_libraries
from gatepress.text import feeds
from gatepress.text.decoding import decode
from gatepress.text.wording import counted

_ACCEPT = {
    "accept": (
        "application/rss+xml, application/atom+xml, "
        "application/feed+json, application/xml;q=0.9, */*;q=0.8"
    )
}
_AT_ONCE = 8


class _Entry(msgspec.Struct):
    """An item is known by its id, and by its content too: feeds change ids, and share items."""

    item: feeds.Item
    key: str
    content: str


class Feed(Kind, kw_only=True):
    """Reads RSS, Atom and JSON feeds. It marks as seen only the items that it gives, in a file
    that is committed with the post, so a run that fails loses none. One dead feed among several
    is a warning."""

    urls: Annotated[list[Url], doc("The feeds.", min_length=1)]
    seen: Annotated[
        Destination | None,
        doc("A file in the site that lists what was given: JSON if so named, else a line each."),
    ] = None
    since: Annotated[
        Duration | None, doc("Leave out items older than this. Undated ones stay.")
    ] = None
    limit: Annotated[
        int | None, doc("Give only the newest so many. The rest stay unseen.", ge=1)
    ] = None
    on_empty: OnEmpty = "skip"

    gives: ClassVar[Mapping[str, str]] = {
        "items": "Newest first, each with `id`, `title`, `link`, `summary` (plain text), "
        "`published` (ISO, in UTC) and `source` (the feed's title). "
        "`link` and `published` may be null."
    }

    @classmethod
    def warm_up(cls) -> None:
        load_libraries()

    def run(self, step: StepContext) -> Verdict:
        seen = self._read_seen(step)
        entries, troubles, evidence = self._read_all(step)
        known = {part for line in seen for part in (line, *line.rsplit(" ", 1))}
        oldest = step.time - timedelta(seconds=min(self.since or 0, 3e10))
        fresh = [
            each
            for each in entries
            if not known & {each.key, each.content}
            and not (
                self.since
                and each.item.published
                and datetime.fromisoformat(each.item.published) < oldest
            )
        ]
        fresh.sort(key=lambda each: each.item.published or "", reverse=True)
        given = list(_within_limit(_distinct(fresh)))[: self.limit]
        evidence |= {
            "read": len(entries),
            "unseen": len(fresh),
            "given": [each.item.id for each in given[:100]],
        }
        warning = "".join(f" {trouble}" for trouble in troubles[:3])
        if not given:
            message = f"None of {counted(len(entries), 'item')} is new.{warning}"
            return Verdict("skipped", message, evidence, end_run=self.on_empty == "skip")
        if self.seen and (step.site or not step.dry_run):
            lines = seen + [f"{each.key} {each.content}" for each in given]
            as_json = self.seen.lower().endswith(".json")
            step.write(
                self.seen,
                (json.dumps(lines, ensure_ascii=False, indent=2) if as_json else "\n".join(lines))
                + "\n",
            )
        message = f"{counted(len(given), 'new item')} of {len(entries)}.{warning}"
        outputs = {"items": [msgspec.to_builtins(each.item) for each in given]}
        return Verdict("warn" if troubles else "pass", message, evidence, outputs)

    def _read_all(self, step: StepContext) -> tuple[list[_Entry], list[str], dict[str, Any]]:
        from concurrent.futures import ThreadPoolExecutor

        urls = list(dict.fromkeys(self.urls))
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            answers = list(pool.map(lambda url: _read(step, url), urls))
        entries: list[_Entry] = []
        troubles: list[str] = []
        states: list[dict[str, Any]] = []
        for url, answer in zip(urls, answers, strict=True):
            if isinstance(answer, Fault):
                troubles.append(answer.message)
                states.append({"url": url, "error": f"{answer.message} {answer.remedy}"})
            else:
                entries += _entries(url, answer.items)
                troubles += answer.doubts
                states.append(
                    {"url": url, "items": len(answer.items), "doubts": answer.doubts[:10]}
                )
            step.call.read("feed", states[-1])
        dead = [answer for answer in answers if isinstance(answer, Fault)]
        if len(dead) == len(urls):
            message = (
                dead[0].message
                if len(dead) == 1
                else f"No feed could be read. {' '.join(troubles[:3])}"
            )
            raise Fault(
                message,
                dead[0].remedy,
                point=dead[0].point or "external_service",
                recoverability=dead[0].recoverability,
                evidence={"feeds": states},
            )
        return entries, troubles, {"feeds": states}

    def _read_seen(self, step: StepContext) -> list[str]:
        """A list that cannot be read is never taken for an empty one: all would be published
        again."""
        if not (self.seen and step.path(self.seen).exists()):
            return []
        remedy = "Restore it from the site's history."
        try:
            text = decode(step.path(self.seen).read_bytes())
            if not text.lstrip().startswith(("[", "{")) and not (
                text.strip() and self.seen.lower().endswith(".json")
            ):
                return [line.strip() for line in text.split("\n") if line.strip()]
            listed = json.loads(text)
            return msgspec.convert(listed or [], list[str])
        except BadValue as error:
            raise error.within(self.seen) from None
        except (ValueError, msgspec.MsgspecError, RecursionError) as error:
            cause = f"this is not a JSON list of ids ({getattr(error, 'msg', error)})."
            raise BadValue(cause, remedy, line=getattr(error, "lineno", 1)).within(
                self.seen
            ) from None


def _read(step: StepContext, url: str) -> feeds.Feed | Fault:
    try:
        response = download(step, url, _ACCEPT)
        # A relative link must not inherit the password of a private feed.
        parts = urlsplit(response.url)
        base = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
        feed = feeds.read_feed(response.body, response.headers.get("content-type", ""), base, url)
    except BadValue as error:
        return error.within(url)
    except Fault as fault:
        return fault
    for item in feed.items:
        item.source = parts.hostname or "" if item.source == url else item.source
    return feed


def _entries(url: str, items: list[feeds.Item]) -> Iterator[_Entry]:
    parts = urlsplit(url)
    ids, links = Counter(item.id for item in items), Counter(item.link for item in items)
    for item in items:
        # The day keeps apart the issues of a column that has one title and one page.
        content = short_hash(item.link or item.summary, item.title, (item.published or "")[:10])
        if not item.id or ids[item.id] > 1:
            item.id = item.link if item.link and links[item.link] == 1 else f"item:{content}"
        # An id such as "17" means something only within its own feed.
        scope = "" if ":" in item.id else f"{short_hash(parts.hostname, parts.path)}:"
        yield _Entry(item, scope + item.id, content)


def _distinct(entries: list[_Entry]) -> Iterator[_Entry]:
    met: set[str] = set()
    for entry in entries:
        if not met & {entry.key, entry.content}:
            yield entry
        met |= {entry.key, entry.content}


def _within_limit(entries: Iterator[_Entry]) -> Iterator[_Entry]:
    size = 0
    for entry in entries:
        size += len(msgspec.json.encode(entry.item))
        if size > OUTPUT_LIMIT:
            return
        yield entry
