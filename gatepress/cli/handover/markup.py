"""Markdown for a ticket, in which other people's text stays text.

A forge finds mentions, ticket numbers and emoji after it has undone escapes, and leaves only code
alone. So a word that is not plainly a word is set as code. There are no tables, since renderers
disagree on where a cell ends.
"""

import re
from datetime import UTC, datetime

from msgspec import Struct

from gatepress.text.output import readable, without_worktree

# In bytes, which are never fewer than the characters that GitHub counts: 65,536.
_LIMIT = 60_000
_LONGEST_LINE = 400
# GitHub's renderer stops counting backticks at 80 in a line, and at 255 in a fence.
_MANY_BACKTICKS = re.compile("(`{20})`+")
_REARRANGES = re.compile("[\u202a-\u202e\u2066-\u2069]")
_LETTERS = "[A-Za-z0-9\x80-\U0010ffff]+"
_JOINER = r"[-'.,]|(?<=\d):(?=\d)"
_PLAIN = re.compile(
    rf"(?!.*(?i:www|gh-\d))(?:[-+](?=\d))?{_LETTERS}(?:(?:{_JOINER}){_LETTERS})*%?|"
)
_NUMBERS_A_LIST = re.compile(r"^(\d+)([.)])(?= |$)")
_WORD = re.compile(
    r"""(["'(]*)(?:`([^`]+)`|(gatepress [a-z]+ \d{8}-\d{6}-\w+)|(\S*?))(["').,;:?!]*)(?: |$)"""
)


class Section(Struct):
    """Its blocks are in order of importance, and those past `most` are only counted."""

    title: str
    blocks: list[str]
    most: int = 20

    def __str__(self) -> str:
        text = f"### {self.title}" if self.title else ""
        left_out = len(self.blocks) - self.most
        last = ""
        for block in self.blocks[: self.most] + [f"- and {left_out:,} more"] * (left_out > 0):
            text += ("\n" if block[:2] == last[:2] == "- " else "\n\n") + (last := block)
        return text.lstrip()


def document(sections: list[Section]) -> str:
    """The longest section gives way until the whole fits a ticket."""
    sections = [
        Section(s.title, s.blocks, min(s.most, len(s.blocks))) for s in sections if s.blocks
    ]
    while len((text := "\n\n".join(map(str, sections))).encode()) > _LIMIT:
        max(sections, key=lambda each: len(str(each).encode())).most -= 1
    return text


def code(text: str, most: int = 300) -> str:
    line = _line(text, most) or " "
    ticks = "`" * (_most_backticks(line) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"{ticks}{line}{ticks}"


def prose(text: str, most: int = 500) -> str:
    def word(found: re.Match[str]) -> str:
        before, quoted, command, bare, after = found.groups()
        is_plain = bare is not None and _PLAIN.fullmatch(bare)
        return f"{before}{bare if is_plain else code(quoted or command or bare, most)}{after} "

    return _NUMBERS_A_LIST.sub(r"\1\\\2", _WORD.sub(word, _line(text, most)).strip())


def fenced(text: str, lines: int = 40) -> str:
    whole = _cleaned(text).strip("\n").split("\n")
    body = [_cut(each, _LONGEST_LINE) for each in whole[:lines]] + ["…"] * (len(whole) > lines)
    fence = "`" * max(3, _most_backticks("\n".join(body)) + 1)
    return "\n".join([f"{fence}text", *body, fence])


def when(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _cleaned(text: str) -> str:
    text = _REARRANGES.sub("\ufffd", without_worktree(readable(text)))
    return _MANY_BACKTICKS.sub(r"\1…", text)


def _line(text: str, most: int) -> str:
    return _cut(" ".join(_cleaned(text).split()), most)


def _cut(text: str, most: int) -> str:
    """Anywhere, since a trace is masked already, and some languages have no spaces."""
    return text if len(text) <= most else f"{text[:most]}…"


def _most_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
