"""A workflow file that has been checked."""

from pathlib import Path

from msgspec import Struct

from gatepress.errors import UsageError, suggest
from gatepress.workflow.model import Workflow
from gatepress.workflow.problems import Problem


class Project(Struct):
    """A name that any workflow calls secret is a secret in all of them.

    `flaws` are the uses of broken plug-ins, which stop only their own workflows.
    `named_files` are its templates and prompts.
    """

    file: Path
    workflows: dict[str, Workflow]
    secret_names: list[str]
    schedule_lines: dict[str, int] = {}
    flaws: list[Problem] = []
    repo_lines: dict[str, int] = {}
    named_files: list[str] = []

    @property
    def folder(self) -> Path:
        return self.file.parent

    def workflow(self, key: str) -> Workflow:
        if key not in self.workflows:
            raise UsageError(f'{self.file} has no workflow "{key}".', suggest(key, self.workflows))
        return self.workflows[key]
