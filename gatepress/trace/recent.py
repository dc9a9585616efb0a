"""What a workflow's newest runs say about its slots, and which of them are unfinished."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from gatepress import clock, files
from gatepress.errors import RecordError
from gatepress.trace import journal, store
from gatepress.trace.model import Trace, may_have_pushed, push_is_unknown

# A slot can be run ahead of its time, so this many runs from before it are looked at too.
_EARLIER_RUNS = 100


def is_unfinished(trace: Trace) -> bool:
    """Whether a later run has to take this one up."""
    unsettled = push_is_unknown(trace) and trace.outcome != "cancelled"
    return not trace.dry_run and (trace.outcome in ("running", "interrupted") or unsettled)


def _began(folder: Path) -> datetime:
    return datetime.strptime(folder.name[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)


class Recent:
    def __init__(self, project: Path, key: str) -> None:
        self._store = store.Store(project)
        self._key = key
        self._reminders = project / ".gatepress" / "unfinished" / key

    def unfinished(self) -> list[tuple[Path, Trace | RecordError]]:
        """Oldest first, with the error in place of a run that cannot be read.

        A run begins only when those before it are finished, so the search ends at the first
        finished one. The few exceptions leave a reminder.
        """
        found: dict[Path, Trace | RecordError] = {}
        for folder in self._store.folders(self._key):
            found[folder] = trace = _load(folder)
            if isinstance(trace, Trace) and not (trace.dry_run or is_unfinished(trace)):
                break
        for name in files.names_in(self._reminders):
            if (folder := self._store.root / self._key / name).is_dir():
                found[folder] = _load(folder)
        return [
            (folder, trace)
            for folder, trace in sorted(found.items())
            if isinstance(trace, RecordError) or is_unfinished(trace)
        ]

    def remind(self, run_id: str) -> None:
        with suppress(OSError):
            files.make_ignored_folder(self._reminders.parents[1])
            self._reminders.mkdir(parents=True, exist_ok=True)
            (self._reminders / run_id).touch()

    def forget(self, run_id: str) -> None:
        with suppress(OSError):
            (self._reminders / run_id).unlink()

    def last_slot(self, since: datetime | None = None) -> datetime | None:
        """The newest slot that a run accounts for, if it is after `since`."""
        newest, now = since, clock.now()
        for folder in self._store.folders(self._key):
            began = _began(folder)
            if newest and began < newest:
                break
            # A damaged run may have had any slot up to its start, which is not guessed at again.
            slot = _slot_of(folder, unreadable=began)
            if slot and slot <= min(began, now) and (newest is None or slot > newest):
                newest = slot
        return newest

    def spender(self, slot: datetime) -> tuple[str, Trace | None] | None:
        """The run that has done this slot's work, with no trace if it cannot be read."""
        earlier = count(1)
        for folder in self._store.folders(self._key):
            if _began(folder) < slot <= clock.now() and next(earlier) > _EARLIER_RUNS:
                break
            if _slot_of(folder, unreadable=None) == slot:
                trace = _load(folder)
                if isinstance(trace, RecordError):
                    return folder.name, None
                if trace.outcome in ("success", "no_change") or _landed(trace):
                    return folder.name, trace
        return None

    def written_after(
        self, moment: datetime, also: list[str]
    ) -> Iterator[tuple[Path, Trace | RecordError]]:
        """Oldest first. A run may end long after it began, so the journal's own time decides."""
        threshold = (moment - timedelta(seconds=5)).timestamp()
        for folder in reversed(self._store.folders(self._key)):
            with suppress(OSError):
                old = (folder / journal.FILE_NAME).stat().st_mtime < threshold
                if old and folder.name not in also:
                    continue
            yield folder, _load(folder)


def _landed(trace: Trace) -> bool:
    return may_have_pushed(trace) and not push_is_unknown(trace)


def _load(folder: Path) -> Trace | RecordError:
    try:
        return store.load(folder)
    except RecordError as error:
        return error


def _slot_of(folder: Path, unreadable: datetime | None) -> datetime | None:
    start = journal.first_event(folder)
    if start is None:
        return unreadable
    try:
        slot = None if start.dry_run else start.trigger.slot
        return datetime.fromisoformat(slot).astimezone(UTC) if slot else None
    except ValueError:
        return unreadable
