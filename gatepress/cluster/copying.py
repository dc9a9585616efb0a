"""Makes one run's folder what the database has."""

import hashlib
import os
import re
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from gatepress import files
from gatepress.cluster.database import Database
from gatepress.errors import RecordError
from gatepress.trace import journal, messages, store

# Names from the database become paths.
_FILE_NAME = re.compile(rf"artifacts/\w[^/\0]*|{re.escape(messages.FILE_NAME)}")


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
    folded = store.encode(store.fold_all(history).trace())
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
