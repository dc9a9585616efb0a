"""Where a draft step may write."""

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
    """Those of the earlier draft steps that neither make up text nor were given any."""
    trusted: dict[str, Any] = {}
    for step in takewhile(lambda each: each is not until, run.workflow.draft):
        if all(
            not run.plan.kind_of(each, "draft").relays_text
            and _uses_only_trusted(run, each, list(each.options), run.names(each), trusted)
            for each in step.with_fallbacks()
        ):
            trusted[step.name] = run.values.outputs[step.name]
    return trusted


def _uses_only_trusted(
    run: RunContext, step: Step, keys: list[str], names: dict[str, Any], trusted: dict[str, Any]
) -> bool:
    """Whether these options come out the same with no `item`, drafted file or other output."""
    bare = run.names(step) | {"steps": trusted, "run": names["run"] | {"files": [], "posts": []}}
    typed = {key: step.options[key] for key in keys if key in step.options}
    kind = run.plan.kind_of(step, "draft")
    with suppress(BadValue):
        return rendering.values(kind, typed, bare) == rendering.values(kind, typed, names)
    return False
