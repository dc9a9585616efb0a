"""The workflow's `setup` steps. What they leave is never committed."""

from gatepress.engine import steps
from gatepress.engine.context import RunContext
from gatepress.engine.transitions import Next, Transition
from gatepress.text.wording import listed


def run(run: RunContext) -> Transition:
    if end := steps.run_phase(run, "setup"):
        return end
    if not run.plan.repo:
        return Next()
    run.site.draft.worktree.keep_config()
    if not run.site.has_setup:
        return Next()
    run.site.draft.record_ignored()
    if left := run.site.draft.record_leftovers():
        run.last_call.read("left by setup", left[:100])
        run.last_call.decide(f"Left out of the commit: {listed(left)}", "Setup left it.")
    return Next()
