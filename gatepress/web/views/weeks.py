"""Coming slots, laid out as whole weeks. Each is on its day in its own workflow's zone."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, timedelta

from msgspec import Struct

from gatepress.engine.forecast import Slot


class Day(Struct):
    """One that is not `in_range` only fills its week."""

    date: date
    slots: list[Slot]
    in_range: bool


def days_of(slots: Iterable[Slot], today: date, days: int) -> list[Day]:
    by_day: dict[date, list[Slot]] = defaultdict(list)
    for slot in slots:
        by_day[date.fromisoformat(slot.local_time[:10])].append(slot)
    first, last = min([today, *by_day]), max([today + timedelta(days=days - 1), *by_day])
    monday = first - timedelta(days=first.weekday())
    count = ((last - monday).days // 7 + 1) * 7
    dates = (monday + timedelta(days=each) for each in range(count))
    return [Day(each, by_day[each], first <= each <= last) for each in dates]
