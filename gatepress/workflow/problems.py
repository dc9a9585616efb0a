"""Mistakes in a workflow file, and the error that lists them all."""

from pathlib import Path

from msgspec import Struct

from gatepress.errors import UsageError
from gatepress.text.wording import counted


class Problem(Struct, frozen=True):
    line: int
    key: str
    cause: str
    remedy: str


class WorkflowFileError(UsageError):
    def __init__(self, file: Path, problems: list[Problem]) -> None:
        self.file = file
        # A mistake under `defaults` or an anchor is met once for each workflow that uses it.
        distinct = {
            (each.line, each.key.rpartition(".")[2], each.cause): each for each in problems[::-1]
        }
        self.problems = sorted(distinct.values(), key=lambda each: (each.line, each.key))
        lines = [
            ": ".join(filter(None, (f"{file}:{each.line}" if each.line else str(file), each.key)))
            + f": {each.cause} {each.remedy}"
            for each in self.problems
        ]
        ending = f"\n{counted(len(lines), 'error')}; nothing was run." if len(lines) > 1 else ""
        super().__init__("\n".join(lines) + ending)
