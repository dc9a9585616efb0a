"""For `eval --redraft`: which draft steps run again, and which give what they gave that night."""

import re

import msgspec
from msgspec import Struct

from gatepress.engine.context import Environment
from gatepress.engine.evaluation.nights import KeptNight
from gatepress.engine.plan import Plan
from gatepress.errors import Fault
from gatepress.kinds.options import PROJECT_FILE
from gatepress.text.front_matter import POST_SUFFIXES
from gatepress.workflow.model import Step
from gatepress.workflow.shapes import fields_of

# A step's evidence lists no more of the files that it changed.
_MOST_LISTED = 100
_PAGES = (*POST_SUFFIXES, ".html", ".adoc", ".org")


class Roles(Struct):
    """Today's draft steps. Those in `kept` stand as they ended that night, with these files.

    The `drafters` are what is tested. Those `afresh` are inputs too, but have to run, and the
    `live` ones among them may see the world of today.
    """

    kept: dict[str, list[str]] = {}
    afresh: list[str] = []
    live: list[str] = []
    drafters: list[str] = []

    @property
    def inputs(self) -> list[str]:
        return [*self.kept, *self.afresh]


def roles_in(night: KeptNight, plan: Plan) -> Roles:
    """Raises a Fault if the night cannot be had again."""
    roles, then = Roles(), night.rounds[0]
    if not (then.steps and then.base):
        raise Fault(f"It ended before it drafted: {night.trace.summary}")
    first = _first_drafter(night, plan)
    for index, step in enumerate(plan.workflow.draft):
        source = plan.kind_of(step, "draft").gathers
        if source not in ("site", "web", "news") and index >= first:
            roles.drafters.append(step.name)
            continue
        ended = then.steps.get(step.name)
        if ended and (ended.result in ("fail", "inconclusive") or ended.ends_run):
            raise Fault(f"It ended at {step.name}, which gathers its input: {night.trace.summary}")
        paths = None if _builds_on(step, roles) else _own_files(night, plan, step)
        if paths is not None:
            roles.kept[step.name] = paths
            continue
        if source == "news" or (source == "site" and night.start.plan.data.get("pick")):
            raise Fault(f"What {step.name} would have given that night is not known.")
        roles.afresh.append(step.name)
        roles.live += [step.name] * (source != "site")
    return roles


def _first_drafter(night: KeptNight, plan: Plan) -> int:
    """A command or a plug-in may gather or draft. From the first that drafts, all run again."""
    then, steps = night.rounds[0], plan.workflow.draft
    others = [
        (at, each) for at, each in enumerate(steps) if not plan.kind_of(each, "draft").gathers
    ]
    for at, step in others:
        fields = fields_of(plan.kind_of(step, "draft"))
        renders = any(fields[key].shape.format_name == PROJECT_FILE for key in step.options)
        asked = any(each.call_id in then.spent for each in then.attempts_of(step.name))
        wrote = any(path.lower().endswith(_PAGES) for path in _changed(night, step.name))
        if renders or asked or wrote:
            return at
    # One that gathers has something to give, and is not the last to have worked on the draft.
    gave = {name for name, ended in then.steps.items() if ended.outputs.data}
    worked = [at for at, step in others if _changed(night, step.name) or step.name == then.ended_by]
    last = (worked or [at for at, _ in others] or [len(steps)])[-1]
    return min([last, *(at for at, step in others if step.name not in gave)])


def _is_as_it_was(night: KeptNight, plan: Plan, step: Step) -> bool:
    """What a feed or a page gave stands also if the step's options have changed since."""
    is_of_world = plan.kind_of(step, "draft").gathers in ("web", "news")
    keys = ("name", "uses", *["for_each", "options"] * (not is_of_world))
    today = Environment(plan.secret_names).masker().data(msgspec.to_builtins(step))
    return any(
        all(each.get(key) == today[key] for key in keys)
        and (each.get("for_each") is None) == (step.for_each is None)
        for each in night.start.plan.data["workflow"].get("draft", ())
    )


def _builds_on(step: Step, roles: Roles) -> bool:
    """Whether it asks for what a drafter gives, which will not be what it gave that night."""
    anew = [*roles.drafters, *roles.live]
    uses = [rf"steps\W+{re.escape(name)}(?![\w-])" for name in anew]
    uses += [r"run\W+(?:files|posts)\b"] * bool(roles.drafters)
    return any(re.search(each, str(step)) for each in uses)


def _changed(night: KeptNight, step: str) -> list[str]:
    then = night.rounds[0]
    names = {step, then.steps[step].by} if step in then.steps else {step}
    attempts = (each for name in names for each in then.attempts_of(name))
    return sorted({path for each in attempts for path in each.evidence.get("changed", ())})


def _own_files(night: KeptNight, plan: Plan, step: Step) -> list[str] | None:
    """Those that it changed, as the night's patch has them. None if its work was not kept."""
    then, kind = night.rounds[0], plan.kind_of(step, "draft")
    ended, paths = then.steps.get(step.name), _changed(night, step.name)
    if not (ended and _is_as_it_was(night, plan, step)):
        return None
    is_plain = (ended.result, ended.by, step.for_each) == ("pass", step.name, None)
    if kind.gathers and is_plain and kind.gives.keys() - ended.outputs.data.keys():
        return None  # An earlier version gave less than today's prompt may ask for.
    # A command that gave nothing has worked elsewhere, such as in a folder that git ignores.
    if not (kind.gathers or paths or ended.outputs.data or ended.result != "pass"):
        return None
    others = {path for name in then.steps if name != step.name for path in _changed(night, name)}
    if paths and (not then.patch or len(paths) >= _MOST_LISTED or others.intersection(paths)):
        return None
    if paths and then.patch:
        night.content_of(then.patch)
    return paths
