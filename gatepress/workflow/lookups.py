"""Text whose expressions only look a name up, as most do. Loading Jinja is a tenth of a publish."""

import re
from collections.abc import Mapping
from typing import Any

_LOOKUP = r"\{\{ *((?:run|vars|steps|env|item)(?:\.[A-Za-z][A-Za-z0-9_]*)*) *\}\}"
# Anything else that Jinja would act on; it also turns every line end into a newline.
_MORE = r"\{[{%#]|\{$|[\r\ufdd0\ufdd1]"


def is_simple(source: str) -> bool:
    return not any(re.search(_MORE, text) for text in re.split(_LOOKUP, source)[::2])


def pieces(source: str, names: Mapping[str, Any]) -> list[Any] | None:
    """Text and values by turns, or None if it takes Jinja to give them or to say what is wrong."""
    if not is_simple(source):
        return None
    found: list[Any] = re.split(_LOOKUP, source)
    for at in range(1, len(found), 2):
        value: Any = names
        for key in found[at].split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if type(value) not in (str, int) or re.search("[\ufdd0\ufdd1]", str(value)):
            return None
        found[at] = value
    return found
