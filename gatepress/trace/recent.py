"""What a workflow's newest runs say about its slots, and which of them are unfinished."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import msgspec

from gatepress import clock, files
from gatepress.errors import RecordError
from gatepress.trace import journal, store
from gatepress.trace.model import Trace, has_open_request, push_is_unknown

# The source by which a run that only accounts for a slot names an unfinished one before it.
BEHIND = "unfinished run"
SET_ASIDE_FILE = "set-aside"
# A slot can be run ahead of its time, so this many runs from before it are looked at too.
_EARLIER_RUNS = 100

Found = tuple[Path, Trace | RecordError]


def is_unfinished(trace: Trace) -> bool:
    """Whether a later run has to take this one up, or wait for it."""
    unsettled = (push_is_unknown(trace) or has_open_request(trace)) and trace.outcome != "cancelled"
    return not trace.dry_run and (
        trace.outcome in ("running", "interrupted", "waiting") or unsettled
    )


class Recent:
    def __init__(self, project: Path, key: str) -> None:
        self._store = store.Store(project)
        self._key = key
        self._reminders = self._store.home / ".gatepress" / "unfinished" / key
        self._flag = self._store.home / files.AWAITING_MERGE / key

    def unfinished(self) -> list[Found]:
        """Oldest first, with the error in place of a run that cannot be read.

        A run begins only when those before it are finished, or else names them, so the search
        ends at the first finished one. Reminders cover an old run that was resumed, and a clock
        that once ran ahead.
        """
        found: dict[Path, Trace | RecordError] = {}
        names = self.reminders()
        for folder in self._store.folders(self._key):
            found[folder] = trace = _load(folder)
            if isinstance(trace, Trace) and not trace.dry_run:
                names += [str(source.value) for source in trace.sources if source.name == BEHIND]
                if not is_unfinished(trace):
                    break
        for folder in (self._store.root / self._key / name for name in names):
            if folder not in found and store.is_run_id(folder.name) and folder.is_dir():
                found[folder] = _load(folder)
        return [
            (folder, trace)
            for folder, trace in sorted(found.items())
            if (isinstance(trace, RecordError) or is_unfinished(trace))
            and not (isinstance(trace, RecordError) and (folder / SET_ASIDE_FILE).exists())
        ]

    def reminders(self) -> list[str]:
        return files.names_in(self._reminders)

    def remind(self, run_id: str) -> None:
        with suppress(OSError):
            files.make_ignored_folder(self._reminders.parents[1])
            self._reminders.mkdir(parents=True, exist_ok=True)
            (self._reminders / run_id).touch()

    def forget(self, run_id: str) -> None:
        with suppress(OSError):
            (self._reminders / run_id).unlink()
            self._reminders.rmdir()

    def tidy(self) -> None:
        """A death just after a journal's last line leaves a stale `trace.json` and a reminder."""
        for name in self.reminders():
            folder = self._store.root / self._key / name
            if not folder.is_dir():
                self.forget(name)
            elif isinstance(trace := _load(folder), Trace) and trace.finished_at:
                file, content = folder / store.TRACE_FILE, store.encode(trace)
                with suppress(OSError):  # While the disk is full, the reminder stays.
                    stale = not file.exists() or file.read_bytes() != content
                    if trace.outcome != "interrupted" and stale:
                        files.replace_atomically(file, content)
                    if not is_unfinished(trace):
                        self.forget(name)

    def flag_awaiting_merge(self, awaiting: bool) -> None:
        with suppress(OSError):
            if awaiting:
                files.make_ignored_folder(self._flag.parents[1])
                self._flag.parent.mkdir(exist_ok=True)
                self._flag.touch()
            else:
                self._flag.unlink()

    def last_slot(
        self, since: datetime | None = None, *, under: tuple[str | None, str] | None = None
    ) -> datetime | None:
        """The newest slot that a run accounts for, if it is after `since`.

        With `under`, a schedule and its zone, it is None if that run had another schedule.
        """
        newest, holder, now = since, None, clock.now()
        for folder in self._store.folders(self._key):
            began = _began(folder)
            if newest and began < newest:
                break
            # A damaged run may have had any slot up to its start, which is not guessed at again.
            slot = _slot_of(folder, unreadable=began)
            if slot and slot <= min(began, now) and (newest is None or slot > newest):
                newest, holder = slot, folder
        if under and holder and (start := journal.first_event(holder)):
            workflow = start.plan.data.get("workflow", {})
            return newest if (workflow.get("schedule"), workflow.get("timezone")) == under else None
        return newest

    def slots(self, oldest: datetime) -> Iterator[tuple[datetime, Path]]:
        """The slot of each run that could be for `oldest` or a later one, newest run first."""
        earlier = count(1)
        for folder in self._store.folders(self._key):
            if _began(folder) < oldest <= clock.now() and next(earlier) > _EARLIER_RUNS:
                break
            if slot := _slot_of(folder, unreadable=None):
                yield slot, folder

    def runs_of(self, slot: datetime) -> Iterator[Found]:
        return ((folder, _load(folder)) for each, folder in self.slots(slot) if each == slot)

    def written_after(self, moment: datetime, also: list[str]) -> Iterator[Found]:
        """Oldest first. A run may end long after it began, so the journal's own time decides."""
        threshold = (moment - timedelta(seconds=5)).timestamp()
        for folder in sorted(self._store.folders(self._key)):
            with suppress(OSError):
                old = (folder / journal.FILE_NAME).stat().st_mtime < threshold
                if old and folder.name not in also:
                    continue
            yield folder, _load(folder)


def _began(folder: Path) -> datetime:
    return datetime.strptime(folder.name[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)


def _load(folder: Path) -> Trace | RecordError:
    try:
        return store.load(folder)
    except RecordError as error:
        return error


def _slot_of(folder: Path, unreadable: datetime | None) -> datetime | None:
    try:
        head = journal.first_event(folder) or msgspec.json.decode(
            (folder / store.TRACE_FILE).read_bytes(), type=Trace
        )
        slot = None if head.dry_run else head.trigger.slot
        return datetime.fromisoformat(slot).astimezone(UTC) if slot else None
    except (OSError, msgspec.MsgspecError, ValueError):
        return unreadable
