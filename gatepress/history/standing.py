"""How each workflow stands: its latest runs, its next slot, and what needs a person."""

import sqlite3
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from gatepress import clock
from gatepress.history.rows import Summary
from gatepress.text.schedules import parse_schedule, slot_name, zone_named
from gatepress.workflow.model import Workflow

_SHOWN = 14
_DAEMON_NEEDS = timedelta(minutes=5)
_summary = msgspec.json.Decoder(Summary)


class Need(Struct):
    """Something that only a person can settle."""

    outcome: str
    text: str
    run_id: str | None


class Standing(Struct):
    """`recent` are its latest real runs, newest first, without those that were only skipped."""

    key: str
    title: str
    defined: bool
    schedule: str | None
    timezone: str
    next_slot: str | None
    recent: list[Summary]
    needs: list[Need]


def standings(
    keys: list[str], workflows: Mapping[str, Workflow], database: sqlite3.Connection
) -> list[Standing]:
    return [_standing(key, workflows.get(key), database) for key in keys]


def runs_of(
    database: sqlite3.Connection, key: str, test: str, most: int, *values: object
) -> list[Summary]:
    query = (
        "SELECT row FROM runs INDEXED BY by_key JOIN listed USING (id, key) WHERE key = ? "
        f"AND {test} ORDER BY runs.began DESC, id DESC LIMIT {most}"
    )
    return [_summary.decode(row) for (row,) in database.execute(query, [key, *values])]


def _standing(key: str, workflow: Workflow | None, database: sqlite3.Connection) -> Standing:
    own = workflow or Workflow()
    recent = runs_of(database, key, "NOT dry AND runs.outcome != 'skipped'", _SHOWN)
    coming = parse_schedule(own.schedule, own.timezone).next(clock.now()) if own.schedule else None
    next_slot = coming.astimezone(zone_named(own.timezone)).isoformat() if coming else None
    needs = list(_needs(key, workflow, recent, database))
    return Standing(
        key, own.title or key, bool(workflow), own.schedule, own.timezone, next_slot, recent, needs
    )


def _needs(
    key: str, workflow: Workflow | None, recent: list[Summary], database: sqlite3.Connection
) -> Iterator[Need]:
    bad = ("failed", "reverted", "missed") if workflow else ()
    for index, run in enumerate(recent):
        if run.outcome in ("waiting", "interrupted") or (index == 0 and run.outcome in bad):
            yield Need(run.outcome, run.summary.partition(": see `gatepress")[0], run.run_id)
    # A daemon that is down leaves no trace at all, which must not look like a quiet night.
    latest = runs_of(database, key, "NOT dry", 1)
    if workflow and workflow.schedule and latest and latest[0].outcome != "running":
        last = datetime.fromisoformat(latest[0].finished_at or latest[0].started_at)
        due = parse_schedule(workflow.schedule, workflow.timezone).latest(
            clock.now() - _DAEMON_NEEDS
        )
        if due and due > last and slot_name(due) > (latest[0].slot or ""):
            when = due.astimezone(zone_named(workflow.timezone))
            yield Need(
                "overdue",
                f"Nothing ran for the slot of {when:%a %d %b, %H:%M %Z}. Is the daemon up?",
                None,
            )
