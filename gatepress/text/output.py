"""A command's output as a person reads it, and the line that says why it failed."""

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
# A stack's frames, a warning, and the closing words of Hugo and Pelican.
_SAYS_NO_CAUSE = re.compile(
    r"(?i)^(?:\[\w+\]\s+)?(?:at .*:\d+:\d+\)?$|from \S+:\d+:in )|^\W*warn"
    r"|logged \d+ error|warning or error encountered"
)
_FAILS_ON_WARNINGS = re.compile(r"(?i)warnings? in strict mode|too many warnings")
_SETS_A_MODE = re.compile(r"\x1b(?:[()][0-9A-B]|[78=>])")
_WORKTREE = re.compile(r"""(?<![^\s"'(\[=])(?:file://)?/[^\s"']*/gatepress-[0-9a-f]{12}/""")
# Hugo names each stage that it was in before it comes to the file.
_PREAMBLE = re.compile(r'(?i)^error:? error building site: [^"]*?(?=(?:render of )?"[^"]+\.\w)')
_LONGEST_LINE = 2000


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


def readable(output: str) -> str:
    """Without what is meant for a terminal."""
    return printable(_SETS_A_MODE.sub("", output))


def without_worktree(text: str) -> str:
    """Paths as the site has them. The worktree's own would fill a summary."""
    return _WORKTREE.sub("", text)


def error_line(output: str) -> str:
    """For a summary. Among a whole log, only a line that calls itself an error will do."""
    whole = readable(output).split("\n")
    lines = [without_worktree(line.strip()[:_LONGEST_LINE]) for line in whole if line.strip()]
    own = [line for line in lines if not _SAYS_NO_CAUSE.search(line)]
    errors = [line for line in own if _IS_ERROR.search(line) and not _ONLY_SUMS_UP.search(line)]
    if not errors and any(map(_FAILS_ON_WARNINGS.search, lines[-5:])):
        errors = [line for line in lines if _IS_WARNING.search(line)]
    if not errors:
        return likeliest_error(
            "\n".join(line for line in own[-30:] if not _IS_WARNING.search(line))
        ) or "".join(lines[-1:])
    # A traceback ends in its error, and a compiler begins with it.
    return _PREAMBLE.sub("", errors[-1 if "Traceback (most recent call last):" in lines else 0])
