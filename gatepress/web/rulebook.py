"""The project's rules and lessons, as the pages and the API both reach them."""

import threading
from typing import Any

from gatepress import clock
from gatepress.errors import NotFound, UsageError
from gatepress.memory.rules import Memory, Rule
from gatepress.service import rules
from gatepress.service.queries import Queries
from gatepress.text.wording import listed, quoted
from gatepress.trace import backend
from gatepress.web.views.rules import last_moment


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
        """As a run of that workflow would now. A rule of another's ends in that one's zone."""
        workflows, now = self._queries.workflows, clock.now()
        memory = Memory(self._queries.project, now.astimezone(rules.zone_of(workflows, key)))
        ends = [(r, last_moment(r, workflows, key)) for r in (*memory.rules, *memory.expired)]
        memory.rules = [rule for rule, end in ends if not end or end > now]
        memory.expired = [rule for rule, end in ends if end and end <= now]
        return memory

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
    found = [each for each in (*memory.rules, *memory.expired) if each.id == rule_id]
    if len(found) > 1:
        names = listed([each.file for each in found])
        raise UsageError(f"These files have the same id: {names}.", "Rename one of them.")
    if found:
        return found[0]
    for file in memory.damage:
        if file.file.rpartition(".")[0] == f"memory/{rule_id}":
            return memory.find(rule_id)  # It says why the file cannot be read.
    raise NotFound(f"There is no rule {quoted(rule_id)}.", "Someone may have removed it.")
