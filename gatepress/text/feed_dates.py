"""Dates in feeds, which name more zones than a site's generator would read."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from email.utils import parsedate_to_datetime
from typing import Any
from zoneinfo import ZoneInfo

from gatepress.errors import BadValue
from gatepress.text.dates import parse_date
from gatepress.text.wording import quoted

# Beside those of `parse_date`. A name that several places use has its commonest meaning in feeds.
_HOURS = {
    "WET": 0, "WEST": 1, "BST": 1, "MET": 1, "MEZ": 1, "MEST": 2, "MESZ": 2, "EET": 2, "EEST": 3,
    "MSK": 3, "WAT": 1, "CAT": 2, "SAST": 2, "EAT": 3, "PKT": 5, "IST": 5.5, "ICT": 7, "WIB": 7,
    "HKT": 8, "SGT": 8, "PHT": 8, "AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11,
    "NZST": 12, "NZDT": 13, "BRT": -3, "ART": -3, "NDT": -2.5, "NST": -3.5, "ADT": -3, "AST": -4,
    "AKDT": -8, "AKST": -9, "HST": -10,
}  # fmt: skip
_PLACES = {"AT": "Halifax", "ET": "New_York", "CT": "Chicago", "MT": "Denver", "PT": "Los_Angeles"}
# Whatever follows the time, but for a year.
_ZONE = re.compile(
    r"(?i)(?P<time>.*?\d:\d\d(?>:\d\d(?:\.\d+)?|)(?> ?[ap]\.?m\b\.?|)(?> (?:19|20)\d\d\b|))"
    r" ?\(?(?P<zone>[^ ()]+)\)?(?P<year> \d{4})?"
)


def read_date(typed: Any, guessed: Any) -> datetime:
    """In UTC. `guessed` is feedparser's reading, which takes a zone that it lacks for UTC."""
    try:
        return parse_date(typed, UTC).astimezone(UTC)
    except BadValue:
        if found := _ZONE.match(" ".join(str(typed)[:200].split())):
            zone = _zone(found["zone"], typed)
            with suppress(ValueError, OverflowError):
                return _in_zone(found["time"] + (found["year"] or ""), zone).astimezone(UTC)
        is_named = found and not found["zone"].startswith(("+", "-"))
        if not is_named and (moment := read_guess(typed, guessed)):
            return moment
        raise


def read_guess(typed: Any, guessed: Any) -> datetime | None:
    with suppress(ValueError, TypeError):
        # Among digits alone, feedparser finds a date in anything.
        if re.search("[A-Za-z]", typed):
            return datetime(*guessed[:5], min(guessed[5], 59), tzinfo=UTC)  # type: ignore[misc]
    return None


def _in_zone(text: str, zone: tzinfo) -> datetime:
    try:
        return parse_date(text, zone)
    except BadValue:
        return parsedate_to_datetime(f"{text} GMT").replace(tzinfo=zone)


def _zone(name: str, typed: str) -> tzinfo:
    if name.upper() in _HOURS:
        return timezone(timedelta(hours=_HOURS[name.upper()]))
    if name.upper() in _PLACES:
        return ZoneInfo(f"America/{_PLACES[name.upper()]}")
    with suppress(BadValue, KeyError, ValueError, OSError):
        if "/" in name:
            return ZoneInfo(name)
        if zone := parse_date(f"2000-01-01 00:00:00 {name}", UTC).tzinfo:
            return zone
    raise BadValue(f"{quoted(typed)} has an unknown time zone.", "Have the feed give an offset.")
