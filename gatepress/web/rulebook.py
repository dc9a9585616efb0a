"""The project's rules and lessons, as the pages and the API both reach them."""

import os
import threading
from typing import Any

from gatepress.errors import NotFound
from gatepress.memory.rules import Memory, Rule
from gatepress.service import rules
from gatepress.service.queries import Queries
from gatepress.text.wording import quoted
from gatepress.trace import backend


class Rulebook:
    """An id is never a prefix here, or a request that is sent twice could meet another rule."""

    def __init__(self, queries: Queries) -> None:
        self._queries = queries
        # Two requests must not both find that a rule is still as they read it.
        self._changing = threading.Lock()

    @property
    def caveat(self) -> str | None:
        if not backend.current.is_shared:
            return None
        return (
            "In a cluster, each machine has its own memory/, and this is only this server's. "
            "A worker on another machine keeps to its own rules until you deploy the folder there."
        )

    def read(self, key: str | None = None) -> Memory:
        return rules.read(self._queries.file, key, self._queries.workflows)

    def add(self, rule: Rule) -> Rule:
        with self._changing:
            return rules.add(self._queries.file, self.read(), rule)

    def promote(self, lesson_id: str, key: str | None, text: str | None, **given: Any) -> Rule:
        """`key` only saves reading other workflows' runs."""
        lesson = next((each for each in self._queries.lessons(key) if each.id == lesson_id), None)
        if not lesson:
            raise NotFound(f"The latest runs confirm no lesson {quoted(lesson_id)}.")
        text = None if text == lesson.rule else text
        with self._changing:
            return rules.promote(self._queries.file, self.read(), lesson, text, **given)

    def edit(self, rule_id: str, **given: Any) -> Rule:
        with self._changing:
            find(memory := self.read(), rule_id)
            return rules.edit(self._queries.file, memory, rule_id, **given)

    def remove(self, rule_id: str, version: str | None) -> str:
        with self._changing:
            find(memory := self.read(), rule_id)
            return rules.remove(memory, rule_id, version)


def find(memory: Memory, rule_id: str) -> Rule:
    files = [each.file for each in (*memory.rules, *memory.expired)]
    files += [each.file for each in memory.damage]
    if f"memory/{rule_id}" not in (os.path.splitext(each)[0] for each in files):
        raise NotFound(f"There is no rule {quoted(rule_id)}.", "Someone may have removed it.")
    return memory.find(rule_id)
