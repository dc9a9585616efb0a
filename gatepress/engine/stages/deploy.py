"""The workflow's `deploy` gates, which wait for this commit's deploy."""

from gatepress.engine import steps
from gatepress.engine.context import RunContext
from gatepress.engine.transitions import Next, Transition


def run(run: RunContext) -> Transition:
    return steps.run_after_push(run, "deploy") or Next()


def is_confirmed(run: RunContext) -> bool:
    return all(run.values.outputs[step.name]["result"] == "pass" for step in run.workflow.deploy)
