"""For `eval --redraft`: whether a check fails on an earlier night's site whatever is drafted.

That site has today's tools, which may need today's content: a layout may link to a later page.
"""

from collections.abc import Callable

from msgspec.structs import replace

from gatepress.engine.evaluation.rounds import Round
from gatepress.engine.plan import Plan
from gatepress.trace.model import Trace


def is_the_sites_fault(check: str, plan: Plan, then: Round, start: Callable[[Plan], Trace]) -> bool:
    """With no draft alone, a check that needs one would fail. With that night's own draft alone,
    so would one that has become stricter."""
    assert plan.replay
    declared = [step.name for step in plan.workflow.checks]
    if check not in declared or not then.patch or then.results.get(check) == "fail":
        return False
    control = replace(plan.replay, inputs=None, is_control=True)

    def fails_with(patch: str, paths: list[str]) -> bool:
        """A check that stops the run before its turn is skipped the next time."""
        again = replace(plan, replay=replace(control, patch=patch, files=paths), skip=[])
        while (trace := start(again)).verification.get(check) != "fail":
            ahead = set(declared[: declared.index(check)]) - set(again.skip)
            if trace.outcome != "failed" or not trace.failure or trace.failure.step not in ahead:
                return False
            again = replace(again, skip=[*again.skip, trace.failure.step])
        return True

    return fails_with("", []) and fails_with(then.patch.path_or_url, then.files)
