"""How each workflow stands: its latest runs, its next slot, and what needs a person."""

import sqlite3
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from gatepress import clock
from gatepress.history.tables import Summary
from gatepress.text.schedules import parse_schedule, slot_name, zone_named
from gatepress.trace.model import GOOD_OUTCOMES
from gatepress.workflow.model import Workflow

_SHOWN = 14
_DAEMON_NEEDS = timedelta(minutes=5)
# A failure stands until a good run follows it. A cancel is one only if it came after a push.
_DECISIVE = (
    "NOT dry AND (runs.outcome IN ('success', 'no_change', 'failed', 'reverted', 'missed')"
    " OR (runs.outcome = 'cancelled' AND instr(classes, 'external_side_effect')))"
)
_summary = msgspec.json.Decoder(Summary)


class Need(Struct):
    """Something that only a person can settle."""

    outcome: str
    text: str
    run_id: str | None


class WorkflowStatus(Struct):
    """`last` is its latest real run. `recent`, newest first, leaves out those that were skipped."""

    key: str
    title: str
    defined: bool
    schedule: str | None
    timezone: str
    next_slot: str | None
    last: Summary | None
    recent: list[Summary]
    needs: list[Need]


def statuses(
    keys: list[str],
    workflows: Mapping[str, Workflow],
    written: datetime,
    database: sqlite3.Connection,
) -> list[WorkflowStatus]:
    """`written` is the workflow file's time, before which a new workflow owes no slot."""
    return [_status(key, workflows.get(key), written, database) for key in keys]


def runs_of(
    database: sqlite3.Connection, key: str, test: str, most: int, *values: object
) -> list[Summary]:
    query = (
        "SELECT row FROM runs INDEXED BY by_key JOIN listed USING (id, key) WHERE key = ? "
        f"AND {test} ORDER BY runs.began DESC, id DESC LIMIT {most}"
    )
    return [_summary.decode(row) for (row,) in database.execute(query, [key, *values])]


def runs_before(
    key: str, run_id: str | None, most: int, database: sqlite3.Connection, *, worked: bool = False
) -> list[Summary]:
    """Newest first. With `worked`, only real runs that did more than account for a slot."""
    tests = ["NOT dry AND runs.outcome NOT IN ('skipped', 'missed')" if worked else "1"]
    tests += ["(runs.began, id) < (SELECT began, id FROM runs WHERE id = ?)"] * bool(run_id)
    return runs_of(database, key, " AND ".join(tests), most, *filter(None, [run_id]))


def _status(
    key: str, workflow: Workflow | None, written: datetime, database: sqlite3.Connection
) -> WorkflowStatus:
    own = workflow or Workflow()
    recent = runs_of(database, key, "NOT dry AND runs.outcome != 'skipped'", _SHOWN)
    last = next(iter(runs_of(database, key, "NOT dry", 1)), None)
    coming = parse_schedule(own.schedule, own.timezone).next(clock.now()) if own.schedule else None
    next_slot = coming.astimezone(zone_named(own.timezone)).isoformat() if coming else None
    unfinished = [run for run in recent if run.outcome in ("waiting", "interrupted")]
    unresolved = [
        run
        for run in runs_of(database, key, _DECISIVE, 1)
        if workflow and run.outcome not in GOOD_OUTCOMES
    ]
    needs = [
        Need(run.outcome, run.summary.partition(": see `gatepress")[0], run.run_id)
        for run in unfinished + unresolved
    ]
    needs += _overdue(own, last, written)
    return WorkflowStatus(
        key,
        own.title or key,
        bool(workflow),
        own.schedule,
        own.timezone,
        next_slot,
        last,
        recent,
        needs,
    )


def _overdue(workflow: Workflow, last: Summary | None, written: datetime) -> Iterator[Need]:
    """A daemon that is down leaves no trace at all, which must not look like a quiet night."""
    if not workflow.schedule or (last and last.outcome == "running"):
        return
    since = datetime.fromisoformat(last.finished_at or last.started_at) if last else written
    due = parse_schedule(workflow.schedule, workflow.timezone).latest(clock.now() - _DAEMON_NEEDS)
    if due and due > since and slot_name(due) > ((last and last.slot) or ""):
        when = due.astimezone(zone_named(workflow.timezone))
        yield Need(
            "overdue",
            f"Nothing ran for the slot of {when:%a %d %b, %H:%M %Z}. Is the daemon up?",
            None,
        )
