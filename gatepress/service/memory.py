"""Making and finding rules. Only a person makes one."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gatepress.errors import Fault, NotFound, UsageError, suggest
from gatepress.kinds.options import web_address
from gatepress.memory import retrieval
from gatepress.memory.rules import Memory, Rule
from gatepress.process.stop import Stop
from gatepress.service.queries import workflows_if_readable
from gatepress.text.wording import shortened
from gatepress.trace.model import Category, Lesson
from gatepress.workflow import model


def add(file: Path, memory: Memory, rule: Rule) -> Rule:
    workflows = workflows_if_readable(file)
    if workflows is None and not file.exists():
        remedy = "Rules are kept beside it: name it with --file."
        raise UsageError(f"The workflow file {file} does not exist.", remedy)
    if (key := rule.workflow) is not None and workflows and key not in workflows:
        raise NotFound(f'{file} has no workflow "{key}".', suggest(key, workflows))
    return memory.add(rule)


def find_lesson(name: str, known: list[Lesson]) -> Lesson:
    """By a prefix of its id, or of the hash that ends it."""
    found = [
        each
        for each in known
        if name and (each.id.startswith(name) or each.id.rpartition("-")[2].startswith(name))
    ]
    if len(found) != 1:
        cause = f'"{name}" fits several lessons.' if found else f'There is no lesson "{name}".'
        raise NotFound(cause, suggest(name, [each.id for each in found or known]))
    return found[0]


def rule_from(
    lesson: Lesson, memory: Memory, text: str | None, category: Category | None, forbid: list[str]
) -> Rule:
    if rule := next((each for each in memory.rules if each.lesson == lesson.id), None):
        if text or category or forbid:
            remedy = f"Edit {rule.file}, or remove it first."
            raise UsageError(f"{lesson.id} is already the rule {rule.id}.", remedy)
        return rule
    usual: Category = "prohibition" if lesson.kind in ("failure", "repair") else "context"
    text, key = text or lesson.rule, lesson.workflow_key
    return Rule("", text, category or usual, key, forbid, lesson.runs, lesson.id)


def search(
    file: Path, memory: Memory, query: str, key: str | None, stop: Stop, **given: Any
) -> list[retrieval.Hit]:
    """As the workflow would, but for the keys of its `memory` that are `given`."""
    workflows = workflows_if_readable(file) or {}
    own = [each.memory for name, each in workflows.items() if key in (None, name) and each.memory]
    setting = own[0] if own and given["search"] in (None, own[0].search) else model.Memory()
    setting = replace(setting, **{k: value for k, value in given.items() if value is not None})
    rules = [each for each in memory.rules if each.applies_to(key)]
    query = shortened(query, 5000).encode(errors="replace").decode()
    try:
        web_address(setting.base_url)
        return retrieval.best(
            retrieval.ranked(query, rules, setting, memory.project, stop), setting
        )
    except Fault as fault:
        raise UsageError(fault.message, fault.remedy) from None
