"""The words of one workflow's messages, in SQLite. It can always be made anew from their file."""

import json
import sqlite3
import zlib
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from gatepress import files
from gatepress.memory import keywords
from gatepress.memory.messages import Message, parse
from gatepress.process.stop import Stop

_VERSION = 1
_SCHEMA = f"""
PRAGMA page_size = 32768;
BEGIN;
CREATE TABLE source(size, checksum, stamp);
INSERT INTO source VALUES (0, 0, '');
CREATE TABLE messages(number INTEGER PRIMARY KEY, id, stems, line);
CREATE INDEX by_id ON messages(id);
CREATE TABLE frequency(stem PRIMARY KEY, count) WITHOUT ROWID;
CREATE VIRTUAL TABLE words USING fts5(stems, content='', tokenize='ascii');
CREATE TABLE vectors(model, block, has, data, PRIMARY KEY (model, block));
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_BATCH = 2000
_CANDIDATES = 1000
# Ranking takes time for each message that holds a word of the query, so their number is bounded.
_MOST_MATCHES = 30_000
_MOST_WORDS = 64
_AMONG = "IN (SELECT value FROM json_each(?))"


class Outdated(Exception):
    """The index is damaged, or is another version's, or its file was edited."""


class MessageIndex:
    """Messages are numbered from 0, oldest first."""

    def __init__(self, database: sqlite3.Connection, file: Path, stop: Stop) -> None:
        self.database = database
        database.execute(f"PRAGMA mmap_size = {2000 * files.MIB}")
        if not (version := database.execute("PRAGMA user_version").fetchone()[0]):
            database.executescript(_SCHEMA)
        elif version != _VERSION:
            raise Outdated
        [self.count] = database.execute(
            "SELECT coalesce(max(number) + 1, 0) FROM messages"
        ).fetchone()
        self._catch_up(file, stop)

    def numbers_of(self, ids: Collection[str]) -> set[int]:
        rows = self._among("SELECT number FROM messages WHERE id", ids)
        return {number for (number,) in rows}

    def messages(self, numbers: list[int]) -> list[Message]:
        rows = self._among("SELECT number, line FROM messages WHERE number", numbers)
        found = {number: message for number, line in rows if (message := parse(line))}
        if len(found) != len(numbers):
            raise Outdated
        return [found[number] for number in numbers]

    def scores(self, query: str, left_out: set[int]) -> dict[int, float]:
        """As rules are scored, for the messages that SQLite ranks best."""
        [wanted] = keywords.stems([query])
        numbers = self._candidates(self._frequency(wanted), _CANDIDATES + len(left_out)) - left_out
        rows = self._among("SELECT number, stems FROM messages WHERE number", numbers)
        found = {number: set(stems.split(" ")) for number, stems in rows}
        frequency = self._frequency(wanted.union(*found.values()))
        scores = keywords.cosines(wanted, list(found.values()), frequency, self.count)
        return dict(zip(found, scores, strict=True))

    def _candidates(self, frequency: dict[str, int], most: int) -> set[int]:
        """The rarer words are sought in every message, and all the words in the newer ones."""
        stems = sorted(frequency, key=lambda stem: (frequency[stem], stem))[:_MOST_WORDS]
        rare, matches = [], 0
        for stem in stems:
            if (matches := matches + frequency[stem]) <= _MOST_MATCHES:
                rare.append(stem)
        found = self._best(rare, "OR", 0, most)
        if rare != stems:
            found |= self._best(stems, "OR", self.count * (1 - _MOST_MATCHES / matches), most)
            # Common words may still be rare together.
            found |= self._best(stems, "AND", 0, most)
        return found

    def _best(self, stems: list[str], joiner: str, since: float, most: int) -> set[int]:
        if not stems:
            return set()
        limit = _MOST_MATCHES // len(stems) if joiner == "AND" else _MOST_MATCHES
        # A stem has only letters and digits, and in quotes it is no operator.
        rows = self.database.execute(
            "SELECT number FROM (SELECT rowid AS number, bm25(words) AS fit FROM words "
            "WHERE words MATCH ? AND rowid >= ? ORDER BY rowid DESC LIMIT ?) "
            "ORDER BY fit, number DESC LIMIT ?",
            (f" {joiner} ".join(f'"{stem}"' for stem in stems), int(since), limit, most),
        )
        return {number for (number,) in rows}

    def _frequency(self, stems: set[str]) -> dict[str, int]:
        return dict(self._among("SELECT stem, count FROM frequency WHERE stem", stems))

    def _among(self, select: str, values: Iterable[str | int]) -> sqlite3.Cursor:
        return self.database.execute(f"{select} {_AMONG}", [json.dumps(list(values))])

    def _catch_up(self, file: Path, stop: Stop) -> None:
        size, checksum, stamp = self.database.execute("SELECT * FROM source").fetchone()
        now = file.stat()
        if stamp == (latest := f"{now.st_ino} {now.st_size} {now.st_mtime_ns} {now.st_ctime_ns}"):
            return
        with file.open("rb") as stream:
            if _checksum(stream, size) != checksum:
                raise Outdated
            while lines := list(islice(stream, _BATCH)):
                stop.check()
                # An unfinished line may be one that another process is writing.
                if is_torn := not lines[-1].endswith(b"\n") and not parse(lines[-1]):
                    lines.pop()
                read = b"".join(lines)
                size, checksum = size + len(read), zlib.crc32(read, checksum)
                with self.database:
                    self._add([(each, line) for line in lines if (each := parse(line))])
                    state = (size, checksum, latest if size == now.st_size else "")
                    self.database.execute("UPDATE source SET size=?, checksum=?, stamp=?", state)
                if is_torn:
                    break

    def _add(self, new: list[tuple[Message, bytes]]) -> None:
        stems = keywords.stems([message.text for message, _ in new])
        rows = [
            (self.count + at, message.id, " ".join(stems[at]), line)
            for at, (message, line) in enumerate(new)
        ]
        self.database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        self.database.execute(
            "INSERT INTO words(rowid, stems) SELECT number, stems FROM messages WHERE number >= ?",
            [self.count],
        )
        self.database.executemany(
            "INSERT INTO frequency VALUES (?, ?) "
            "ON CONFLICT(stem) DO UPDATE SET count = count + excluded.count",
            Counter(stem for each in stems for stem in each).items(),
        )
        self.count += len(rows)


def _checksum(stream: BinaryIO, size: int) -> int | None:
    """That of the first `size` bytes, if it has so many."""
    checksum = 0
    while size and (chunk := stream.read(min(size, files.MIB))):
        size, checksum = size - len(chunk), zlib.crc32(chunk, checksum)
    return None if size else checksum
