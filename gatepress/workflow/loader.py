"""Loads a workflow file."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec

from gatepress.errors import BadValue, UsageError
from gatepress.text.decoding import read_typed_file
from gatepress.workflow.checked import Checked
from gatepress.workflow.model import Workflow
from gatepress.workflow.problems import Problem, WorkflowFileError
from gatepress.workflow.project import Project


def fingerprint(workflow: Workflow) -> str:
    return hashlib.sha256(msgspec.json.encode(_given(workflow), order="sorted")).hexdigest()


def _given(value: Any) -> Any:
    """Without what is unset, so that a release with a new key leaves fingerprints as they were."""
    if isinstance(value, list):
        return [_given(each) for each in value]
    if not isinstance(value, msgspec.Struct):
        return value
    names, defaults = value.__struct_fields__, type(value).__struct_defaults__
    usual = dict(zip(names[::-1], defaults[::-1], strict=False))
    return {
        name: _given(each)
        for name, each in msgspec.structs.asdict(value).items()
        if each != usual.get(name, msgspec.NODEFAULT) and each not in ([], {})
    }


def load(file: Path, *, afresh: bool = False) -> Project:
    """`afresh` neither uses nor leaves a note that the file is valid."""
    if not file.exists():
        raise UsageError(
            f"The workflow file {file} does not exist.",
            "Name one with --file, write one with `gatepress init`, or see `gatepress demo`.",
        )
    # The folder is the one that the user named, even if the file is a link.
    located = file.absolute().parent.resolve() / file.name
    try:
        text = read_typed_file(file)
        if afresh:
            return _check(file, located, text)
        checked = Checked(located, text)
        return checked.recall() or checked.keep(_check(file, located, text))
    except BadValue as error:
        problem = Problem(error.line or 0, "", error.message, error.remedy)
        raise WorkflowFileError(file, [problem]) from None


def _check(file: Path, located: Path, text: str) -> Project:
    from gatepress.text import yaml_parsing
    from gatepress.workflow.reading import FileReader

    reader = FileReader(located.parent)
    workflows = reader.read(yaml_parsing.parse(text))
    if reader.converter.problems:
        raise WorkflowFileError(file, reader.converter.problems + reader.flaws)
    secret_names = set().union(*(each.secret_names() for each in workflows.values()))
    return Project(
        located,
        workflows,
        sorted(secret_names),
        reader.schedule_lines,
        reader.flaws,
        reader.repo_lines,
        sorted(reader.named_files),
    )
