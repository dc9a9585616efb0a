"""The workflow's `probes`, which read the site back. A wrong page may begin a revert."""

from gatepress.engine import steps
from gatepress.engine.context import RunContext
from gatepress.engine.stages import deploy
from gatepress.engine.transitions import Next, Transition
from gatepress.trace import events


def run(run: RunContext) -> Transition:
    if not (end := steps.run_after_push(run, "probes")):
        return Next()
    # Until the deploy is confirmed, a wrong page may only be the old site's.
    reverts = run.workflow.on_failure == "revert" and deploy.is_confirmed(run)
    if not (reverts and end.should_revert and end.failure and (commit := run.state.landed())):
        return end
    run.recorder.emit(events.RevertBegun(commit, end.failure))
    return Next()
