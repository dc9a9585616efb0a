"""Coming slots, laid out as whole weeks. Each is on its day in its own workflow's zone."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date, timedelta

from msgspec import Struct

from gatepress.engine.forecast import Slot

_MOST_A_DAY, _MOST_ALIKE = 10, 3


class Day(Struct):
    """One that is not `in_range` only fills its week. It has `more` slots than it shows."""

    date: date
    slots: list[Slot]
    more: int
    in_range: bool


def days_of(slots: Iterable[Slot], today: date, days: int) -> list[Day]:
    by_day: dict[date, list[Slot]] = defaultdict(list)
    for slot in slots:
        by_day[date.fromisoformat(slot.local_time[:10])].append(slot)
    first, last = min([today, *by_day]), max([today + timedelta(days=days - 1), *by_day])
    monday = first - timedelta(days=first.weekday())
    count = ((last - monday).days // 7 + 1) * 7
    dates = (monday + timedelta(days=each) for each in range(count))
    return [
        Day(
            each, shown := _few(by_day[each]), len(by_day[each]) - len(shown), first <= each <= last
        )
        for each in dates
    ]


def _few(slots: list[Slot]) -> list[Slot]:
    """A workflow that runs every minute must not bury another's post, nor a slot that will fail."""
    seen, ranked = Counter[tuple[str, str, bool]](), []
    for at, slot in enumerate(slots):
        seen[alike := (slot.workflow_key, slot.state, bool(slot.problem))] += 1
        if slot.posts or seen[alike] <= _MOST_ALIKE or len(slots) <= _MOST_A_DAY:
            ranked.append((not slot.problem, not slot.posts, seen[alike], at))
    return [slots[at] for at in sorted(each[-1] for each in sorted(ranked)[:_MOST_A_DAY])]
