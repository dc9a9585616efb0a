"""Which feed items have been given before, and the file in the site that says so."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from urllib.parse import urlsplit

import msgspec

from gatepress.errors import BadValue
from gatepress.files import short_hash
from gatepress.kinds.context import StepContext
from gatepress.text.decoding import decode
from gatepress.text.feeds import Item


class Entry(msgspec.Struct):
    """An item is the same as another by its `key`; by its `content`, since feeds change their ids;
    or, if that came from another `feed`, by its `story`: the link, the title and the day."""

    item: Item
    key: str
    feed: str
    story: str
    content: str

    @property
    def line(self) -> str:
        return f"{self.key} {self.feed}/{self.story}/{self.content}"


def entries_of(url: str, items: list[Item]) -> Iterator[Entry]:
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


class _Known:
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
    met = _Known()
    for entry in entries:
        if not met.has(entry):
            met.add(entry.line)
            yield entry


class Seen(_Known):
    def __init__(self, step: StepContext, path: str | None) -> None:
        super().__init__()
        self._step, self._path, self._lines = step, path, []
        if path and step.path(path).exists():
            try:
                self._lines = _read(decode(step.path(path).read_bytes()), _is_json(path))
            except BadValue as error:
                raise error.within(path) from None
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


def _is_json(path: str) -> bool:
    return path.lower().endswith(".json")


def _read(text: str, as_json: bool) -> list[str]:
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
