"""Makes a rule of a wish: once, and in place of those that it contradicts."""

import re
from datetime import datetime, time, timedelta

from msgspec import Struct

from gatepress.memory.extraction import Wish
from gatepress.memory.messages import comparable
from gatepress.memory.rules import Memory, Rule
from gatepress.text.wording import listed, quoted


class Learnt(Struct):
    """If it is not new, `rule` is the one that was repeated."""

    rule: Rule
    is_new: bool
    replaced: list[Rule] = []

    @property
    def in_words(self) -> str:
        rule = self.rule
        if not self.is_new:
            return f"Already a rule: {quoted(rule.text)} ({rule.id})."
        parts = [f"New {rule.category}: {quoted(rule.text)} ({rule.id})."]
        parts += [f"It replaces {quoted(each.text)} ({each.id})." for each in self.replaced]
        if rule.forbid:
            parts.append(f"A draft that adds {listed(list(map(quoted, rule.forbid)), 20)} fails.")
        return " ".join(parts + [f"It expires at {rule.expires}."] * bool(rule.expires))


def learn(memory: Memory, wish: Wish, key: str, now: datetime, *, is_alone: bool) -> Learnt:
    """The rule is this workflow's. Unless that `is_alone` in its file, others keep a shared one."""
    own = [each for each in memory.rules if each.applies_to(key)]
    same = [each for each in own if _letters(each.text) == _letters(wish.text)]
    replaced = [] if same else [each for each in own if each.id in wish.replaces]
    same += [each for each in own if each.id in wish.repeats and not replaced]
    expires = None
    if wish.until:
        expires = datetime.combine(wish.until + timedelta(days=1), time(), now.tzinfo).isoformat()
    for rule in same:
        forbids_as_much = {*map(comparable, wish.forbid)} <= {*map(comparable, rule.forbid)}
        if forbids_as_much and rule.expires in (None, expires):
            return Learnt(rule, is_new=False)
    # One that lasts only a while, or is for one workflow of several, must not end another.
    ended = [r for r in replaced if (r.workflow or is_alone) and (r.expires or not expires)]
    overrides = [r.id for r in replaced if r not in ended] + [i for r in ended for i in r.overrides]
    rule = Rule("", wish.text, wish.category, key, wish.forbid, source=wish.source)
    rule.expires, rule.overrides = expires, overrides
    rule = memory.add(rule)
    for each in ended:
        memory.change(each, None, {"expires": now.isoformat(timespec="seconds")})
    return Learnt(rule, True, replaced)


def _letters(text: str) -> list[str]:
    return re.findall(r"\w+", comparable(text))
