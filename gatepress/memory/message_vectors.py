"""The vectors of one workflow's messages, kept in its index.

They lie in blocks, since reading a row for each message would be most of a search's time.
"""

import operator
import time
from array import array
from collections.abc import Iterator
from itertools import chain, islice

from gatepress import files
from gatepress.errors import Fault
from gatepress.memory.embeddings import Embedder, unit
from gatepress.memory.message_index import MessageIndex, Outdated

_BLOCK = 256
_BATCH = 16
_BLOCKS_WITHOUT_NUMPY = 16


class MessageVectors:
    """A block's `has` is a byte for each message: 1 once it is embedded."""

    def __init__(self, index: MessageIndex, embedder: Embedder, wanted: list[float]) -> None:
        self._index, self._embedder, self._wanted = index, embedder, wanted
        self._model = files.short_hash(*embedder.identity, len(wanted))
        self._width = array("f").itemsize * len(wanted)
        self._has = bytearray(index.count)
        rows = index.database.execute("SELECT block, has FROM vectors WHERE model=?", [self._model])
        for block, has in rows:
            self._has[block * _BLOCK : block * _BLOCK + len(has)] = has
        if len(self._has) != index.count:
            raise Outdated

    @property
    def missing(self) -> int:
        return self._has.count(0)

    def fill(self, first: list[int], deadline: float, known: dict[str, list[float]]) -> None:
        """One batch, and more until the deadline: those of `first`, and then the newest."""
        early = [number for number in first if not self._has[number]]
        waiting = chain(early, (number for number in self._newest() if number not in early))
        while numbers := list(islice(waiting, _BATCH)):
            texts = [each.text for each in self._index.messages(numbers)]
            new = [text for text in texts if text not in known]
            made = known | dict(zip(new, map(unit, self._embedder.embed(new)), strict=True))
            self._keep({number: made[text] for number, text in zip(numbers, texts, strict=True)})
            if time.monotonic() > deadline:
                break

    def scores(self, least: float, most: int) -> tuple[dict[int, float], bool]:
        """The best, and whether every vector was compared: without NumPy, only the newer are."""
        try:
            import numpy
        except ImportError:  # Ollama needs no extra.
            return self._scores_of_newest(), self._index.count <= _BLOCK * _BLOCKS_WITHOUT_NUMPY
        wanted = numpy.array(self._wanted, numpy.float32)
        scores = numpy.zeros(self._index.count, numpy.float32)
        with numpy.errstate(all="ignore"):
            for start, data in self._blocks(-1):
                vectors = numpy.frombuffer(data, numpy.float32).reshape(-1, len(wanted))
                scores[start : start + len(vectors)] = numpy.einsum("ij,j", vectors, wanted)
        if not (abs(scores) < 1.01).all():
            raise Outdated
        good = numpy.flatnonzero(scores >= least - 0.0001)
        best = good[scores[good].round(4).argsort(kind="stable")[::-1][:most]]
        return {int(number): float(scores[number]) for number in best}, True

    def _scores_of_newest(self) -> dict[int, float]:
        return {
            start + at // self._width: sum(
                map(operator.mul, self._wanted, array("f", data[at : at + self._width]))
            )
            for start, data in self._blocks(_BLOCKS_WITHOUT_NUMPY)
            for at in range(0, len(data), self._width)
        }

    def _blocks(self, most: int) -> Iterator[tuple[int, bytes]]:
        return self._index.database.execute(
            "SELECT block * ?, data FROM vectors WHERE model = ? ORDER BY block DESC LIMIT ?",
            (_BLOCK, self._model, most),
        )

    def _newest(self) -> Iterator[int]:
        number = len(self._has)
        while (number := self._has.rfind(0, 0, number)) >= 0:
            yield number

    def _keep(self, vectors: dict[int, list[float]]) -> None:
        if any(len(each) != len(self._wanted) for each in vectors.values()):
            cause = f"{self._embedder.model} gave vectors of several sizes."
            raise Fault(cause, "Name an embedding model.")
        with self._index.database as database:
            for block in {number // _BLOCK for number in vectors}:
                key, start = (self._model, block), block * _BLOCK
                numbers = range(start, min(start + _BLOCK, len(self._has)))
                row = database.execute("SELECT data FROM vectors WHERE model=? AND block=?", key)
                data = bytearray(next(row, [b""])[0].ljust(len(numbers) * self._width, b"\0"))
                for number in vectors.keys() & numbers:
                    at, self._has[number] = (number - start) * self._width, 1
                    data[at : at + self._width] = array("f", vectors[number]).tobytes()
                has = self._has[start : numbers.stop]
                database.execute("REPLACE INTO vectors VALUES (?, ?, ?, ?)", (*key, has, data))
