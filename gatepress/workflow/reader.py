"""Reads a workflow file's nodes, and finds every mistake in it at once."""

import functools
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from gatepress.kinds import registry
from gatepress.kinds.options import PROJECT_FILE
from gatepress.kinds.registry import PHASES
from gatepress.text import yaml_nodes
from gatepress.text.yaml_nodes import Mapping, Node, Scalar
from gatepress.text.yaml_parser import NODE_LIMIT
from gatepress.workflow.convert import Converter, Mention, join
from gatepress.workflow.loader import Problem
from gatepress.workflow.model import Key, Workflow
from gatepress.workflow.shapes import shape_of
from gatepress.workflow.steps import StepReader

VERSION = 1
_STEP_KEYS = frozenset({*PHASES, "chat"})
_TOP_KEYS = {"version", "defaults", "workflows"}


class FileReader:
    def __init__(self, folder: Path) -> None:
        self.converter = Converter(deferring=True)
        self.schedule_lines: dict[str, int] = {}
        self.repo_lines: dict[str, int] = {}
        self.named_files: set[str] = set()
        self.step_errors: list[Problem] = []
        self._folder = folder
        # Each look for a plug-in asks the disk, and a large file has thousands of steps.
        self._find = functools.cache(functools.partial(registry.find, project=folder))

    def read(self, root: Node) -> dict[str, Workflow]:
        converter = self.converter
        if isinstance(root, Scalar) and root.null:
            root = Mapping(1, {}, {})
        if not (top := converter.mapping(root, "")):
            return {}
        for name in top.values.keys() - _TOP_KEYS:
            converter.unknown_key(top, name, "", _TOP_KEYS)
        version = top.values.get("version", Scalar(0, str(VERSION)))
        if converter.as_typed(version, "version") != str(VERSION) and isinstance(version, Scalar):
            cause = f'"{version.text}" is not a version that this Gatepress reads.'
            converter.complain(version.line, "version", cause, "Write 1, or upgrade Gatepress.")
        elif isinstance(version, Mapping | yaml_nodes.Sequence):
            converter.wrong_form(version, "a whole number", "version")
        defaults, entries = self._section(top, "defaults"), self._section(top, "workflows")
        converter.fields(defaults, Workflow, "defaults", others=_STEP_KEYS)
        if not entries.values and not converter.problems:
            remedy = "Add one under `workflows:`, as `KEY: {repo: …, draft: …, commit: …}`."
            converter.complain(entries.line, "workflows", "there is no workflow.", remedy)
        if _size(defaults) * len(entries.values) > NODE_LIMIT:
            cause = "given to every workflow, they pass the limit of a million nodes."
            converter.complain(defaults.line, "defaults", cause, "Split the file.")
            return {}
        workflows = {}
        for name, node in entries.values.items():
            converter.value(Scalar(entries.key_lines[name], name), shape_of(Key), "workflows")
            if own := converter.mapping(node, key := f"workflows.{name}"):
                workflows[name] = self._workflow(own, defaults, key, entries.key_lines[name])
                lines = defaults.key_lines | own.key_lines
                self.schedule_lines[name] = lines.get("schedule", 0)
                self.repo_lines[name] = lines.get("repo", 0)
        return workflows

    def _section(self, top: Mapping, name: str) -> Mapping:
        node, empty = top.values.get(name), Mapping(top.key_lines.get(name, 1), {}, {})
        if node is None or (isinstance(node, Scalar) and node.null):
            return empty
        return self.converter.mapping(node, name) or empty

    def _workflow(self, own: Mapping, defaults: Mapping, key: str, line: int) -> Workflow:
        converter = self.converter
        converter.mentions.clear()
        node = Mapping(line, defaults.values | own.values, defaults.key_lines | own.key_lines)
        given = {name for name, value in node.values.items() if not getattr(value, "null", False)}
        values = converter.fields(node, Workflow, key, others=_STEP_KEYS)
        steps = StepReader(converter, self._folder, self._find, publishes="commit" in given)
        for phase in PHASES:
            if phase in given:
                home = key if phase in own.values else "defaults"
                values[phase] = steps.read(node.values[phase], phase, join(home, phase))
        if "chat" in given:
            home = key if "chat" in own.values else "defaults"
            values["chat"] = steps.read_chat(node.values["chat"], join(home, "chat"))
        workflow = Workflow(**values)
        self.step_errors += steps.step_errors
        self._check_whole(workflow, node, given, key)
        if converter.mentions or any(placed.mentions for placed in steps.placed):
            self._check_references(workflow, steps)
        return workflow

    def _check_whole(self, workflow: Workflow, node: Mapping, given: set[str], key: str) -> None:
        def complain(name: str, cause: str, remedy: str) -> None:
            self.converter.complain(node.key_lines[name], join(key, name), cause, remedy)

        def lacks(phase: Any) -> bool:
            return phase not in given or getattr(node.values[phase], "items", None) == []

        if "commit" in given and "repo" not in given:
            complain("commit", "there is no `repo` to commit to.", "Add `repo: {path: ../site}`.")
        if "commit" in given and lacks("draft"):
            complain("commit", "no `draft` step makes anything to commit.", "Add one.")
        if workflow.deploy and "commit" not in given:
            complain("deploy", "there is no `commit` whose deploy to await.", "Add one, or probe.")
        if workflow.announce and ("commit" not in given or lacks("probes")):
            cause = "only what a run has published, and a probe has seen, is announced."
            complain("announce", cause, f"Add `{'probes' if 'commit' in given else 'commit'}`.")
        if "commit" not in given and all(map(lacks, PHASES)):
            remedy = "Add `draft`, `checks` or `probes`."
            self.converter.complain(node.line, key, "the workflow has no steps.", remedy)
        for name, cause, remedy in _publishing_faults(workflow):
            complain(name, cause, remedy)
        if repo := workflow.repo:
            if bool(repo.path) == bool(repo.url):
                complain("repo", "it needs either `path` or `url`.", "Give exactly one of them.")
            elif repo.url and (repo.copy or repo.remote != "origin"):
                complain(
                    "repo", "`copy` and `remote` need a checkout.", "Use `path`, or remove them."
                )

    def _known_outputs(self, workflow: Workflow) -> Iterator[tuple[str, set[str]]]:
        """A command or a plug-in may give anything."""
        for phase, step in ((each, step) for each in PHASES for step in workflow.steps(each)):
            kinds = [self._find(phase, each.uses) for each in step.with_fallbacks()]
            ours = [
                k
                for k in kinds
                if k and k.__module__.startswith(("gatepress.jobs.", "gatepress.gates."))
            ]
            keys = {key for kind in ours for key in kind.gives}
            if step.for_each is not None:
                yield step.name, {"each", "result"}
            elif len(ours) == len(kinds) and "any key" not in keys and keys:
                yield step.name, keys | {"result"}

    def _check_references(self, workflow: Workflow, steps: StepReader) -> None:
        from gatepress.workflow import references

        def check(mention: Mention, earlier: int, env: list[str], also: str | None = None) -> None:
            if mention.role == PROJECT_FILE:
                self.named_files.add(mention.text)
            over = set(islice(steps.lines, earlier))
            visible = references.Visible(over, steps.lines, env, also)
            self.converter.problems += references.check(mention, visible, self._folder)
            self.step_errors += references.late_problems(
                mention, outputs, self._folder, self.named_files
            )

        outputs = dict(self._known_outputs(workflow))
        shared = [*workflow.env, *workflow.secrets]
        drafted = sum(len(list(s.with_fallbacks())) for s in (*workflow.setup, *workflow.draft))
        for mention in self.converter.mentions:
            late = mention.key.endswith(("commit.message", "commit.author"))
            home = mention.key.split(".")[2]
            if home.startswith("notify"):
                check(mention, len(steps.lines), shared, "trace")
            elif home == "review_if":
                checked = sum(len(list(step.with_fallbacks())) for step in workflow.checks)
                check(mention, drafted + checked, shared)
            else:
                check(
                    mention, drafted if late else 0, workflow.secrets if home == "env" else shared
                )
        for placed in steps.placed:
            for mention in placed.mentions:
                has_item = placed.has_item and not mention.key.endswith(".for_each")
                check(
                    mention, placed.earlier, shared + placed.secrets, "item" if has_item else None
                )


def _size(node: Node) -> int:
    if isinstance(node, Mapping):
        return 1 + sum(1 + _size(each) for each in node.values.values())
    return 1 + sum(map(_size, getattr(node, "items", ())))


def _publishing_faults(workflow: Workflow) -> Iterator[tuple[str, str, str]]:
    reverts, policy = workflow.on_failure == "revert", workflow.commit
    if not policy:
        return
    if policy.via == "push":
        if policy.forge or policy.repository or policy.api_url or policy.token_env:
            yield "commit", "a forge is only for pull requests.", "Add `via: pull_request`."
        return
    if not policy.forge:
        yield "commit", "a pull request needs `forge`.", "Add it: github, gitlab or gitea."
    if reverts:
        cause = "a revert is pushed at once, past the review that a pull request is for."
        yield "on_failure", cause, "Remove it, and have `notify` tell you of a failure."
