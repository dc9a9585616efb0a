"""A path made from a feed's or a model's text stays inside `commit.paths`.

`scope` would be too late for that: a later draft step could run the file, and it does not look at
ignored files outside those paths.
"""

import re

from gatepress.engine.run import Run
from gatepress.errors import Fault
from gatepress.kinds.base import Kind
from gatepress.kinds.options import DESTINATION
from gatepress.text import globs
from gatepress.text.wording import quoted
from gatepress.workflow.model import Step
from gatepress.workflow.shapes import fields_of


def confine(run: Run, step: Step, kind: Kind) -> None:
    allowed = run.site.draft.globs if run.site else ()
    for key, field in fields_of(type(kind)).items():
        path = getattr(kind, field.attribute)
        if (
            allowed
            and path
            and field.shape.format_name == DESTINATION
            and _is_foreign(run, step.options.get(key, ""))
            and not globs.matches(path, allowed)
        ):
            raise Fault(
                f"{key}: {quoted(path)} was made from a step's output, "
                "and is outside commit.paths.",
                "Pass the text through `slug`, or add the path to commit.paths.",
                point="verification",
                evidence={"path": path, "paths": allowed},
            )


def _is_foreign(run: Run, typed: str) -> bool:
    for step in run.workflow.draft:
        if not run.plan.kind_of(step, "draft").relays_text:
            typed = re.sub(rf"\bsteps(?:\.|\[['\"]){re.escape(step.name)}\b", "", typed)
    return bool(re.search(r"\{[{%][^}]*\b(?:steps|item|run\W+(?:posts|files))\b", typed))
