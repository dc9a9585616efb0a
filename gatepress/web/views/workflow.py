"""One workflow over time: its calendar and its charts."""

import sqlite3
from collections import Counter, defaultdict
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

from msgspec import Struct

from gatepress import clock
from gatepress.text.schedules import slot_name

WEEKS = 13
_WORST_FIRST = (
    "failed",
    "reverted",
    "interrupted",
    "missed",
    "waiting",
    "running",
    "cancelled",
    "success",
    "no_change",
    "skipped",
)


class Day(Struct):
    """It is shown by its worst outcome, and leads to the latest run that had it."""

    date: date
    counts: dict[str, int]
    outcome: str | None
    run_id: str | None


class Column(Struct):
    run_id: str
    ms: int
    x: float
    width: float
    height: float


class Chart(Struct):
    """In hundredths of its box."""

    columns: list[Column]
    most: int


def first_day(zone: tzinfo) -> datetime:
    today = clock.now().astimezone(zone).date()
    return datetime.combine(today - timedelta(days=today.weekday(), weeks=WEEKS - 1), time(), zone)


def calendar(key: str, zone: tzinfo, database: sqlite3.Connection) -> list[list[Day | None]]:
    """A row for each weekday, with None for the days to come."""
    start, today = first_day(zone), clock.now().astimezone(zone).date()
    counts: dict[date, Counter[str]] = defaultdict(Counter)
    latest: dict[tuple[date, str], str] = {}
    # Every zone's days begin on a quarter of an hour. A late run belongs to its slot's day.
    for quarter, outcome, count, run_id in database.execute(
        "SELECT CAST(min(coalesce(strftime('%s', slot) + 0, began), began) / 900 AS INT), outcome,"
        " count(*), max(id) FROM runs INDEXED BY by_key JOIN places USING (id, key)"
        " WHERE key = ? AND began >= ? AND NOT dry AND outcome != 'missed' GROUP BY 1, 2",
        [key, start.timestamp()],
    ):
        day = datetime.fromtimestamp(quarter * 900, zone).date()
        counts[day][outcome] += count
        latest[day, outcome] = run_id

    # One run accounts for all the nights that were missed.
    for slot, run_id in database.execute(
        "SELECT slot, id FROM missed_nights WHERE key = ? AND slot >= ? ORDER BY id",
        [key, slot_name(start)],
    ):
        day = datetime.fromisoformat(slot).astimezone(zone).date()
        counts[day]["missed"] += 1
        latest[day, "missed"] = run_id

    def cell(day: date) -> Day | None:
        worst = next((each for each in _WORST_FIRST if each in counts[day]), None)
        return (
            Day(day, counts[day], worst, latest.get((day, worst or ""))) if day <= today else None
        )

    return [
        [cell(start.date() + timedelta(days=weekday, weeks=week)) for week in range(WEEKS)]
        for weekday in range(7)
    ]


def chart(recent: list[dict[str, Any]], measure: str) -> Chart:
    points = [(each["run_id"], each[measure]) for each in recent if each[measure] is not None]
    most, step = max((ms for _, ms in points), default=0), 100 / max(len(points), 20)
    return Chart(
        [
            Column(
                run_id,
                ms,
                round(index * step, 2),
                round(step * 0.75, 2),
                round(max(100 * ms / (most or 1), 1.5), 1),
            )
            for index, (run_id, ms) in enumerate(points)
        ],
        most,
    )
