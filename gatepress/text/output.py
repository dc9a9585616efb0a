"""Finds the line of a command's output that says why it failed."""

import re

from gatepress.text.wording import printable

_TELLS = re.compile(
    r"(?i)error|fail|fatal|not found|missing|invalid|must|cannot|forbid|denied|unexpected"
)
_NAMES_A_PLACE = re.compile(r"^\s*(?:\d+:\d+\s|\S+\.\w+(?::\d+|\(\d+,\d+\)))\S*\s*\S.*[a-z]")
_ONLY_SUMS_UP = re.compile(
    r"(?i)^\W*(?:npm (?:err|error)|elifecycle|make.*\*\*\*|traceback|error command failed"
    r"|failed to compile|build (?:failed|error occurred)|summary:|error: error building site$"
    r"|(?:found )?\d+ (?:error|problem|fail))|\b0 (?:error|fail)"
)
_IS_ERROR = re.compile(r"(?i)^\W*(?:error|fatal)\b|\b\w*(?:error|exception|fatal)\b[^:\s]{,12}: \S")
_IS_WARNING = re.compile(r"(?i)\bwarn(?:ing)?\b|deprecat")


def likeliest_error(output: str) -> str:
    """One that names a place and a fault, or else either, or else the last line."""
    lines = [line for line in printable(output).split("\n") if line.strip()]
    own = [line for line in lines if not _ONLY_SUMS_UP.search(line)] or lines
    # A post about errors has that word in its path.
    telling = [line for line in own if _TELLS.search(re.sub(r"\S*/\S*", "", line))]
    placed = [line for line in own if _NAMES_A_PLACE.match(line)]
    return next(
        iter(
            [line for line in telling if _NAMES_A_PLACE.match(line)]
            or telling
            or placed
            or own[-1:]
        ),
        "",
    )


def error_line(output: str) -> str:
    """For a summary. Among a whole log, only a line that calls itself an error will do."""
    lines = [line.strip() for line in printable(output).split("\n") if line.strip()]
    errors = [line for line in lines if _IS_ERROR.search(line) and not _ONLY_SUMS_UP.search(line)]
    if not errors:
        return likeliest_error(
            "\n".join(line for line in lines[-30:] if not _IS_WARNING.search(line))
        ) or "".join(lines[-1:])
    # A traceback ends in its error, and a compiler begins with it.
    return errors[-1] if "Traceback (most recent call last):" in lines else errors[0]
