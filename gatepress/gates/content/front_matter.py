"""A post's front matter reads, is complete, and will not make the builder leave the post out."""

import posixpath
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from gatepress import clock
from gatepress.errors import BadValue
from gatepress.gates.content.base import ContentGate, Report
from gatepress.kinds.context import StepContext
from gatepress.kinds.options import Text, TimeZone, doc
from gatepress.text.dates import parse_date
from gatepress.text.decoding import encoding_of
from gatepress.text.front_matter import Post
from gatepress.text.schedules import zone_named
from gatepress.text.wording import counted, quoted

Type = Literal["text", "string", "number", "integer", "boolean", "date", "list", "mapping"]
_Problem = tuple[str, str, str]

_DATE_KEYS = (
    "date",
    "date.created",
    "publishDate",
    "pubDate",
    "pubDatetime",
    "publishedAt",
    "published",
)
_EXPIRY_KEYS = ("expiryDate", "unpublishDate")
_ELEVENTY_DATES = re.compile(r"(?i)(git )?(last modified|created)")
_HIDING = {
    "draft": ("true", "yes", "on", "1", "t"),
    "published": ("false", "no", "off"),
    "status": ("draft", "skip"),
}


def _is_date(value: Any) -> bool:
    try:
        return bool(parse_date(value, UTC))
    except BadValue:
        return False


_TESTS: dict[str, Callable[[Any], bool]] = {
    "text": lambda value: isinstance(value, str),
    "string": lambda value: isinstance(value, str),
    "number": lambda value: (
        type(value) in (int, float) or bool(re.fullmatch(r"-?\d+\.\d*0", str(value)))
    ),
    "integer": lambda value: type(value) is int,
    "boolean": lambda value: isinstance(value, bool),
    "date": _is_date,
    "list": lambda value: isinstance(value, list),
    "mapping": lambda value: isinstance(value, dict),
}


class FrontMatter(ContentGate, kw_only=True):
    """Reads YAML, TOML, JSON or Pelican's `Key: value` lines. Fails on a missing key, a wrong
    type, and what makes a builder leave a post out in silence: `draft: true`, `published: false`,
    `status: draft`, a past `expiryDate`, or a date ahead of its clock."""

    required: Annotated[list[Text], doc("Dotted keys that must have a value.")] = []
    types: Annotated[
        dict[Text, Type],
        doc(
            "For keys that are there: `text` (or `string`), `number`, `integer`, "
            "`boolean`, `date`, `list` or `mapping`."
        ),
    ] = {}
    timezone: Annotated[TimeZone, doc("The builder's, for a date with no offset.")] = "UTC"
    allow_future: Annotated[bool, doc("True if the site shows posts dated ahead.")] = False
    allow_draft: Annotated[bool, doc("True if the workflow means to commit drafts.")] = False

    strict_front_matter: ClassVar[bool] = True

    def judge(self, step: StepContext, posts: dict[str, Post], report: Report) -> str:
        now = step.now()
        report.evidence |= {
            "now": clock.stamp(now),
            "required": self.required,
            "syntax": {path: post.head and post.head.syntax for path, post in posts.items()},
        }
        for path, post in posts.items():
            if (encoding := encoding_of((step.root / path).read_bytes())) != "utf-8":
                report.add(
                    "fail",
                    path,
                    1,
                    f"the file is {encoding.upper()}, which generators do not read.",
                    "Save it as UTF-8.",
                )
            if post.head and post.head.syntax == "js":
                report.add(
                    "inconclusive",
                    path,
                    1,
                    "front matter in JavaScript cannot be read.",
                    "Write it as YAML, or give the step a `fallback`.",
                )
                continue
            for key, cause, remedy in (*self._keys(post), *self._dates(path, post, now)):
                report.add("fail", path, post.line_of(key), cause, remedy)
        return f"The front matter of {counted(len(posts), 'post')} is in order."

    def _keys(self, post: Post) -> Iterator[_Problem]:
        bare = post.head is not None and post.head.syntax in ("bare", "rst")
        for key in self.required:
            value = post.get(key)
            if value in (None, [], {}) or not str(value).strip():
                where = "" if post.head else ": the post has no front matter"
                yield key, f'"{key}" is missing or empty{where}.', "Add it to the front matter."
        for key, wanted in self.types.items():
            value = post.get(key)
            if not (value is None or _TESTS[wanted](value) or (bare and wanted != "date")):
                yield (
                    key,
                    f"{key}: expected {wanted}, but found {quoted(str(value))}.",
                    "Correct it.",
                )
        for key, values in () if self.allow_draft else _HIDING.items():
            if (value := str(post.get(key)).lower()) in values:
                yield key, f'"{key}: {value}" keeps the post off the site.', "Remove it."

    def _dates(self, path: str, post: Post, now: datetime) -> Iterator[_Problem]:
        dates = {key: post.get(key) for key in (*_DATE_KEYS, *_EXPIRY_KEYS)}
        if not _is_date(dates["published"]):  # A date to Hugo, and a switch to Jekyll.
            del dates["published"]
        named = re.match(r"\d{4}-\d\d-\d\d(?=-)", posixpath.basename(path))
        if named and not any(dates.values()) and _is_date(named[0]):
            dates["the file's name"] = named[0]
        for key, value in dates.items():
            if (
                value in (None, "")
                or isinstance(value, dict)
                or _ELEVENTY_DATES.fullmatch(str(value))
            ):
                continue
            try:
                moment = parse_date(value, zone_named(self.timezone))
            except BadValue as error:
                yield key, f"{key}: {error.message}", error.remedy
                continue
            if key in _EXPIRY_KEYS:
                if moment <= now:
                    yield (
                        key,
                        f"{key}: {value} has passed, so the post would be left out.",
                        "Remove it.",
                    )
            elif moment > now and not self.allow_future:
                yield (
                    key,
                    f"{key}: to a builder in {self.timezone}, {value} is in the future.",
                    "Give a time that has passed, with its offset, as {{ run.time }} does.",
                )
