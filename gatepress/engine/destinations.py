"""Where a draft step may write."""

import random
from contextlib import suppress
from itertools import takewhile
from typing import Any

from gatepress.engine.context import RunContext
from gatepress.errors import BadValue, Fault
from gatepress.kinds.base import Kind
from gatepress.kinds.options import DESTINATION
from gatepress.text import globs
from gatepress.text.wording import quoted
from gatepress.workflow import rendering
from gatepress.workflow.model import Step
from gatepress.workflow.shapes import fields_of


def confine(run: RunContext, step: Step, kind: Kind, names: dict[str, Any]) -> None:
    """A path made from a feed's or a model's text stays inside `commit.paths`.

    `scope` would be too late for that: a later draft step could run the file, and it does not look
    at ignored files outside those paths.
    """
    allowed = run.site.draft.globs if run.workspace.site else ()
    for key, field in fields_of(type(kind)).items() if allowed else ():
        path = getattr(kind, field.attribute)
        if not path or field.shape.format_name != DESTINATION or globs.matches(path, allowed):
            continue
        if not _uses_only_trusted(run, step, [key], names, _trusted_outputs(run, step)):
            raise Fault(
                f"{key}: {quoted(path)} was made from a step's output, "
                "and is outside commit.paths.",
                "Pass the text through `slug`, or add the path to commit.paths.",
                point="verification",
                evidence={"path": path, "paths": allowed},
            )


def _trusted_outputs(run: RunContext, until: Step) -> dict[str, Any]:
    """Those that earlier draft steps made of the owner's text alone."""
    trusted: dict[str, Any] = {}
    for step in takewhile(lambda each: each is not until, run.workflow.draft):
        own = list(step.with_fallbacks())
        keys = set.intersection(*({*run.plan.kind_of(s, "draft").trusted_outputs} for s in own))
        items = step.for_each if isinstance(step.for_each, list) else [None]
        if keys and all(
            _uses_only_trusted(run, s, list(s.options), run.names(s) | {"item": item}, trusted)
            for s in own
            for item in items
        ):
            trusted[step.name] = _only(run.values.outputs[step.name], keys)
    return trusted


def _only(outputs: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    each = {"each": [_only(one, keys) for one in outputs.get("each") or ()]}
    return type(outputs)({key: outputs[key] for key in keys & outputs.keys()} | each)


def _uses_only_trusted(
    run: RunContext, step: Step, keys: list[str], names: dict[str, Any], trusted: dict[str, Any]
) -> bool:
    """Whether these options come out the same with no drafted file or untrusted output."""
    bare = run.names(step) | {"steps": trusted, "run": names["run"] | {"files": [], "posts": []}}
    bare |= {"item": names.get("item")} if isinstance(step.for_each, list) else {}
    typed = {key: step.options[key] for key in keys if key in step.options}
    kind, dice = run.plan.kind_of(step, "draft"), random.getstate()
    with suppress(BadValue):
        without = rendering.values(kind, typed, bare)
        random.setstate(dice)  # For Jinja's `random` filter.
        return without == rendering.values(kind, typed, names)
    return False
