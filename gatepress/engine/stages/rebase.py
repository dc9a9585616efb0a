"""Applies the draft to a branch that has moved. Setup and the checks then run again."""

from gatepress.engine import checkpoints
from gatepress.engine.context import RunContext
from gatepress.engine.stages import isolate
from gatepress.engine.transitions import Back, Transition
from gatepress.kinds.base import Verdict
from gatepress.trace.recorder import Call


def run(run: RunContext) -> Transition:
    checkpoint, tip = run.state.checkpoint, run.workspace.tip
    assert checkpoint

    def move(call: Call) -> Verdict:
        call.decide(f"Apply the draft to {tip[:7]}, and check again", "The branch moved.")
        site = isolate.reset_worktree(run, tip, call)
        if checkpoint.commit:
            site.draft.cherry_pick(checkpoint.commit, str(run.remote))
        run.set_scope(commit=None)
        return isolate.worktree_is_at(run, tip)

    if end := run.builtin_step("isolate", f"The draft stood on {checkpoint.base[:7]}.", move):
        return end
    checkpoints.finish_draft(run)
    return Back()
