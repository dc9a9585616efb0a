"""A workflow file that has been checked, or the mistakes that were found in it."""

from pathlib import Path

from msgspec import Struct

from gatepress.errors import NotFound, UsageError, suggest
from gatepress.text.wording import counted
from gatepress.workflow.model import Workflow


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


class Project(Struct):
    """A name that any workflow calls secret is a secret in all of them.

    `plugin_errors` are the uses of broken plug-ins, which stop only their own workflows.
    `named_files` are its templates and prompts.
    """

    file: Path
    workflows: dict[str, Workflow]
    secret_names: list[str]
    schedule_lines: dict[str, int] = {}
    plugin_errors: list[Problem] = []
    repo_lines: dict[str, int] = {}
    named_files: list[str] = []

    @property
    def folder(self) -> Path:
        return self.file.parent

    def workflow(self, key: str) -> Workflow:
        if key not in self.workflows:
            raise NotFound(f'{self.file} has no workflow "{key}".', suggest(key, self.workflows))
        return self.workflows[key]
