"""A job's hold on its workflow: every event goes to the database, and only while the job is
ours."""

import fcntl
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from gatepress.cluster import copying
from gatepress.cluster.database import Database
from gatepress.cluster.mirror import NEXT_REVISION, Mirror
from gatepress.cluster.orders import Job
from gatepress.cluster.outbox import Outbox
from gatepress.errors import GatepressError, Stopped
from gatepress.process.locks import try_lock
from gatepress.process.stop import POLL_INTERVAL, Stop
from gatepress.trace import backend, events, messages, store
from gatepress.trace.model import Trace, has_open_request
from gatepress.trace.recent import is_unfinished

_TICK = 0.25
_IS_OURS = (
    "EXISTS (SELECT FROM procrastinate_jobs "
    "WHERE (id, attempts, status) = (%(job)s, %(attempt)s, 'doing'))"
)
_HOLDS_TURN = f"(key, job_id, attempt) = (%(key)s, %(job)s, %(attempt)s) AND {_IS_OURS}"
# One workflow's jobs share a lock, unless its `repo` was changed between them.
_TAKE_TURN = f"""
INSERT INTO turns (key, job_id, attempt) SELECT %(key)s, %(job)s, %(attempt)s WHERE {_IS_OURS}
ON CONFLICT (key) DO UPDATE SET job_id = excluded.job_id, attempt = excluded.attempt, run_id = NULL
WHERE turns.job_id = excluded.job_id OR NOT EXISTS (
    SELECT FROM procrastinate_jobs
    WHERE (id, attempts, status) = (turns.job_id, turns.attempt, 'doing')
) RETURNING key"""
# One statement, so that a writer that freezes holds no lock. Whoever takes the turn changes its
# row first, and so either reads this write or has made it fail.
_WRITE = f"""
WITH turn AS (
    UPDATE turns SET revision = {NEXT_REVISION}, run_id = %(open)s WHERE {_HOLDS_TURN}
    RETURNING revision, (SELECT lines FROM runs WHERE id = %(run)s) AS lines_before
), run AS (
    INSERT INTO runs (id, key, revision, lines, unfinished, awaits_merge, job_ids)
    SELECT %(run)s, %(key)s, revision, %(last)s, %(unfinished)s, %(awaits)s, ARRAY[%(job)s]
    FROM turn
    ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, lines = excluded.lines,
        unfinished = excluded.unfinished, awaits_merge = excluded.awaits_merge,
        cancel = runs.cancel AND %(keeps_cancel)s,
        job_ids = array_remove(runs.job_ids, %(job)s::bigint) || excluded.job_ids
    RETURNING id
), new_lines AS (
    INSERT INTO events SELECT id, %(sent)s + number, line
    FROM run, unnest(%(lines)b::bytea[]) WITH ORDINALITY AS new (line, number)
    ON CONFLICT DO NOTHING
), new_pieces AS (
    INSERT INTO files SELECT id, name, start, content
    FROM run, unnest(%(names)s::text[], %(starts)s::bigint[], %(contents)b::bytea[])
        AS new (name, start, content)
    ON CONFLICT (run_id, name, start) DO UPDATE SET content = excluded.content
)
SELECT coalesce(lines_before, 0) FROM turn"""
_KEEP_DRAFT = f"""
WITH turn AS (SELECT FROM turns WHERE {_HOLDS_TURN} FOR UPDATE), stale AS (
    DELETE FROM drafts USING turn WHERE run_id = %(run)s AND name <> ALL(%(names)s::text[])
)
INSERT INTO drafts SELECT %(run)s, name, content
FROM turn, unnest(%(names)s::text[], %(contents)b::bytea[]) AS new (name, content)
ON CONFLICT (run_id, name) DO UPDATE SET content = excluded.content"""


class Writer(Mirror):
    def __init__(self, database: Database, project: Path, home: Path, job: Job, stop: Stop) -> None:
        super().__init__(database, project, home)
        self.is_fenced = self.left_a_run_open = False
        self._key, self._stop = job.order.key, stop
        self._ours = {"key": self._key, "job": job.id, "attempt": job.attempt}
        self._outbox: Outbox | None = None
        self._lock = threading.RLock()

    @contextmanager
    def holding(self, also: Callable[[], None]) -> Iterator[None]:
        """The engine writes through us meanwhile. `also` is called often, on another thread."""
        done, before = threading.Event(), backend.current
        keeper = threading.Thread(target=self._keep_up, args=(done, also), daemon=True)
        backend.current = self
        keeper.start()
        try:
            with ExitStack() as stack:
                while not self.database.rows(_TAKE_TURN, self._ours):
                    if not self.database.rows(f"SELECT 1 WHERE {_IS_OURS}", self._ours):
                        self._give_up()
                    self._stop.sleep(_TICK)
                with store.writing(self.home):
                    self._take_files(stack.enter_context(self.lock_file(self._key, "write")))
                yield
        finally:
            done.set()
            backend.current = before

    def _take_files(self, descriptor: int) -> None:
        while True:
            with self.lock_file(self._key, "copy") as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                if try_lock(descriptor):
                    return self.copy_changes(self._key, will_write=True)
            self._stop.sleep(POLL_INTERVAL)

    def runs_of_the_job(self) -> list[str]:
        """Those that an earlier attempt began or took up."""
        query = "SELECT id FROM runs WHERE key = %(key)s AND %(job)s = ANY(job_ids) ORDER BY id"
        return [run_id for (run_id,) in self.database.rows(query, self._ours)]

    def fetch(self, folder: Path) -> None:
        if folder.parent.name != self._key:
            super().fetch(folder)
        elif self._is_stored(folder.name):
            with store.writing(folder):
                copying.copy_journal(self.database, folder.name, folder)
                copying.copy_files(self.database, folder.name, folder, artifacts=True)

    def is_at_work(self, folder: Path) -> bool:
        return folder.parent.name != self._key and super().is_at_work(folder)

    def _is_stored(self, run_id: str) -> bool:
        return bool(self.database.rows("SELECT 1 FROM runs WHERE id = %s AND lines > 0", [run_id]))

    def record(self, folder: Path, event: events.Event, trace: Callable[[], Trace]) -> None:
        with self._lock:
            if isinstance(event, events.RunStarted | events.RunResumed):
                is_stored = isinstance(event, events.RunResumed) and self._is_stored(event.run_id)
                self._outbox = Outbox(event.run_id, folder, is_stored=is_stored)
            outbox = self._outbox
            assert outbox
            outbox.folder = folder
            self.left_a_run_open = not isinstance(event, events.RunFinished)
            match event:
                case events.ArtifactSaved() if event.artifact.sha256:
                    outbox.add([event.artifact.path_or_url])
                case events.MessageKept():
                    outbox.add([messages.FILE_NAME])
                case events.RunFinished():
                    outbox.unfinished = is_unfinished(whole := trace())
                    outbox.awaits_merge = whole.outcome == "waiting" and has_open_request(whole)
            resumed = isinstance(event, events.RunResumed)
            self._send(keeps_cancel=not resumed or (folder / store.CANCEL_FILE).exists())

    def close(self, folder: Path) -> None:
        with self._lock:
            if not (outbox := self._outbox):
                return
            with suppress(Stopped, GatepressError, OSError):
                keeps_cancel = (folder / store.CANCEL_FILE).exists() and outbox.unfinished
                self._send(keeps_cancel=keeps_cancel, is_open=False)
            self._outbox = None

    def fence(self) -> None:
        query = f"SELECT 1 FROM turns WHERE {_HOLDS_TURN}"
        if self.is_fenced or not self.database.rows(query, self._ours):
            self._give_up()

    def keep_draft(self, run_id: str, parts: dict[str, bytes]) -> None:
        draft = {"run": run_id, "names": list(parts), "contents": list(parts.values())}
        self.database.rows(_KEEP_DRAFT, self._ours | draft)

    def draft_of(self, run_id: str) -> dict[str, bytes]:
        query = "SELECT name, content FROM drafts WHERE run_id = %s"
        return dict(self.database.rows(query, [run_id]))

    def remove(self, folder: Path) -> None:
        self.fence()
        super().remove(folder)

    def lose(self) -> None:
        """Whatever the run is doing is stopped, and nothing more is recorded or sent."""
        self.is_fenced = True
        self._stop.request(signal.SIGTERM)

    def _give_up(self) -> NoReturn:
        self.lose()
        raise Stopped(signal.SIGTERM)

    def _send(self, *, keeps_cancel: bool = True, is_open: bool = True) -> None:
        outbox = self._outbox
        assert outbox
        lines, pieces = outbox.lines(), outbox.pieces()
        names, starts, contents = ([piece[part] for piece in pieces] for part in range(3))
        values: dict[str, Any] = {
            "run": outbox.run_id,
            "open": outbox.run_id if is_open else None,
            "sent": outbox.lines_sent,
            "last": outbox.lines_sent + len(lines),
            "unfinished": outbox.unfinished,
            "awaits": outbox.awaits_merge,
            "keeps_cancel": keeps_cancel,
            "lines": lines,
            "names": names,
            "starts": starts,
            "contents": contents,
        }
        if self.is_fenced or not (found := self.database.rows(_WRITE, self._ours | values)):
            self._give_up()
        if found[0][0] < outbox.lines_sent:  # A standby took over, and lacks our last writes.
            self._outbox = again = Outbox(outbox.run_id, outbox.folder, is_stored=False)
            again.unfinished, again.awaits_merge = outbox.unfinished, outbox.awaits_merge
            self.database.rows("DELETE FROM files WHERE run_id = %s", [outbox.run_id])
            self._send(keeps_cancel=keeps_cancel, is_open=is_open)
        else:
            outbox.sent(lines, pieces)

    def _keep_up(self, done: threading.Event, also: Callable[[], None]) -> None:
        """While a step runs: its log is sent, a cancel is heard, and a take-over stops it."""
        while not done.wait(_TICK):
            with suppress(Stopped, GatepressError, OSError):
                also()
                with self._lock:
                    if outbox := self._outbox:
                        self._tick(outbox)

    def _tick(self, outbox: Outbox) -> None:
        if outbox.add_growing_logs():
            self._send()
        query = f"SELECT cancel, {_IS_OURS} FROM runs WHERE id = %(run)s"
        for cancel, is_ours in self.database.rows(query, self._ours | {"run": outbox.run_id}):
            if not is_ours:
                self.lose()
            elif cancel and outbox.unfinished:
                (outbox.folder / store.CANCEL_FILE).touch()
