"""Finds runs in the index."""

import sqlite3
from datetime import datetime
from typing import Any

from msgspec import Struct

from gatepress.history.tables import searchable


class Filter(Struct, kw_only=True):
    """A run must have one of the `outcomes`, and all of the `classes`. `before` is a run id."""

    key: str | None = None
    outcomes: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    commit: str | None = None
    text: str | None = None
    before: str | None = None


def find(wanted: Filter, limit: int | None, database: sqlite3.Connection) -> list[bytes]:
    """Each run's summary as JSON, newest first."""
    tests: list[tuple[str, Any]] = [
        ("key = ?", wanted.key),
        (
            "instr(?, ' ' || outcome || ' ')",
            f" {' '.join(wanted.outcomes)} " if wanted.outcomes else None,
        ),
        *(("instr(classes, ?)", f" {each} ") for each in wanted.classes),
        ("began >= ?", wanted.since and wanted.since.timestamp()),
        ("began <= ?", wanted.until and wanted.until.timestamp()),
        ("instr(sha, ?) = 1", wanted.commit and searchable(wanted.commit)),
        (
            "(id, key) IN (SELECT id, key FROM words WHERE instr(text, ?))",
            wanted.text and searchable(wanted.text),
        ),
        ("id < ?", wanted.before),
    ]
    tests = [
        (test, value.encode(errors="replace").decode() if isinstance(value, str) else value)
        for test, value in tests
        if value is not None
    ]
    where = " AND ".join(test for test, _ in tests) or "1"
    query = f"SELECT row FROM listed WHERE {where} ORDER BY id DESC LIMIT ?"
    return [
        row
        for (row,) in database.execute(
            query, [*(value for _, value in tests), min(limit or -1, 2**62)]
        )
    ]
