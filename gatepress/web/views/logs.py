"""A step's log as a person reads it, and the line in it that says why the step failed."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from gatepress.files import MIB
from gatepress.text.output import error_line, readable, without_worktree
from gatepress.trace.model import Attempt
from gatepress.web.views.attachments import excerpt

_SEARCHED_AT_EACH_END = 64 * 1024
_LINES_BEFORE, _LINES_AFTER = 2, 8


class Log(Struct):
    """`error` is empty if no line is one."""

    before: str
    error: str
    after: str


class Cause(Struct):
    line: str
    around: Log
    artifact: str


def cause_of(folder: Path, attempt: Attempt) -> Cause | None:
    """Only of a command that ended by itself: in any other case the verdict knows better."""
    name = attempt.evidence.get("log")
    if not (isinstance(name, str) and _exited_badly(attempt)):
        return None
    if not (line := error_line(text := _ends(folder, name))):
        return None
    log = _split(text, line)
    before = log.before.splitlines(keepends=True)[-_LINES_BEFORE:]
    after = log.after.splitlines(keepends=True)[: _LINES_AFTER + 1]
    around = ("".join(each[:2000] for each in part) for part in (before, [log.error], after))
    return Cause(line, Log(*map(without_worktree, around)), name)


def whole(folder: Path, name: str, steps: Iterable[Attempt]) -> Log:
    found = excerpt(folder, name, 11 * MIB)  # More than a log keeps.
    has_failed = any(each.evidence.get("log") == name and _exited_badly(each) for each in steps)
    line = error_line(_ends(folder, name)) if has_failed else ""
    return _split(readable(found.text) if found else "", line)


def _exited_badly(attempt: Attempt) -> bool:
    code = attempt.evidence.get("exit_code")
    return isinstance(code, int) and code > 0


def _ends(folder: Path, name: str) -> str:
    start = excerpt(folder, name, 2 * _SEARCHED_AT_EACH_END)
    if (
        start
        and start.is_cut
        and (end := excerpt(folder, name, _SEARCHED_AT_EACH_END, from_end=True))
    ):
        head = start.text[:_SEARCHED_AT_EACH_END].rpartition("\n")[0]
        return readable("\n…\n".join([head, end.text.partition("\n")[2] or end.text]))
    return readable(start.text) if start else ""


def _split(text: str, error: str) -> Log:
    lines, start = text.split("\n") if error else [], 0
    last_word = error.rpartition("/")[2].rpartition(" ")[2]
    for line in lines:
        if last_word in line and error in without_worktree(line):
            return Log(text[:start], line, text[start + len(line) :])
        start += len(line) + 1
    return Log(text, "", "")
