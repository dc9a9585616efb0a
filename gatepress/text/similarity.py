"""How alike two texts are: the Jaccard index of their runs of letters, in any script."""

import re
import unicodedata
from functools import cached_property

_SIGNS = bytes(code for code in range(128) if not chr(code).isalnum())
# One of these characters holds a syllable or a word, so a shorter run says as much.
_DENSE = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]")
_LOWER = bytes(range(256)).lower()
_SAMPLES = 36


def squeezed(text: bytes, *, any_case: bool = True) -> bytes:
    """UTF-8 without case, spaces and ASCII's signs. It is quick enough for a whole site.

    Without `any_case`, only ASCII loses its case, which is much of the cost.
    """
    if not text.isascii():
        normal = unicodedata.normalize("NFKC", decoded := text.decode(errors="ignore"))
        text = (
            normal.casefold().encode()
            if any_case
            else text
            if normal is decoded
            else normal.encode()
        )
    return text.translate(_LOWER, _SIGNS)


class Text:
    def __init__(self, text: str) -> None:
        self._squeezed = squeezed(text.encode(errors="ignore"))
        self.letters = re.sub(
            r"[\u2000-\u206f\u3000-\u303f\u00a0-\u00bf]", "", self._squeezed.decode()
        )
        self._length = 3 if 3 * len(_DENSE.findall(self.letters)) > len(self.letters) else 6

    @property
    def has_cased_letters_beyond_ascii(self) -> bool:
        return any(not each.isascii() and each != each.upper() for each in set(self.letters))

    def likeness(self, other: "Text") -> float:
        theirs = other._runs(self._length)
        shared = len(self._own & theirs)
        return shared / ((len(self._own) + len(theirs) - shared) or 1)

    def promise(self, other: bytes) -> float:
        """A quick guess at the likeness of a squeezed text, by which to pick those worth a look."""
        # A near copy has about half of the samples, so a third of them rules most texts out.
        found: int = sum(map(other.__contains__, self._samples[0]))
        found += sum(map(other.__contains__, self._samples[1])) if found > 1 else 0
        return found * min(len(self._squeezed) / (len(other) or 1), 1)

    @cached_property
    def _own(self) -> set[str]:
        return self._runs(self._length)

    @cached_property
    def _samples(self) -> tuple[list[bytes], list[bytes]]:
        size = 12 if self._length == 6 else 18  # In bytes, about two words.
        last = max(len(self._squeezed) - size, 0)
        starts = [last * index // (_SAMPLES - 1) for index in range(_SAMPLES)]
        samples = [self._squeezed[start : start + size] for start in starts]
        return samples[1::3], samples[::3] + samples[2::3]

    def _runs(self, length: int) -> set[str]:
        return {self.letters[at : at + length] for at in range(len(self.letters) - length + 1)}
