"""Keeps an answer small enough for a model to read, and says what that left out."""

from typing import Any

import msgspec
from msgspec import Struct

from gatepress.errors import UsageError

LARGEST, LARGEST_PAGE = 32_000, 16_000  # Bytes of JSON.
LEFT_OUT = {
    "description": "Present if the answer was too large: what was cut short. Ask for less.",
    "type": "array",
    "items": {"type": "string"},
}
# The most letters of a text, and items of a list. Each is tried until the answer fits.
_LIMITS = [(4000, 1000), (2000, 200), (1000, 100), (500, 50), (300, 25), (200, 10), (100, 3)]
_FIELDS = 40  # More than any struct has, so only a mapping loses keys.


class Page(Struct):
    """Part of a text. `next_offset` is null at its end."""

    of: str
    text: str
    offset: int
    next_offset: int | None
    length: int


def size_of(value: object) -> int:
    return len(msgspec.json.encode(value))


def page_of(name: str, text: str, offset: int) -> Page:
    part = text[offset : offset + LARGEST_PAGE]
    while size_of(part) > LARGEST_PAGE:
        part = part[: len(part) * 7 // 8]
    end = offset + len(part)
    return Page(name, part, offset, end if end < len(text) else None, len(text))


def bounded(answer: Struct) -> dict[str, Any]:
    """A `page` has its own bound. It is never cut, or its offsets would skip text."""
    whole: dict[str, Any] = msgspec.to_builtins(answer, str_keys=True)
    page = {"page": whole.pop("page")} if "page" in whole else {}
    if size_of(whole) <= LARGEST:
        return whole | page
    for letters, items in _LIMITS:
        cuts: dict[str, str] = {}
        document: dict[str, Any] = _cut(whole, "", letters, items, cuts)
        document["left_out"] = [f"{place[1:200]}: {how}" for place, how in cuts.items()][:20]
        if size_of(document) <= LARGEST:
            return document | page
    raise UsageError("The answer is too large, even cut short.", "Use the command line.")


def _cut(value: Any, place: str, letters: int, items: int, cuts: dict[str, str]) -> Any:
    if isinstance(value, str) and len(value) > letters:
        cuts[place] = f"only the first {letters} characters"
        return value[:letters] + "…"
    if isinstance(value, list | tuple):
        if len(value) > items:
            cuts[place] = f"only the first {items} of {len(value)}"
        # The details of each item give way before the items do.
        inner = max(items // 5, 1)
        return [_cut(each, f"{place}[]", letters, inner, cuts) for each in value[:items]]
    if isinstance(value, dict):
        if len(value) > (most := max(items, _FIELDS)):
            cuts[place] = f"only the first {most} of {len(value)}"
        return {
            key[:letters]: _cut(each, f"{place}.{key}", letters, items, cuts)
            for key, each in list(value.items())[:most]
        }
    return value
