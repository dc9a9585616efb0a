"""`/metrics`. All are gauges, since pruning lowers a count, which a counter may never do."""

import sqlite3
from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from gatepress.clock import seconds_of
from gatepress.history import status
from gatepress.service.status import Overview

_GAUGES = {
    "runs": "Real runs among the kept traces.",
    "last_success_timestamp_seconds": "When a run last ended as success or no_change.",
    "last_run_timestamp_seconds": "When the latest real run began.",
    "last_duration_seconds": "The work of the latest good run, without any wait for a review.",
    "last_push_to_live_seconds": "From the latest observed push until it was live.",
    "next_slot_timestamp_seconds": "The next slot.",
    "needs_person": "How many things wait for a person: a review, a failure, a held draft.",
    "daemon_alive": "1 if a daemon is alive, or else 0.",
}
_LABELS = {"runs": ["workflow", "outcome"], "daemon_alive": []}


class _Snapshot(Collector):
    def __init__(self) -> None:
        self.gauges = {
            name: GaugeMetricFamily(
                f"gatepress_{name}",
                text,
                labels=_LABELS.get(name, ["workflow"]),
            )
            for name, text in _GAUGES.items()
        }

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self.gauges.values()


def exposition(overview: Overview, database: sqlite3.Connection) -> bytes:
    snapshot = _Snapshot()
    snapshot.gauges["daemon_alive"].add_metric([], int(overview.daemon.alive))
    for key, outcome, count in database.execute(
        "SELECT key, outcome, count(*) FROM runs INDEXED BY outcomes WHERE NOT dry GROUP BY 1, 2"
    ):
        snapshot.gauges["runs"].add_metric([key, outcome], count)
    for each in overview.workflows:
        good = status.runs_of(database, each.key, "ms IS NOT NULL", 1)
        values = {
            "last_success_timestamp_seconds": _seconds(good[0].finished_at) if good else None,
            "last_run_timestamp_seconds": _seconds(each.last.started_at) if each.last else None,
            "last_duration_seconds": _latest(database, each.key, "ms"),
            "last_push_to_live_seconds": _latest(database, each.key, "live_ms"),
            "next_slot_timestamp_seconds": _seconds(each.next_slot),
            "needs_person": len(each.needs),
        }
        for name, value in values.items():
            if value is not None:
                snapshot.gauges[name].add_metric([each.key], value)
    return generate_latest(snapshot)


def _seconds(time: str | None) -> float | None:
    return seconds_of(time) if time else None


def _latest(database: sqlite3.Connection, key: str, column: str) -> float | None:
    query = (
        f"SELECT {column} / 1000.0 FROM runs INDEXED BY by_key WHERE key = ? AND "
        f"{column} IS NOT NULL ORDER BY began DESC LIMIT 1"
    )
    return next((value for (value,) in database.execute(query, [key])), None)
