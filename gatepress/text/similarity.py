"""How much two texts have in common, in any script."""

import re
import unicodedata
from functools import cached_property

_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())
# One of these characters holds a syllable or a word, so shorter n-grams suffice.
_CJK = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]")
_LOWER = bytes(range(256)).lower()
_SAMPLES = 36


def normalised(text: bytes, *, casefold: bool = True) -> bytes:
    """UTF-8 without case, spaces and ASCII punctuation. It is quick enough for a whole site.

    Without `casefold`, only ASCII is lowercased, which saves much of the cost.
    """
    if not text.isascii():
        normal = unicodedata.normalize("NFKC", decoded := text.decode(errors="ignore"))
        text = (
            normal.casefold().encode()
            if casefold
            else text
            if normal is decoded
            else normal.encode()
        )
    return text.translate(_LOWER, _PUNCTUATION)


class ComparableText:
    """Compared with another by the Jaccard index of their character n-grams, in any script."""

    def __init__(self, text: str) -> None:
        self._normalised = normalised(text.encode(errors="ignore"))
        self.letters = re.sub(
            r"[\u2000-\u206f\u3000-\u303f\u00a0-\u00bf]", "", self._normalised.decode()
        )
        self._length = 3 if 3 * len(_CJK.findall(self.letters)) > len(self.letters) else 6

    @property
    def has_cased_letters_beyond_ascii(self) -> bool:
        return any(not each.isascii() and each != each.upper() for each in set(self.letters))

    def similarity(self, other: "ComparableText") -> float:
        theirs = other._ngrams(self._length)
        shared = len(self._own_ngrams & theirs)
        return shared / ((len(self._own_ngrams) + len(theirs) - shared) or 1)

    def estimate(self, other: bytes) -> float:
        """A quick estimate of the similarity to a normalised text, for making a shortlist."""
        # A near copy has about half of the samples, so a third of them rules most texts out.
        found: int = sum(map(other.__contains__, self._samples[0]))
        found += sum(map(other.__contains__, self._samples[1])) if found > 1 else 0
        return found * min(len(self._normalised) / (len(other) or 1), 1)

    @cached_property
    def _own_ngrams(self) -> set[str]:
        return self._ngrams(self._length)

    @cached_property
    def _samples(self) -> tuple[list[bytes], list[bytes]]:
        size = 12 if self._length == 6 else 18  # In bytes, about two words.
        last = max(len(self._normalised) - size, 0)
        starts = [last * index // (_SAMPLES - 1) for index in range(_SAMPLES)]
        samples = [self._normalised[start : start + size] for start in starts]
        return samples[1::3], samples[::3] + samples[2::3]

    def _ngrams(self, length: int) -> set[str]:
        return {self.letters[at : at + length] for at in range(len(self.letters) - length + 1)}
