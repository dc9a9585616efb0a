"""What changed in the workflow and the prompts since the run before."""

import difflib
from pathlib import Path
from typing import Any

import yaml

from gatepress.trace import journal, messages
from gatepress.trace.model import Trace
from gatepress.web.views.attachments import excerpt
from gatepress.web.views.draft import diff_lines

_MAX_COMPARED = 100_000


def changes(
    before: tuple[Path, Trace], after: tuple[Path, Trace]
) -> dict[str, list[tuple[str, str]]]:
    """A prompt that only one of the runs came as far as is not compared."""
    old, new = _texts(*before), _texts(*after)
    found = {}
    for name in (name for name in new if name in old):
        was, now = (each[name][:_MAX_COMPARED].splitlines() for each in (old, new))
        lines = difflib.unified_diff(was, now, lineterm="", n=2)
        found[name] = diff_lines(list(lines)[2:])
    return found


def _texts(folder: Path, trace: Trace) -> dict[str, str]:
    texts = {}
    if start := journal.first_event(folder):
        plan = start.plan.data
        definition = _set_keys({**plan.get("workflow", {}), "vars": plan.get("variables")})
        texts["The workflow"] = yaml.safe_dump(
            definition, sort_keys=False, allow_unicode=True, width=200
        )
    for artifact in trace.artifacts:
        if artifact.path_or_url.endswith("-prompt.txt") and (
            found := excerpt(folder, artifact.path_or_url, _MAX_COMPARED)
        ):
            texts.setdefault(f"The prompt of {artifact.created_by}", found.text)
    drafting = {each.call_id for each in trace.steps if each.phase == "draft" and each.attempt == 1}
    asked: dict[str, list[str]] = {}
    for message in messages.read(folder):
        if message.call_id in drafting and message.role != "assistant" and not message.from_run:
            asked.setdefault(f"The prompt of {message.step}", []).append(message.content)
    return texts | {name: "\n".join(parts) for name, parts in asked.items()}


def _set_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _set_keys(each) for key, each in value.items() if each not in (None, [], {})}
    return [_set_keys(each) for each in value] if isinstance(value, list) else value
