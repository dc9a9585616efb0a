"""This machine's `traces/`, kept as a copy of the database's, so that every reader works as ever.

Journals are brought in when they are asked about, and artifacts only for the run that is opened.
"""

import fcntl
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from gatepress import files
from gatepress.cluster import liveness
from gatepress.cluster.database import Database
from gatepress.cluster.schedule_store import SharedScheduleStore
from gatepress.errors import GatepressError, RecordError
from gatepress.process.locks import try_lock
from gatepress.process.stop import Stop
from gatepress.trace import journal, messages, store
from gatepress.trace.backend import Backend
from gatepress.trace.recent import Recent
from gatepress.trace.state import RunState

# Above the last one, and near the server's clock, so that it still grows after a restore.
NEXT_REVISION = "greatest(revision + 1, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint)"
_KEY = re.compile(r"\w[\w-]*")
# Who has asked to cancel a run. It is null if nobody has.
CANCEL = "CASE WHEN cancel THEN coalesce(cancelled_by, '') END"
_RUNS = f"SELECT id, revision, lines, unfinished, {CANCEL} FROM runs"
# Names from the database become paths.
_FILE_NAME = re.compile(rf"artifacts/\w[^/\0]*|{re.escape(messages.FILE_NAME)}")


@contextmanager
def _copying() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GatepressError(
            f"The cluster's traces cannot be copied here: {files.describe(error)}.",
            "Free some disk space, or use a copy of the project that can be written to.",
        ) from None


class Mirror(Backend):
    is_shared = True

    def __init__(self, database: Database, project: Path, home: Path | None = None) -> None:
        self.database, self.project, self.home = database, project, home or project
        self._notes = self.home / ".gatepress" / "mirror" / database.cluster_id

    def home_of(self, project: Path) -> Path:
        return self.home if project == self.project else project

    def schedules(self, project: Path) -> SharedScheduleStore:
        return SharedScheduleStore(self.database, project)

    def refresh(self, keys: Iterable[str] | None = None) -> None:
        wanted = None if keys is None else list(keys)
        query = "SELECT key, revision FROM turns WHERE %s::text[] IS NULL OR key = ANY(%s)"
        for key, revision in self.database.rows(query, [wanted, wanted]):
            if _KEY.fullmatch(key) and (revision, True) != self._seen(key):
                with self._copier(key) as may_copy:
                    if may_copy:
                        self.copy_changes(key)

    def look_for(self, reference: str) -> None:
        query = "SELECT key FROM runs WHERE lines > 0 AND id >= %s AND id < %s ORDER BY id DESC"
        start = "" if reference == "last" else re.sub(r"[^\w-]", "_", reference, flags=re.ASCII)
        found = self.database.rows(f"{query} LIMIT %s", [start, f"{start}~", 10 if start else 1])
        # A run that is here may have been pruned elsewhere.
        here = files.names_in(self._notes) if reference == "last" else []
        pruned = self.database.rows("SELECT key FROM runs WHERE id = %s", [start])
        self.refresh({*here, *(key for (key,) in [*found, *pruned])})

    def fetch(self, folder: Path) -> None:
        key = folder.parent.name
        if folder.parent.parent != self.home / "traces":
            return
        for run in self.database.rows(f"{_RUNS} WHERE id = %s AND key = %s", [folder.name, key]):
            with self._copier(key) as may_copy:
                _, _, _, unfinished, _ = run
                if may_copy or not unfinished:
                    self._copy(key, run, artifacts=True)

    def is_at_work(self, folder: Path) -> bool:
        """Its last lines are brought in afterwards, so that a run that has just ended says so."""
        answer = liveness.is_at_work(self.database, folder.name, folder.parent.name)
        self.refresh([folder.parent.name])
        return answer

    def remove(self, folder: Path) -> None:
        def remove() -> None:
            if self._change(folder, "lines = 0", "NOT unfinished"):
                for table in ("events", "files", "drafts"):
                    self.database.rows(f"DELETE FROM {table} WHERE run_id = %s", [folder.name])

        self.database.together(remove)

    def wait_out_outages(self, notice: Callable[[str], None]) -> None:
        self.database.wait_out_outages(Stop(), notice)

    def ask_to_cancel(self, folder: Path, requester: str) -> None:
        change = "cancel = true, cancelled_by = %s"
        self._change(folder, change, "unfinished AND NOT cancel", requester)

    def _change(self, folder: Path, change: str, condition: str, *values: str) -> bool:
        return bool(
            self.database.rows(
                f"WITH turn AS (UPDATE turns SET revision = {NEXT_REVISION} WHERE key = %s "
                f"RETURNING revision) UPDATE runs SET {change}, revision = turn.revision "
                f"FROM turn WHERE id = %s AND {condition} RETURNING id",
                [folder.parent.name, *values, folder.name],
            )
        )

    def _seen(self, key: str) -> tuple[int, bool]:
        """The revision that was last copied, and whether no run has come or gone here since."""
        with suppress(OSError, ValueError):
            revision, version = map(int, (self._notes / key).read_text().split())
            return revision, version == self._folder_version(key)
        return 0, False

    def _folder_version(self, key: str) -> int:
        with suppress(OSError):
            return (self.home / "traces" / key).stat().st_mtime_ns
        return 0

    @contextmanager
    def _copier(self, key: str) -> Iterator[bool]:
        """False while a run of this workflow is at work here: its files are then the newest."""
        with _copying(), self.lock_file(key, "copy") as copying:
            fcntl.flock(copying, fcntl.LOCK_EX)
            with self.lock_file(key, "write") as writer:
                is_free = try_lock(writer)
            yield is_free

    @contextmanager
    def lock_file(self, key: str, purpose: str) -> Iterator[int]:
        files.make_ignored_folder(self._notes.parents[1])
        self._notes.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self._notes.parent / f"{key}.{purpose}", os.O_RDWR | os.O_CREAT, 0o666)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def copy_changes(self, key: str, *, will_write: bool = False) -> None:
        """A writer may die with a line that it never sent, so what it works on is copied again."""
        [(newest,)] = self.database.rows("SELECT revision FROM turns WHERE key = %s", [key])
        seen, is_whole = self._seen(key)
        seen = seen if seen <= newest else 0  # The database has lost its last writes.
        doubtful = Recent(self.project, key).marked()
        if seen and not is_whole:
            stored = self.database.rows("SELECT id FROM runs WHERE key = %s AND lines > 0", [key])
            here = set(files.names_in(self.home / "traces" / key))
            doubtful += [run_id for (run_id,) in stored if run_id not in here]
        query = (
            f"{_RUNS} WHERE key = %(key)s AND revision > %(seen)s "
            f"UNION {_RUNS} WHERE key = %(key)s AND unfinished "
            f"UNION {_RUNS} WHERE key = %(key)s AND id = ANY(%(doubtful)s) ORDER BY id"
        )
        runs = self.database.rows(query, {"key": key, "seen": seen, "doubtful": doubtful})
        if self.home != self.project:  # A worker has no run of its own, so these were lost.
            runs += [(lost, 0, 0, False, None) for lost in {*doubtful} - {run[0] for run in runs}]
        for run in runs:
            self._copy(key, run, artifacts=False)
        note = f"{newest - will_write} {self._folder_version(key)}"
        files.replace_atomically(self._notes / key, note.encode())

    def _copy(self, key: str, run: tuple[Any, ...], *, artifacts: bool) -> None:
        run_id, _, lines, unfinished, cancel = run
        if not store.is_run_id(run_id):
            return
        traces, recent = store.Store(self.project), Recent(self.project, key)
        folder, hidden = (traces.root / key / name for name in (run_id, ".arriving"))
        files.remove(hidden)
        if not lines:
            with suppress(FileNotFoundError):
                files.remove(folder.rename(hidden))
            return
        target = folder if folder.is_dir() else hidden
        files.make_ignored_folder(traces.root)
        target.mkdir(parents=True, exist_ok=True)
        # The journal comes first, so that every file that it lists is there when we are done.
        copy_journal(self.database, run_id, target)
        copy_files(self.database, run_id, target, artifacts=artifacts)
        if cancel is not None:
            store.ask_to_cancel(target, cancel)
        else:
            (target / store.CANCEL_FILE).unlink(missing_ok=True)
        if target is hidden:
            hidden.rename(folder)
        else:
            traces.mark_changed(folder)
        # Run ids sort by several machines' clocks, so an unfinished one need not be the newest.
        (recent.mark_unfinished if unfinished else recent.unmark)(run_id)


def copy_journal(database: Database, run_id: str, folder: Path) -> None:
    """`trace.json` is not stored, since it is a fold of the journal."""
    query = "SELECT line FROM events WHERE run_id = %s ORDER BY seq"
    content = b"".join(line + b"\n" for (line,) in database.rows(query, [run_id]))
    path, present = folder / journal.FILE_NAME, b""
    with suppress(FileNotFoundError):
        present = path.read_bytes()
    if not content.startswith(present):
        files.replace_atomically(path, content)
    elif content != present:
        with path.open("ab") as stream:  # In place, for those who follow it.
            stream.write(content[len(present) :])
    try:
        history = journal.read(folder).events
    except RecordError:
        history = []  # Whoever reads the run is told.
    if not history:
        files.remove(folder / store.TRACE_FILE)
        return
    folded = store.encode(RunState.fold(history).trace())
    with suppress(FileNotFoundError):
        if (folder / store.TRACE_FILE).read_bytes() == folded:
            return
    files.replace_atomically(folder / store.TRACE_FILE, folded)


def copy_files(database: Database, run_id: str, folder: Path, *, artifacts: bool) -> None:
    listing = database.rows(
        "SELECT name, start, length(content), sha256 FROM files "
        "WHERE run_id = %s AND (%s OR name = %s) ORDER BY name, start",
        [run_id, artifacts, messages.FILE_NAME],
    )
    (folder / "artifacts").mkdir(exist_ok=True)
    for name, pieces in groupby(listing, key=lambda piece: piece[0]):
        if not _FILE_NAME.fullmatch(name):
            continue
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        with open(os.open(folder / name, flags, 0o666), "r+b") as stream:
            for _, start, size, digest in pieces:
                stream.seek(start)
                if hashlib.sha256(stream.read(size)).digest() != digest:
                    stream.seek(start)
                    stream.write(_piece(database, run_id, name, start))
            if stream.tell() != os.fstat(stream.fileno()).st_size:
                stream.truncate()
    stored = {name for name, *_ in listing}
    for name in files.names_in(folder / "artifacts") if artifacts else ():
        if f"artifacts/{name}" not in stored:  # Left by a writer that was fenced.
            files.remove(folder / "artifacts" / name)


def _piece(database: Database, run_id: str, name: str, start: int) -> bytes:
    query = "SELECT content FROM files WHERE (run_id, name, start) = (%s, %s, %s)"
    return b"".join(content for (content,) in database.rows(query, [run_id, name, start]))
