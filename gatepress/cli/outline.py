"""Any value of a trace in words, with no knowledge of its kind."""

import re
from collections.abc import Iterator
from typing import Any

from gatepress.text.wording import shortened


def brief(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{key} {brief(each)}" for key, each in value.items() if each not in (None, []))
        return shortened(", ".join(pairs), 300)
    if isinstance(value, list):
        return shortened(f"[{', '.join(map(brief, value))}]")
    return re.sub("^([0-9a-f]{7})[0-9a-f]{33,57}$", r"\1", _scalar(value))


def _scalar(value: Any) -> str:
    if value is None or value in ([], {}):
        return "none"
    return str(value).lower() if isinstance(value, bool) else str(value)


def outline(value: Any) -> Iterator[str]:
    """As indented lines."""
    entries = value.items() if isinstance(value, dict) else (("-", each) for each in value)
    for key, each in entries:
        head = key if key == "-" and isinstance(value, list) else f"{key}:"
        if isinstance(each, dict | list) and each:
            lines = list(outline(each))
        elif "\n" in _scalar(each):
            lines = [f"| {line}" for line in _scalar(each).splitlines()]
        else:
            yield f"{head} {_scalar(each)}"
            continue
        yield f"- {lines.pop(0)}" if head == "-" else head
        yield from (f"  {line}" for line in lines)
