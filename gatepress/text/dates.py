"""Dates as people write them in posts and feeds."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo

from gatepress.errors import BadValue
from gatepress.text.wording import quoted

_MONTHS = "january february march april may june july august september october november december"
# RFC 822's, and those others that name one offset only.
_ZONES = {
    "z": 0,
    "ut": 0,
    "utc": 0,
    "gmt": 0,
    "est": -5,
    "edt": -4,
    "cst": -6,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
    "cet": 1,
    "cest": 2,
    "jst": 9,
    "kst": 9,
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAYS = (
    r"(?P<y>\d{4}) ?[-/.년年] ?(?P<m>\d\d?) ?[-/.월月] ?(?P<d>\d\d?)[.일日]?",
    r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
    r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?[ -](?P<m>[a-z]{3,9})\.?,?[ -](?P<y>\d{4})",
    r"(?P<m>[a-z]{3,9})\.? (?P<d>\d\d?)(?:st|nd|rd|th)?,? (?P<y>\d{4})",
    r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})",
    r"(?P<a>\d\d?)[-/](?P<b>\d\d?)[-/](?P<y>\d{4})",
)
_TIME = (
    r"(?:(?:t|,? (?:at )?)(?P<H>\d\d?)(?::?(?P<M>\d\d)(?::?(?P<S>\d\d)(?:[.,](?P<part>\d+))?)?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?)?"
    r" ?(?:(?:utc|gmt)?(?P<sign>[-+])(?P<zh>\d\d?)(?::?(?P<zm>\d\d))?(?: "
    r"\(?[a-z]{3,4}\)?)?|(?P<zone>[a-z]{1,4}))?"
)


def parse_date(value: object, zone: tzinfo) -> datetime:
    """One without an offset is taken to be in `zone`."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).lower().split())
    for day in _DAYS if len(text) < 100 else ():
        if found := re.fullmatch(_WEEKDAY + day + _TIME, text):
            with suppress(ValueError, OverflowError, KeyError):
                moment = _to_datetime(found.groupdict(), zone, str(value))
                moment.astimezone(timezone.max), moment.astimezone(timezone.min)
                return moment
    raise BadValue(
        f"{quoted(str(value))} is not a date.",
        "Write it as 2027-03-01, or 2027-03-01T09:00:00+09:00.",
    )


def _to_datetime(parts: dict[str, str], zone: tzinfo, typed: str) -> datetime:
    if "a" in parts:
        month, day = sorted((int(parts["a"]), int(parts["b"])))
        if month < day <= 12:
            raise BadValue(
                f"{quoted(typed)} could be either of two dates.",
                "Write it year first, as 2027-03-01.",
            )
    elif parts["m"].isdigit():
        month, day = int(parts["m"]), int(parts["d"])
    else:
        month = [name.startswith(parts["m"]) for name in _MONTHS.split()].index(True) + 1
        day = int(parts["d"])
    hour, minute, second, zone_hours, zone_minutes = (
        int(parts[key] or 0) for key in ("H", "M", "S", "zh", "zm")
    )
    if parts["half"] and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    if parts["sign"]:
        zone = timezone(
            int(f"{parts['sign']}1") * timedelta(hours=zone_hours, minutes=zone_minutes)
        )
    elif parts["zone"]:
        zone = timezone(timedelta(hours=_ZONES[parts["zone"]]))
    return datetime(
        int(parts["y"]),
        month,
        day,
        hour,
        minute,
        second,
        int((parts["part"] or "")[:6].ljust(6, "0")),
        zone,
    )
