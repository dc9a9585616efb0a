"""A workflow's checklist, as a skill file that an agent can load."""

import re

from gatepress.history import lessons
from gatepress.memory.retrieval import why_always
from gatepress.memory.rules import Rule
from gatepress.text.front_matter_edits import yaml_value
from gatepress.text.wording import counted, listed, rule_in_words, sentence, shortened
from gatepress.trace.model import Attempt, Trace
from gatepress.workflow.model import Workflow

MARK = "<!-- Written by `gatepress lessons --export`, which replaces it. -->"
_HEADINGS = {
    "setup": "Set up",
    "draft": "Draft, in an isolated copy of the remote branch",
    "checks": "Check, before any commit",
    "commit": "Commit",
    "push": "Push once",
    "deploy": "Wait for this commit's deploy",
    "probes": "Read the page back",
    "announce": "Announce what was seen live, once",
}


def checklist(
    model: Trace, traces: list[Trace], workflow: Workflow | None, rules: list[Rule]
) -> str:
    """`model` is the successful run whose steps are told."""
    key, streak = model.workflow_key, lessons.clean_streak(traces)
    name = re.sub("[^a-z0-9]+", "-", key.lower()).strip("-") or "workflow"
    steadiness = (
        "" if len(streak) >= lessons.STEADY_AFTER else ", which is too few to call it steady"
    )
    lines = [
        "---",
        f"name: {name}",
        f"description: {yaml_value(shortened(model.intent.goal, 1000))}",
        "---",
        MARK,
        "",
        f"# {shortened(model.title)}",
        "",
        f"`gatepress run {key}` does all of this. Its last {counted(len(streak), 'run')} "
        f"succeeded with no stumble{steadiness}. The steps are those of run {model.run_id}.",
    ]
    for phase, heading in _HEADINGS.items():
        done = {
            each.name: each
            for each in model.steps
            if each.phase == phase and each.result in ("pass", "warn")
        }
        if done:
            lines += ["", f"## {heading}", "", *map(_item, done.values())]
        if done and phase == "commit" and workflow and workflow.commit:
            lines.append(f"- [ ] Nothing is changed outside {listed(workflow.commit.paths, 50)}.")
    loaded = {rule.id for rule in model.rules}
    if own := [
        rule for rule in rules if rule.applies_to(key) and (rule.id in loaded or why_always(rule))
    ]:
        lines += [
            "",
            "## Rules",
            "",
            *(f"- {rule_in_words(rule.text, rule.forbid)}" for rule in own),
        ]
    if pitfalls := [each for each in lessons.among(traces, workflow) if each.kind != "steady"]:
        lines += ["", "## What has gone wrong before", "", *(f"- {each.text}" for each in pitfalls)]
    return "\n".join([*lines, ""])


def _item(attempt: Attempt) -> str:
    command = attempt.evidence.get("command") if attempt.uses == "command" else None
    if command:
        ticks = "`" * (max(map(len, re.findall("`+", str(command))), default=0) + 1)
        what = f"run {ticks} {' '.join(str(command).split())} {ticks}, and see it exit 0."
    else:
        what = f"as in: {shortened(attempt.state_change.after, 300)}"
    return f"- [ ] {attempt.name}: {what}" + (
        f" {sentence(shortened(attempt.reason))}" if attempt.reason else ""
    )
