"""Schedules: cron as Debian means it, `every 15m`, or one date and time.

Every time that comes out is in UTC, since local times do not compare across a clock change.
"""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import islice, takewhile

from gatepress.errors import BadValue, suggest
from gatepress.text.durations import parse_duration
from gatepress.text.wording import quoted

# Starting takes a moment, so a slot is on time for this long, whatever `catch_up` says.
ON_TIME = 5.0
_ALIASES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_FIELDS = {
    "minute": "Use 0 to 59",
    "hour": "Use 0 to 23",
    "day-of-month": "Use 1 to 31 or L",
    "month": "Use 1 to 12 or jan to dec",
    "day-of-week": "Use 0 to 7 or sun to sat",
}
_FORMS = 'Try "0 4 * * *", "@daily", "every 15m" or "2027-03-01 04:00".'
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Dates and weekdays repeat within 28 years.
_MAX_WAIT = timedelta(days=366 * 50)


def zone_named(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    import zoneinfo

    return zoneinfo.ZoneInfo(name)


def parse_time(text: str, zone: tzinfo) -> datetime:
    """An ISO date and time, to the second. Without an offset it is in `zone`."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        if 1970 <= moment.year < 9000:
            return moment.replace(tzinfo=moment.tzinfo or zone, microsecond=0).astimezone(UTC)
        cause = "the year is out of range"
    except ValueError as error:
        cause = "" if "isoformat" in str(error) else str(error)
    raise BadValue(
        f"{quoted(text)} is not a date and time{f' ({cause})' if cause else ''}.",
        'Write it as "2027-03-01T04:00", with or without an offset.',
    )


def slot_name(slot: datetime) -> str:
    return f"{slot.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def in_words(moment: datetime, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%a %d %b %Y, %H:%M %Z}"


class Schedule(ABC):
    @abstractmethod
    def after(self, moment: datetime) -> Iterator[datetime]:
        """The slots strictly after `moment`, in order."""

    def next(self, moment: datetime) -> datetime | None:
        return next(self.after(moment), None)

    def between(self, start: datetime, end: datetime, most: int | None = None) -> list[datetime]:
        """The slots after `start`, up to and including `end`."""
        return list(islice(takewhile(lambda slot: slot <= end, self.after(start)), most))

    def latest(self, moment: datetime) -> datetime | None:
        """The newest slot at or before `moment`. Looking back ever further keeps this quick."""
        window = timedelta(seconds=1)
        while not (slots := self.between(moment - window, moment)):
            if window > _MAX_WAIT:
                return None
            window *= 4
        return slots[-1]


class Once(Schedule):
    def __init__(self, slot: datetime) -> None:
        self.slot = slot

    def after(self, moment: datetime) -> Iterator[datetime]:
        if self.slot > moment:
            yield self.slot


class _Every(Schedule):
    """Counted from the epoch, so that two machines agree on the slots."""

    def __init__(self, period: timedelta) -> None:
        self._period = period

    def after(self, moment: datetime) -> Iterator[datetime]:
        slot = _EPOCH + (moment - _EPOCH) // self._period * self._period
        while slot.year < 9000:
            slot += self._period
            yield slot


class _Cron(Schedule):
    def __init__(self, expression: str, zone: tzinfo) -> None:
        self._expression = expression
        self._zone = zone

    def after(self, moment: datetime) -> Iterator[datetime]:
        from cronsim import CronSim

        for local in CronSim(self._expression, moment.astimezone(self._zone)):
            # From inside the repeated hour cronsim gives a past time, and in a gap one twice.
            if (slot := local.astimezone(UTC)) > moment:
                yield (moment := slot)


@functools.lru_cache(maxsize=256)
def parse_schedule(text: str, zone: str = "UTC") -> Schedule:
    words = text.lower().split()
    if words and words[0] == "every":
        return _every(" ".join(words[1:]))
    if re.match(r"\s*[0-9]{4}-?[0-9]", text):
        if not re.search(r"[Tt ][0-9]", text.strip()):
            raise BadValue(f"{quoted(text)} has no time of day.", _FORMS)
        return Once(parse_time(text, zone_named(zone)))
    if len(words) == 1 and words[0].startswith("@"):
        if words[0] not in _ALIASES:
            raise BadValue(f"{quoted(text)} is not a schedule.", suggest(words[0], _ALIASES))
        words = _ALIASES[words[0]].split()
    if len(words) != len(_FIELDS):
        raise BadValue(
            f"{quoted(text)} is not a schedule: cron has five fields ({', '.join(_FIELDS)}).",
            _FORMS,
        )
    _check_cron(words)
    return _Cron(" ".join(words), zone_named(zone))


def _every(period: str) -> Schedule:
    seconds = round(parse_duration(period), 6)
    if seconds < 1 or seconds % 1:
        raise BadValue(f"{quoted(period)} is not 1s or more, in whole seconds.", 'Try "every 15m".')
    return _Every(timedelta(seconds=seconds))


def _check_cron(words: list[str]) -> None:
    expression = " ".join(words)
    if _fires(expression):
        return
    for at, (name, remedy) in enumerate(_FIELDS.items()):
        if not _fires(" ".join(word if place == at else "*" for place, word in enumerate(words))):
            to_sunday = name == "day-of-week" and re.search(r"(\w+)-(?:sun|0)\b", words[at])
            raise BadValue(
                f"the {name} field {quoted(words[at])} is not valid.",
                f'A range cannot wrap; write "{to_sunday[1]}-7", or list the days.'
                if to_sunday
                else f"{remedy}, with lists, rising ranges and /steps.",
            )
    raise BadValue(
        f"{quoted(expression)} can never fire: no date fits its day-of-month, month and "
        "day-of-week fields.",
        "Choose a day that the month has, or L for its last.",
    )


@functools.lru_cache(maxsize=2048)
def _fires(expression: str) -> bool:
    from cronsim import CronSim, CronSimError

    try:
        times = CronSim(expression, _EPOCH)
        return expression.split()[2::2] == ["*", "*"] or next(times, None) is not None
    except (CronSimError, ValueError, TypeError, AssertionError, RecursionError):
        return False
