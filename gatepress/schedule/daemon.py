"""The daemon's loop. Signals, slots and helpers all post their news to its one thread."""

import queue
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from gatepress import clock, files
from gatepress.errors import UsageError
from gatepress.files import AWAITING_MERGE
from gatepress.process import helpers
from gatepress.process.locks import Place, state_folder
from gatepress.schedule.crew import Crew
from gatepress.schedule.log import Log
from gatepress.schedule.messages import Entry, Order, Survey
from gatepress.schedule.timetable import Timetable
from gatepress.text.schedules import slot_name
from gatepress.text.wording import counted

_TICK = 0.5
_WARM_AHEAD = 3.0
_MOST_SPARES = 4
_SOONEST_VISIT, _LATEST_VISIT = 5.0, 300.0
_SECONDS_TO_STOP = 8.0


def serve(file: Path, *, as_json: bool) -> None:
    """`file` is absolute. Returns after SIGTERM or SIGINT."""
    with state_folder():
        place = Place("daemon", "daemon", file.parent)
        if place.try_take("gatepress daemon") is None:
            raise UsageError(
                f"{file.parent} is already served by {place.holder()}.", "Stop that one first."
            )
    try:
        _Daemon(file, Log(as_json)).run()
    finally:
        with suppress(OSError):
            place.release()


class _Daemon:
    def __init__(self, file: Path, log: Log) -> None:
        self._file, self._log = file, log
        # Its `put` is the one that is safe in a signal handler.
        self._news: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._crew = Crew(self._news.put, self._order_for, log)
        self._timetable = Timetable(lambda key: self._news.put(partial(self._crew.attend, key)))
        self._entries: dict[str, Entry] = {}
        self._secret_names: list[str] = []
        self._visits: dict[str, tuple[float, float]] = {}
        self._awake_since = self._last_tick = clock.now()
        self._loaded = self._seen = self._version()
        self._reading = self._stopping = False

    def run(self) -> None:
        signal.signal(signal.SIGHUP, lambda *_: self._news.put(self._doubt_file))
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._news.put(self._stop))
        try:
            self._crew.expect(1)  # In case a run was interrupted.
            first = self._survey()
            if first.error:
                raise UsageError(first.error)
            self._adopt(first, "ready", "Ready")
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
            self._timetable.follow(list(self._entries.values()), now, afresh=True)
            self._doubt_file()
        self._last_tick = now
        self._timetable.beat()
        waits = [(slot - now).total_seconds() for _, slot in self._timetable.coming(_MOST_SPARES)]
        self._crew.expect(sum(wait < _WARM_AHEAD for wait in waits))
        self._visit_unfinished()
        version, before = self._version(), self._seen
        self._seen = version
        # A file that is still being written may be valid, and lack its checks.
        if version == before and version != self._loaded and not self._reading:
            self._loaded, self._reading = version, True
            threading.Thread(target=self._read_again, daemon=True).start()

    def _visit_unfinished(self) -> None:
        """A run that waits for a merge is looked at ever less often, whoever began it."""
        now, visits = time.monotonic(), {}
        for key in files.names_in(self._file.parent / AWAITING_MERGE):
            first, due = self._visits.get(key, (now, now + _SOONEST_VISIT))
            if now >= due:
                self._crew.attend(key)
                due = now + min(max((now - first) / 5, _SOONEST_VISIT), _LATEST_VISIT)
            visits[key] = (first, due)
        self._visits = visits

    def _version(self) -> tuple[int, ...]:
        with suppress(OSError):
            found = self._file.stat()
            return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        return (0,)

    def _doubt_file(self) -> None:
        self._loaded = ()

    def _survey(self) -> Survey:
        if answer := helpers.output_of("gatepress.schedule.survey", str(self._file)):
            return msgspec.json.decode(answer, type=Survey)
        return Survey(clock.now(), error=f"The process that reads {self._file} failed.")

    def _read_again(self) -> None:
        self._news.put(partial(self._reloaded, self._survey()))

    def _reloaded(self, survey: Survey) -> None:
        self._reading = False
        if self._stopping or self._version() != self._loaded:
            return
        if survey.error:
            message = f"The workflow file has errors; keeping the last good one.\n{survey.error}"
            self._log.write("reload_failed", message, "error")
        else:
            self._adopt(survey, "reloaded", "Reloaded")

    def _adopt(self, survey: Survey, event: str, word: str) -> None:
        self._entries = {entry.key: entry for entry in survey.entries}
        self._secret_names = survey.secret_names
        self._timetable.follow(survey.entries, survey.at)
        scheduled = counted(sum(bool(entry.schedule) for entry in survey.entries), "workflow")
        coming = [f" Next: {key} at {slot_name(at)}." for key, at in self._timetable.coming(1)]
        self._log.write(event, f"{word}: {scheduled} scheduled in {self._file}.{''.join(coming)}")
        for warning in survey.warnings:
            self._log.write("notice", warning, "warning")
        for entry in survey.entries:
            if entry.owed:
                self._crew.attend(entry.key)

    def _order_for(self, key: str) -> bytes | None:
        if not (entry := self._entries.get(key)):
            return None
        order = Order(
            str(self._file), entry, self._secret_names, self._awake_since, self._log.as_json
        )
        return msgspec.json.encode(order)
