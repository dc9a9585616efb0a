"""Who is alive. A member sends heartbeats; on its own machine a lock shows a crash at once."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from gatepress import files
from gatepress.cluster.database import Database
from gatepress.process.locks import state_folder, try_lock

BEAT = 1.0
# A member that has been silent for this many seconds is dead, and its runs are taken over.
SILENCE = 10.0


def _marks(database: Database) -> Path:
    return files.state_home() / "members" / database.cluster_id


def mark(database: Database, member: int) -> int:
    """Gives the descriptor that holds the lock."""
    with state_folder():
        (folder := _marks(database)).mkdir(parents=True, exist_ok=True)
        descriptor = os.open(partial := folder / f".{member}", os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        partial.rename(folder / str(member))
    return descriptor


def drop_dead_local_members(database: Database) -> None:
    """Drop this machine's dead members, whose jobs then count as stalled."""
    for name in filter(str.isdigit, files.names_in(folder := _marks(database))):
        with suppress(OSError), (folder / name).open("rb") as stream:
            if try_lock(stream.fileno(), fcntl.LOCK_SH):
                database.rows("DELETE FROM procrastinate_workers WHERE id = %s", [int(name)])
                (folder / name).unlink()


def is_at_work(database: Database, run_id: str, key: str) -> bool:
    drop_dead_local_members(database)
    return bool(
        database.rows(
            "SELECT 1 FROM turns JOIN procrastinate_jobs job "
            "ON (job.id, job.attempts, job.status) = (job_id, attempt, 'doing') "
            "JOIN procrastinate_workers member ON member.id = job.worker_id "
            "WHERE key = %s AND run_id = %s AND last_heartbeat > now() - make_interval(secs => %s)",
            [key, run_id, SILENCE],
        )
    )


def workers(database: Database) -> dict[int, str]:
    """Those that live, with their names."""
    drop_dead_local_members(database)
    query = (
        "SELECT id, name FROM workers JOIN procrastinate_workers USING (id) "
        "WHERE last_heartbeat > now() - make_interval(secs => %s) ORDER BY name"
    )
    return dict(database.rows(query, [SILENCE]))
