"""Where a post says when it is to appear, and the moment that its builder takes that for."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from typing import Any

from gatepress.errors import BadValue
from gatepress.text.builders import Builder
from gatepress.text.dates import parse_date
from gatepress.text.front_matter import Post
from gatepress.text.schedules import zone_named

_KEYS = (
    "date",
    "date.created",
    "publishDate",
    "pubDate",
    "pubDatetime",
    "publishedAt",
    "published",
)
# Eleventy and Quarto work these out as they build.
_COMPUTED = re.compile(r"(?i)(git )?(last[ -]modified|created)|today|now")
_IN_PATH = r"(?<!\d)(\d{4})[-/](\d\d?)[-/](\d\d?)(?!\d)"
_JEKYLL_NAME = re.compile(r"\d{2,4}-\d\d?-\d\d?-")


def is_date(value: Any) -> bool:
    try:
        return bool(parse_date(value, UTC))
    except BadValue:
        return False


def written_dates(post: Post, keys: tuple[str, ...] = _KEYS) -> dict[str, Any]:
    """What these keys hold, where that is meant as a fixed date. It may not be one."""
    values = {key: post.get(key) for key in keys}
    return {
        key: value
        for key, value in values.items()
        if value not in (None, "")
        and not (key == "date" and isinstance(value, dict))
        and not _COMPUTED.fullmatch(str(value))
        and (key != "published" or is_date(value))  # A date to Hugo, and a switch to Jekyll.
    }


def date_in_path(path: str, builder: Builder) -> tuple[str, int] | None:
    """The last date that begins a file's or folder's name, and where in the path it starts."""
    pattern = _IN_PATH if builder.dates_paths else f"(?<![^/]){_IN_PATH}"
    for found in reversed(list(re.finditer(pattern, path))):
        with suppress(ValueError):
            return date(*map(int, found.groups())).isoformat(), found.start()
    return None


def with_date(path: str, at: int, day: str) -> str:
    """With this day in place of the date that starts `at` that index, in dashes or in folders."""
    if not (found := re.compile(_IN_PATH).match(path, at)):
        return path
    year, month, rest = day.split("-")
    dated = f"{year}{path[found.end(1)]}{month}{path[found.end(2)]}{rest}"
    return path[:at] + dated + path[found.end() :]


def has_jekyll_name(path: str) -> bool:
    return bool(_JEKYLL_NAME.match(path.rpartition("/")[2]))


def read_date(value: Any, builder: Builder, zone: tzinfo) -> datetime:
    if builder.is_month_first:
        value = re.sub(r"^(0?[1-9]|1[0-2])[-/](\d\d?)[-/](\d{4})", r"\3-\1-\2", str(value))
    return parse_date(value, zone)


def as_built(value: Any, builder: Builder, otherwise: tzinfo) -> datetime:
    """`otherwise` is the builder's zone if the site's settings name none."""
    if builder.name == "Jekyll" and re.search(r"\d:\d\d:\d\d$", str(value)):
        return parse_date(value, UTC)  # A timestamp to Ruby's YAML, whatever the site's zone.
    return read_date(value, builder, zone_named(builder.zone) if builder.zone else otherwise)
