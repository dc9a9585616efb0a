"""Gives the items of news feeds that the site has not yet published."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit

import msgspec

from gatepress.errors import BadValue, Fault
from gatepress.files import short_hash
from gatepress.jobs.earlier_runs import newest_first, was_delivered
from gatepress.jobs.fetch import download
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import OUTPUT_LIMIT, StepContext
from gatepress.kinds.options import Destination, Duration, OnEmpty, Url, doc
from gatepress.net.client import load_libraries
from gatepress.text import feeds
from gatepress.text.decoding import decode
from gatepress.text.wording import counted
from gatepress.trace.model import Result

_ACCEPT = {
    "accept": (
        "application/rss+xml, application/atom+xml, "
        "application/feed+json, application/xml;q=0.9, */*;q=0.8"
    )
}
_MAX_CONCURRENT, _MAX_RUNS_BACK = 8, 100


class Entry(msgspec.Struct):
    """An item is the same as another by its `key`; by its `content`, since feeds change their ids;
    or, if that came from another `feed`, by its `story`: the link, the title and the day."""

    item: feeds.Item
    key: str
    feed: str
    story: str
    content: str

    @property
    def line(self) -> str:
        return f"{self.key} {self.feed}/{self.story}/{self.content}"


def entries_of(url: str, items: list[feeds.Item]) -> Iterator[Entry]:
    parts, ids = urlsplit(url), Counter(item.id for item in items)
    feed = short_hash(parts.hostname, parts.path)[:8]
    for item in items:
        story = short_hash(item.link or item.summary, item.title, (item.published or "")[:10])
        content = short_hash(item.link, item.title, item.published, item.summary)
        # An id such as "17" means something only within its own feed.
        key = item.id if ":" in item.id else f"{feed}:{item.id}"
        if not item.id or ids[item.id] > 1:
            # A link alone will not do: a status page gives every update the same one.
            key = f"item:{short_hash(item.link or item.summary, item.title, item.published)}"
            item.id = item.id or item.link or key
        yield Entry(item, key, feed, story, content)


class _SeenSet:
    def __init__(self) -> None:
        self._marks: set[str] = set()
        self._feeds: dict[str, set[str]] = defaultdict(set)

    def add(self, line: str) -> None:
        """A line that a person wrote may be an id alone."""
        key, _, hashes = line.rpartition(" ")
        self._marks.add(line)
        if key and hashes.count("/") == 2:
            feed, story, content = hashes.split("/")
            self._marks |= {key, content}
            self._feeds[story].add(feed)

    def has(self, entry: Entry) -> bool:
        return bool(
            self._marks & {entry.key, entry.content} or self._feeds[entry.story] - {entry.feed}
        )


def distinct(entries: list[Entry]) -> Iterator[Entry]:
    seen = _SeenSet()
    for entry in entries:
        if not seen.has(entry):
            seen.add(entry.line)
            yield entry


class Seen(_SeenSet):
    """The items that earlier runs gave, as listed in a file of the site."""

    def __init__(self, step: StepContext, path: str | None) -> None:
        super().__init__()
        self._step, self._path, self._lines = step, path, []
        if path and step.path(path).exists():
            try:
                self._lines = _parse_seen(decode(step.path(path).read_bytes()), _is_json(path))
            except BadValue as error:
                raise error.within(path) from None
        if path and not step.site:
            lost = _undelivered(step)
            self._lines = [line for line in self._lines if line.rpartition("/")[2] not in lost]
        for line in self._lines:
            self.add(line)

    def save_with(self, given: list[Entry]) -> None:
        lines = self._lines + [entry.line for entry in given]
        if self._path and (self._step.site or not self._step.dry_run):
            text = (
                json.dumps(lines, ensure_ascii=False, indent=2)
                if _is_json(self._path)
                else "\n".join(lines)
            )
            self._step.write(self._path, f"{text}\n")


def _undelivered(step: StepContext) -> set[str]:
    """Without a repository the list is saved at once, and the run may then have failed."""
    runs = takewhile(lambda trace: not was_delivered(trace), newest_first(step))
    return {
        mark
        for trace in islice(runs, _MAX_RUNS_BACK)
        for attempt in trace.steps
        if (attempt.name, attempt.uses) == (step.call.name, "feed")
        for mark in attempt.evidence.get("marked", ())
    }


def _is_json(path: str) -> bool:
    return path.lower().endswith(".json")


def _parse_seen(text: str, as_json: bool) -> list[str]:
    """A list that cannot be read is never taken for empty: all would be published again."""
    if not text.strip() or not (as_json or text.lstrip().startswith(("[", "{"))):
        return [line.strip() for line in text.split("\n") if line.strip()]
    try:
        return msgspec.convert(json.loads(text) or [], list[str])
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        cause = f"this is not a JSON list of ids ({getattr(error, 'msg', error)})."
        raise BadValue(
            cause, "Restore it from the site's history.", line=getattr(error, "lineno", 1)
        ) from None


class Feed(Kind, kw_only=True):
    """Reads RSS, Atom and JSON feeds. It marks as seen only the items that it gives, in a file
    that is committed with the post, so a run that fails loses none. Without `repo`, they come
    again until a run has succeeded and sent its notification. One dead feed among several is a
    warning, or `inconclusive` if the run would otherwise be skipped for lack of news."""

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
        seen = Seen(step, self.seen)
        entries, problems, evidence = self._read_all(step)
        oldest = step.time - timedelta(seconds=min(self.since or 0, 3e10))
        fresh = [
            each
            for each in entries
            if not seen.has(each)
            and not (
                self.since
                and each.item.published
                and datetime.fromisoformat(each.item.published) < oldest
            )
        ]
        fresh.sort(key=lambda each: each.item.published or "", reverse=True)
        given = list(_within_limit(distinct(fresh)))[: self.limit]
        evidence |= {
            "read": len(entries),
            "unseen": len(fresh),
            "given": [each.item.id for each in given[:100]],
        }
        warning = "".join(f" {problem}" for problem in problems[:3])
        if not given:
            message = f"None of {counted(len(entries), 'item')} is new.{warning}"
            if any("error" in each for each in evidence["feeds"]):  # That one may have news.
                result: Result = "inconclusive" if self.on_empty == "skip" else "warn"
                remedy = "Check that feed, or take it out of `urls`."
                return Verdict(result, message, evidence, remedy=remedy, point="external_service")
            return Verdict("skipped", message, evidence, end_run=self.on_empty == "skip")
        seen.save_with(given)
        if self.seen and not step.site:
            evidence["marked"] = [each.content for each in given]
        message = f"{counted(len(given), 'new item')} of {len(entries)}.{warning}"
        outputs = {"items": [msgspec.to_builtins(each.item) for each in given]}
        return Verdict("warn" if problems else "pass", message, evidence, outputs)

    def _read_all(self, step: StepContext) -> tuple[list[Entry], list[str], dict[str, Any]]:
        from concurrent.futures import ThreadPoolExecutor

        urls = list(dict.fromkeys(self.urls))
        with ThreadPoolExecutor(_MAX_CONCURRENT) as pool:
            answers = list(pool.map(lambda url: _read(step, url), urls))
        entries: list[Entry] = []
        problems: list[str] = []
        states: list[dict[str, Any]] = []
        for url, answer in zip(urls, answers, strict=True):
            if isinstance(answer, Fault):
                problems.append(answer.message)
                states.append({"url": url, "error": f"{answer.message} {answer.remedy}"})
            else:
                entries += entries_of(url, answer.items)
                problems += answer.warnings
                states.append(
                    {"url": url, "items": len(answer.items), "doubts": answer.warnings[:10]}
                )
            step.call.read("feed", states[-1])
        dead = [answer for answer in answers if isinstance(answer, Fault)]
        if len(dead) == len(urls):
            message = (
                dead[0].message
                if len(dead) == 1
                else f"No feed could be read. {' '.join(problems[:3])}"
            )
            raise Fault(
                message,
                dead[0].remedy,
                point=dead[0].point or "external_service",
                recoverability=dead[0].recoverability,
                evidence={"feeds": states},
            )
        return entries, problems, {"feeds": states}


def _read(step: StepContext, url: str) -> feeds.Feed | Fault:
    try:
        response = download(step, url, _ACCEPT)
        # A relative link must not inherit the password of a private feed.
        parts = urlsplit(response.url)
        base = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
        kind = response.headers.get("content-type", "")
        feed = step.within_deadline(lambda: feeds.read_feed(response.body, kind, base, url))
    except TimeoutError:
        return Fault(f"{url} took too long to parse.", "Check it at its source.")
    except BadValue as error:
        return error.within(url)
    except Fault as fault:
        return fault
    for item in feed.items:
        item.source = parts.hostname or "" if item.source == url else item.source
    return feed


def _within_limit(entries: Iterator[Entry]) -> Iterator[Entry]:
    size = 0
    for entry in entries:
        size += len(msgspec.json.encode(entry.item))
        if size > OUTPUT_LIMIT:
            return
        yield entry
