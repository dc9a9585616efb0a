"""The daemon's loop. Signals, slots and helpers all post their news to its one thread."""

import queue
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from gatepress import clock
from gatepress.errors import UsageError
from gatepress.process.locks import LockedFolder, state_folder
from gatepress.schedule.crew import Crew
from gatepress.schedule.log import Log
from gatepress.schedule.messages import Entry, Survey
from gatepress.schedule.reloading import WorkflowFile
from gatepress.schedule.timetable import Timetable
from gatepress.text.schedules import slot_name
from gatepress.text.wording import counted

_TICK = 0.5
_WARM_AHEAD = 3.0
_MOST_SPARES = 4
_SOONEST_VISIT, _LATEST_VISIT = 5.0, 300.0
_SECONDS_TO_STOP = 8.0


class Staff(Protocol):
    """Whoever does the work: this machine's helpers, or a cluster's queue."""

    survey_module: str

    @property
    def busy(self) -> bool: ...

    def adopt(self, survey: Survey) -> None: ...

    def fire(self, key: str) -> None: ...

    def visit(self, key: str) -> None: ...

    def awaiting_merge(self) -> list[str]: ...

    def expect(self, count: int) -> None: ...

    def dismiss(self, number: int) -> None: ...


def serve(file: Path, log: Log, staff: Staff | None = None) -> None:
    """`file` is absolute. Returns after SIGTERM or SIGINT."""
    if staff:  # The database keeps any number of daemons from doing a slot twice.
        _Daemon(file, log, staff).run()
        return
    with state_folder():
        place = LockedFolder("daemon", "daemon", file.parent)
        if place.try_take("gatepress daemon") is None:
            raise UsageError(
                f"{file.parent} is already served by {place.holder()}.", "Stop that one first."
            )
    try:
        _Daemon(file, log, None).run()
    finally:
        with suppress(OSError):
            place.release()


class _Daemon:
    def __init__(self, file: Path, log: Log, staff: Staff | None) -> None:
        self._log = log
        # Its `put` is the one that is safe in a signal handler.
        self._news: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._crew = staff or Crew(file, self._news.put, log)
        self._file = WorkflowFile(file, self._crew.survey_module, log)
        self._timetable = Timetable(lambda key: self._news.put(partial(self._crew.fire, key)))
        self._entries: list[Entry] = []
        self._visits: dict[str, tuple[float, float]] = {}
        self._last_tick, self._stopping = clock.now(), False

    def run(self) -> None:
        signal.signal(signal.SIGHUP, lambda *_: self._file.doubt())
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._news.put(self._stop))
        try:
            self._crew.expect(1)  # In case a run was interrupted.
            self._adopt(self._file.read_first(), "ready", "Ready")
            self._work_while(lambda: not self._stopping, self._tick)
        finally:
            self._timetable.close()
            self._dismiss_crew()
        self._log.write("stopped", "Stopped. The next start finishes any interrupted run.")

    def _work_while(self, going: Callable[[], bool], tick: Callable[[], None]) -> None:
        next_tick = time.monotonic() + _TICK
        while going():
            with suppress(queue.Empty):
                self._news.get(timeout=max(next_tick - time.monotonic(), 0))()
            if time.monotonic() >= next_tick:
                tick()
                next_tick = time.monotonic() + _TICK

    def _stop(self) -> None:
        self._stopping = True

    def _dismiss_crew(self) -> None:
        self._stopping, deadline = True, time.monotonic() + _SECONDS_TO_STOP

        def insist() -> None:
            self._crew.dismiss(signal.SIGKILL if time.monotonic() > deadline else signal.SIGTERM)

        insist()
        self._work_while(lambda: self._crew.busy, insist)
        insist()

    def _tick(self) -> None:
        now = clock.now()
        if now < self._last_tick:
            self._log.write("clock", "The clock was set back.", "warning")
            self._timetable.follow(self._entries, now, afresh=True)
            self._file.doubt()
        self._last_tick = now
        self._timetable.beat()
        waits = [(slot - now).total_seconds() for _, slot in self._timetable.coming(_MOST_SPARES)]
        self._crew.expect(sum(wait < _WARM_AHEAD for wait in waits))
        self._visit_unfinished()
        if survey := self._file.glance():
            self._adopt(survey, "reloaded", "Reloaded")

    def _visit_unfinished(self) -> None:
        """A run that waits for a merge is looked at ever less often, whoever began it."""
        now, visits = time.monotonic(), {}
        for key in self._crew.awaiting_merge():
            first, due = self._visits.get(key, (now, now + _SOONEST_VISIT))
            if now >= due:
                self._crew.visit(key)
                due = now + min(max((now - first) / 5, _SOONEST_VISIT), _LATEST_VISIT)
            visits[key] = (first, due)
        self._visits = visits

    def _adopt(self, survey: Survey, event: str, word: str) -> None:
        self._entries = survey.entries
        self._timetable.follow(survey.entries, survey.at)
        scheduled = counted(sum(bool(entry.schedule) for entry in survey.entries), "workflow")
        coming = [f" Next: {key} at {slot_name(at)}." for key, at in self._timetable.coming(1)]
        where = f"in {self._file.path}.{''.join(coming)}"
        self._log.write(event, f"{word}: {scheduled} scheduled {where}")
        for warning in survey.warnings:
            self._log.write("notice", warning, "warning")
        self._crew.adopt(survey)
