"""Cuts out what lies between an opening and a closing sign, in time that grows with the text.

One pattern for both signs would search onwards again from every opening that is never closed.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct


class Enclosure(Struct, frozen=True):
    """Two patterns at most `reach` apart. If each has a group, the two must hold the same name."""

    opening: str
    closing: str
    reach: int = 20_000


def replace_enclosed(
    text: str, enclosures: Sequence[Enclosure], others: str, replacement: Callable[[str], str]
) -> str:
    """Replaces each enclosure, and where none starts, each match of the pattern `others`.

    No pattern may match empty text, and `others` may refer to its groups only by name.
    """
    openings = [(each, re.compile(each.opening)) for each in enclosures]
    anything = re.compile("|".join([*(each.opening for each in enclosures), others]))
    other = re.compile(others)
    closings: dict[Enclosure, dict[tuple[str, ...], list[tuple[int, int]]]] = {}

    def end_from(start: int) -> int | None:
        for enclosure, opening in openings:
            if opened := opening.match(text, start):
                if enclosure not in closings:
                    closings[enclosure] = _closings(enclosure, text)
                spans = closings[enclosure][opened.groups()]
                nearest = bisect_left(spans, (opened.end(), 0))
                if nearest < len(spans) and spans[nearest][0] - opened.end() <= enclosure.reach:
                    return spans[nearest][1]
        return matched.end() if (matched := other.match(text, start)) else None

    pieces, kept_from, at = [], 0, 0
    while found := anything.search(text, at):
        if (end := end_from(found.start())) is None:
            at = found.start() + 1
        else:
            pieces += [text[kept_from : found.start()], replacement(text[found.start() : end])]
            kept_from = at = end
    return "".join([*pieces, text[kept_from:]])


def _closings(enclosure: Enclosure, text: str) -> dict[tuple[str, ...], list[tuple[int, int]]]:
    spans = defaultdict(list)
    for found in re.finditer(f"(?=({enclosure.closing}))", text):  # They may overlap, as in $$$.
        spans[found.groups()[1:]].append(found.span(1))
    return spans
