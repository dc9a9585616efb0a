"""Fits text into a Bluesky post, and marks its links, which Bluesky does not find by itself."""

import re
import unicodedata
from typing import Any

from gatepress.errors import BadValue

MOST_GRAPHEMES = 300
_MOST_BYTES = 3000
# A link ends at a space, a quotation mark or the punctuation of Chinese and Japanese.
_LINK = re.compile(
    r"(?i)https?://[^\s<>\"\u201c\u201d\u2026\u3001\u3002\u300c-\u300f\uff01\uff08\uff09\uff0c]+"
)
_BRACKETS = {")": "(", "]": "["}
_PICTURE = (
    "[\u2640\u2642\u2695\u2696\u2708\u2764\U0001f300-\U0001f320\U0001f330-\U0001f393"
    "\U0001f3a0-\U0001f3f0\U0001f3f3\U0001f3f4\U0001f400-\U0001f4fc\U0001f500-\U0001f53d"
    "\U0001f600-\U0001f64f\U0001f680-\U0001f6c5\U0001f90c-\U0001f93a\U0001f947-\U0001f9ff]"
)
_TONE = "[\U0001f3fb-\U0001f3ff]"
_EMOJI = f"{_PICTURE}(?:{_TONE}|\ufe0f)*"
_UNIT = re.compile(f"(?s)[\U0001f1e6-\U0001f1ff]{{2}}|{_EMOJI}(?:\u200d{_EMOJI})*|.")


def fitted(text: str) -> tuple[str, list[dict[str, Any]]]:
    """The text and its facets. If it is too long, its longest stretch of prose is cut first."""
    pieces = _split(text)
    for at in sorted(range(0, len(pieces), 2), key=lambda at: -len(pieces[at])):
        if pieces[at].strip() and not _fits("".join(pieces)):
            pieces[at] = _cut("".join(pieces[:at]), pieces[at], "".join(pieces[at + 1 :]))
    if not _fits("".join(pieces)):
        raise BadValue(
            f"text: its links alone do not fit in Bluesky's {MOST_GRAPHEMES} characters.",
            "Give fewer links, or shorter ones.",
        )
    return "".join(pieces), [_facet(pieces, at) for at in range(1, len(pieces), 2)]


def _split(text: str) -> list[str]:
    """Prose and links, by turns."""
    pieces, done = [], 0
    for found in _LINK.finditer(text):
        link = found[0]
        while link[-1] in ".,;:!?'\u2019" or _closes_nothing(link):
            link = link[:-1]
        if not link.endswith("://"):
            pieces += [text[done : found.start()], link]
            done = found.start() + len(link)
    return [*pieces, text[done:]]


def _closes_nothing(link: str) -> bool:
    return link[-1] in _BRACKETS and link.count(link[-1]) > link.count(_BRACKETS[link[-1]])


def _facet(pieces: list[str], at: int) -> dict[str, Any]:
    start = len("".join(pieces[:at]).encode())
    return {
        "index": {"byteStart": start, "byteEnd": start + len(pieces[at].encode())},
        "features": [{"$type": "app.bsky.richtext.facet#link", "uri": pieces[at]}],
    }


def _cut(before: str, prose: str, after: str) -> str:
    gap = prose[len(prose.rstrip()) :][:2] or " " * bool(after)
    kept = _graphemes(prose.rstrip())[:MOST_GRAPHEMES]
    while kept and not _fits(f"{before}{''.join(kept)}…{gap}{after}"):
        kept.pop()
    start = "".join(kept)
    if not prose[len(start) :][:1].isspace():
        start = re.sub(r"(?<=\S)\s+\S{1,20}\Z", "", start)  # Not half a word.
    return f"{start.rstrip() or ' ' * bool(before)}…{gap}"


def _fits(text: str) -> bool:
    return len(text.encode()) <= _MOST_BYTES and len(_graphemes(text)) <= MOST_GRAPHEMES


def _graphemes(text: str) -> list[str]:
    """Joins accents, flags and emoji. It splits rarer clusters, and so errs on the long side."""
    found: list[str] = []
    for unit in _UNIT.findall(text):
        is_mark = unicodedata.category(unit[0]) in ("Mn", "Me")
        if is_mark and found and found[-1][0].isprintable():
            found[-1] += unit
        else:
            found.append(unit)
    return found
