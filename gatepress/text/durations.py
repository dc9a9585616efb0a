"""Durations such as `90s` and `1h30m`."""

import re

from gatepress.errors import BadValue
from gatepress.text.wording import quoted

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|s|m|h|d)"
PATTERN = f"^(?:{_PART} ?)+$"
_LONGEST = 3650 * 86400


def parse_duration(text: str) -> float:
    """Seconds. A bare number is refused, since tools disagree about its unit."""
    if not re.fullmatch(PATTERN, text.strip()):
        example = f"{text}s" if text.isascii() and text.isdigit() and len(text) < 9 else "90s"
        raise BadValue(
            f"{quoted(text)} is not a duration.", f'Try "{example}"; units are ms, s, m, h and d.'
        )
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
    if seconds > _LONGEST:
        raise BadValue(f"{quoted(text)} is longer than ten years.", "Use a shorter duration.")
    return seconds


def format_duration(seconds: float) -> str:
    if round(seconds, 3) < 1:
        return f"{round(seconds * 1000)}ms"
    if round(seconds, 1) < 60:
        return f"{round(seconds, 1):g}s"
    left, parts = round(seconds), []
    for unit in ("d", "h", "m", "s"):
        count, left = divmod(left, int(_SECONDS[unit]))
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts)
