"""How alike two texts are: the Jaccard index of their runs of letters, in any script."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property

_SIGNS = bytes(code for code in range(128) if not chr(code).isalnum())
# One of these characters holds a syllable or a word, so a shorter run says as much.
_DENSE = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]")
_SAMPLES = 32
_SAMPLE_BYTES = 12


def squeezed(text: bytes) -> bytes:
    """UTF-8 without case, spaces and ASCII's signs. It is quick enough for a whole site."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.decode(errors="ignore")).casefold().encode()
    return text.lower().translate(None, _SIGNS)


class Text:
    def __init__(self, text: str) -> None:
        self._squeezed = squeezed(text.encode(errors="ignore"))
        self.letters = re.sub(
            r"[\u2000-\u206f\u3000-\u303f\u00a0-\u00bf]", "", self._squeezed.decode()
        )
        self._length = 3 if 3 * len(_DENSE.findall(self.letters)) > len(self.letters) else 6

    def likeness(self, other: "Text") -> float:
        theirs = other._runs(self._length)
        shared = len(self._own & theirs)
        return shared / ((len(self._own) + len(theirs) - shared) or 1)

    def promise(self, other: bytes) -> float:
        """A quick guess at the likeness of a squeezed text, by which to pick those worth a look."""
        found: int = sum(map(other.__contains__, self._samples))
        return found * min(len(self._squeezed) / (len(other) or 1), 1)

    @cached_property
    def _own(self) -> set[str]:
        return self._runs(self._length)

    @cached_property
    def _samples(self) -> Iterable[bytes]:
        last = max(len(self._squeezed) - _SAMPLE_BYTES, 0)
        starts = {last * index // (_SAMPLES - 1) for index in range(_SAMPLES)}
        return [self._squeezed[start : start + _SAMPLE_BYTES] for start in starts]

    def _runs(self, length: int) -> set[str]:
        return {self.letters[at : at + length] for at in range(len(self.letters) - length + 1)}
