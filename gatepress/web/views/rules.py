"""Rules and lessons, as the pages tell them."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import cached_property

from msgspec.structs import replace

from gatepress import clock
from gatepress.errors import BadValue
from gatepress.history.lessons import is_for_the_prompt
from gatepress.memory import retrieval
from gatepress.memory.rules import Memory, Rule, end_of
from gatepress.process.stop import Stop
from gatepress.text.schedules import zone_named
from gatepress.trace.model import Lesson
from gatepress.workflow import model


def rule_of(lesson: Lesson, memory: Memory) -> Rule | None:
    """The one that was made of it, or was there already in its words."""
    for rule in (*memory.rules, *memory.expired):
        if rule.lesson == lesson.id or (rule.text, rule.workflow) == (
            lesson.rule,
            lesson.workflow_key,
        ):
            return rule
    return None


class RulesView:
    """With a `key`, of that workflow's rules. `caveat` is what a change here does not reach."""

    def __init__(
        self,
        memory: Memory,
        workflows: Mapping[str, model.Workflow],
        key: str | None,
        caveat: str | None,
    ) -> None:
        self.memory, self.workflows, self.key, self.caveat = memory, workflows, key, caveat
        self.in_force = [each for each in memory.rules if each.applies_to(key)]
        self.expired = [each for each in memory.expired if each.applies_to(key)]
        self.overridden = [each for each in memory.rules if key and key.lower() in each.not_for]

    def rule_of(self, lesson: Lesson) -> Rule | None:
        return rule_of(lesson, self.memory)

    def helps_a_drafter(self, lesson: Lesson) -> bool:
        return is_for_the_prompt(lesson)

    def has_expired(self, rule: Rule) -> bool:
        return rule in self.memory.expired

    def is_for_nobody(self, rule: Rule) -> bool:
        known = {key.lower() for key in self.workflows}
        return bool(known and rule.workflow and rule.workflow.lower() not in known)

    @cached_property
    def left_out(self) -> dict[str, list[str]]:
        """By rule, the workflows whose next run would not load it."""
        found: dict[str, list[str]] = {}
        for key, rules in self._passed_over.items():
            for rule in rules if key not in self.crowded else ():
                found.setdefault(rule.id, []).append(key)
        return found

    @cached_property
    def crowded(self) -> list[str]:
        """Those in which a search by meaning chooses. No page waits for its model."""
        settings = {
            key: self.workflows[key].memory for key, some in self._passed_over.items() if some
        }
        return [key for key, each in settings.items() if each and each.search != "keywords"]

    @cached_property
    def _passed_over(self) -> dict[str, list[Rule]]:
        found, rules = {}, self.memory.rules
        for key, workflow in self.workflows.items():
            if rules and self.key in (None, key):
                setting = replace(workflow.memory or model.Memory(), search="keywords")
                context = retrieval.retrieve(
                    rules, replace(workflow, memory=setting), key, self.memory.project, Stop()
                )
                loaded = {each.id for each in context.rules}
                found[key] = [e for e in rules if e.applies_to(key) and e.id not in loaded]
        return found

    def expiry(self, rule: Rule) -> str:
        """Empty if it has none that can be read."""
        if not (end := self._end(rule)):
            return ""
        if self.has_expired(rule):
            return f"Expired {end:%a %d %b %Y, %H:%M %Z}"
        if end.time() == time():
            return f"Its last day is {end - timedelta(days=1):%a %d %b %Y}"
        return f"Expires {end:%a %d %b %Y, %H:%M %Z}"

    def fields(self, rule: Rule) -> dict[str, str]:
        """As a browser sends the rule's form back if nothing is changed."""
        end = self._end(rule)
        return {
            "text": lines_of(rule.text),
            "category": rule.category,
            "forbid": lines_of("\n".join(rule.forbid)),
            "workflow": rule.workflow or "",
            "expires": (end - timedelta(microseconds=1)).date().isoformat() if end else "",
        }

    def _end(self, rule: Rule) -> datetime | None:
        with suppress(BadValue, OverflowError, ValueError):
            if rule.expires:
                return end_of(rule.expires, _machine_zone()).astimezone(self._zone(rule))
        return None

    def _zone(self, rule: Rule) -> tzinfo:
        """The one in which a day that is typed for it is read."""
        zones = {e.timezone for key, e in self.workflows.items() if key == (rule.workflow or key)}
        return zone_named(zones.pop()) if len(zones) == 1 else _machine_zone()


def _machine_zone() -> tzinfo:
    """A run reads in it an expiry that was written by hand, with no offset."""
    return clock.now().astimezone().tzinfo or UTC


def lines_of(text: str) -> str:
    """A browser sends each line break as CR LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
