"""The daemon's process pool: one process at a time for each workflow, and spares for a slot."""

import os
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from signal import strsignal

import msgspec
from msgspec import Struct

from gatepress import clock, files
from gatepress.process.helpers import Helper
from gatepress.schedule.log import Log
from gatepress.schedule.snapshot import Entry, Snapshot
from gatepress.trace.schedule_store import ScheduleStore

# One more than a run's automatic resumes: the last check ends it, and tells its owner.
_MAX_RESTARTS = 4


class Assignment(Struct):
    """What the daemon tells a run's process."""

    file: str
    entry: Entry
    secret_names: list[str]
    awake_since: datetime
    as_json: bool


class ProcessPool:
    """Not thread-safe: `post` hands work to the thread that owns it."""

    snapshot_module = "gatepress.schedule.take_snapshot"

    def __init__(self, file: Path, post: Callable[[Callable[[], None]], None], log: Log) -> None:
        self._file, self._post, self._log = file, post, log
        self._schedules = ScheduleStore(file.parent)
        self._entries: dict[str, Entry] = {}
        self._secret_names: list[str] = []
        self._awake_since = clock.now()
        self._wanted: dict[str, None] = {}
        self._loading: set[Helper] = set()
        self._spare: list[Helper] = []
        self._working: dict[Helper, str] = {}
        self._crashes: Counter[str] = Counter()
        self._expected = 0
        self._may_spawn = True

    @property
    def busy(self) -> bool:
        return bool(self._working or self._loading)

    def reload(self, snapshot: Snapshot) -> None:
        self._entries = {entry.key: entry for entry in snapshot.entries}
        self._secret_names = snapshot.secret_names
        self._wanted |= {entry.key: None for entry in snapshot.entries if entry.has_work}
        self._assign()

    def awaiting_merge(self) -> list[str]:
        return files.names_in(self._file.parent / files.AWAITING_MERGE)

    def retries_due(self) -> list[str]:
        return self._schedules.retries_due()

    def beat(self) -> None:
        self._schedules.beat()

    def fire(self, key: str) -> None:
        self.check(key)

    def check(self, key: str) -> None:
        """If the workflow is at work already, it is checked again when that ends."""
        self._wanted[key] = None
        self._assign()

    def keep_spares(self, count: int) -> None:
        """Keep this many spares for coming slots. Called now and then, it paces failed spawns."""
        self._expected, self._may_spawn = count, True
        self._assign()
        while len(self._spare) > count:
            self._spare.pop().give(b"")

    def terminate(self, number: int) -> None:
        self._entries = {}
        self._wanted.clear()
        self.keep_spares(0)
        for helper in (*self._working, *self._loading):
            helper.signal(number)

    def _assignment_for(self, key: str) -> bytes | None:
        if not (entry := self._entries.get(key)):
            return None
        assignment = Assignment(
            str(self._file), entry, self._secret_names, self._awake_since, self._log.as_json
        )
        return msgspec.json.encode(assignment)

    def _assign(self) -> None:
        at_work = set(self._working.values())
        waiting = [key for key in self._wanted if key not in at_work]
        while waiting and self._spare:
            del self._wanted[key := waiting.pop(0)]
            if assignment := self._assignment_for(key):
                self._working[helper := self._spare.pop()] = key
                helper.give(assignment)
        # Loading takes a whole core, so a crowd of slots starts a few at a time.
        lacking = min(len(waiting) + self._expected - len(self._spare), os.cpu_count() or 1)
        while self._may_spawn and len(self._loading) < lacking:
            self._spawn()

    def _spawn(self) -> None:
        try:
            helper = Helper(
                "gatepress.schedule.child",
                lambda helper: self._post(partial(self._ready, helper)),
                lambda helper, code: self._post(partial(self._exited, helper, code)),
            )
            self._loading.add(helper)
        except OSError as error:
            self._may_spawn = False
            self._log.write("error", f"No run can start: {files.describe(error)}.", "error")

    def _ready(self, helper: Helper) -> None:
        self._loading.remove(helper)
        self._spare.append(helper)
        self._assign()

    def _exited(self, helper: Helper, code: int) -> None:
        helper.give(b"")
        if helper in self._spare:
            self._spare.remove(helper)
        elif helper in self._loading:
            self._loading.remove(helper)
            self._may_spawn = False
        elif key := self._working.pop(helper, None):
            self._crashes[key] = self._crashes[key] + 1 if code else 0
            if code:
                self._crashed(key, code)
        self._assign()

    def _crashed(self, key: str, code: int) -> None:
        how = f"was killed ({strsignal(-code)})" if code < 0 else f"exited {code}"
        self._log.write("crash", f"The run's process {how}.", "error", workflow_key=key)
        if self._crashes[key] > _MAX_RESTARTS:
            del self._crashes[key]
        elif key in self._entries:
            self._wanted[key] = None
