"""The top of a reStructuredText post: its title, and the fields that docutils takes for metadata.

docutils itself gives no positions to edit by, and stops at directives that only the site defines.
"""

import re

from msgspec import Struct

# Atomic groups, since before Python 3.11.5 a possessive group could end in the wrong place.
_BLANK = r"(?>(?:[ \t]*\n)*)"
_CONTINUED = rf"(?>(?:{_BLANK}[ \t]+\S.*\n)*)"
_COMMENTS = re.compile(rf"{_BLANK}(?>(?:\.\.(?: .*)?\n{_CONTINUED}{_BLANK})*)")
_TITLE = re.compile(
    r"(?:(?P<over>[!-/:-@\[-`{-~])(?>(?P=over)+)[ \t]*\n[ \t]*)?(?P<text>\S.*)\n"
    r"(?P<line>(?P<mark>[!-/:-@\[-`{-~])(?>(?P=mark)*))[ \t]*\n"
)
_FIELD = re.compile(rf":(?P<name>[^:\s][^:\n]*):(?P<value>(?:[ \t].*)?\n{_CONTINUED})")
_NEXT_FIELD = re.compile(_BLANK + _FIELD.pattern)


class Field(Struct):
    name: str
    value: str
    start: int
    end: int


class Top(Struct):
    """The title's span has its lines of adornment. `end` is that of the last field or title."""

    title: Field | None
    fields: list[Field]
    end: int


def read_top(text: str) -> Top:
    text = text if text.endswith("\n") else f"{text}\n"
    title = _title(text, 0)
    end = title.end if title else 0
    # A subtitle may stand between the title and the fields.
    subtitle = title and _title(text, end)
    fields = _fields(text, subtitle.end if subtitle else end)
    end = fields[-1].end if fields else end
    if not title and (title := _title(text, end)):  # Sphinx has the fields first.
        end = title.end
    return Top(title, fields, end)


def _after_comments(text: str, at: int) -> int:
    found = _COMMENTS.match(text, at)
    return found.end() if found else at


def _title(text: str, at: int) -> Field | None:
    found = _TITLE.match(text, _after_comments(text, at))
    if not found or len(found["line"]) < min(len(found["text"].strip()), 4):
        return None
    return Field("title", found["text"].strip(), *found.span())


def _fields(text: str, at: int) -> list[Field]:
    fields, at = [], _after_comments(text, at)
    while found := _NEXT_FIELD.match(text, at):
        value, at = " ".join(found["value"].split()), found.end()
        fields.append(Field(found["name"].lower(), value, found.start("name") - 1, at))
    return fields
