"""For `calendar --check`: makes the site as the slots before a coming one will leave it."""

import time

from msgspec.structs import replace

from gatepress.engine.attempts import RetryLoop
from gatepress.engine.context import RunContext
from gatepress.engine.stages import isolate
from gatepress.engine.transitions import Next, Transition
from gatepress.kinds.base import Verdict
from gatepress.text import builders
from gatepress.text.wording import counted
from gatepress.trace.recorder import Call
from gatepress.workflow.model import timeout_of


def run(run: RunContext) -> Transition:
    nights = run.plan.nights_before or []
    for night in nights:
        then = replace(run, plan=replace(run.plan, time=night.time, pick=night.drafts))
        for step in run.plan.steps_that("pickable"):
            named = replace(step, name=f"{step.name} on {night.time[:10]}")
            deadline = time.monotonic() + timeout_of(step, "draft")
            RetryLoop(then, named, "draft", None, deadline, True, True).verdict()

    def make_base(call: Call) -> Verdict:
        draft = run.site.draft
        builders.build_future(run.root, draft.worktree.git.check("ls-files", "-z").fields)
        draft.capture()
        base = draft.as_commit("The nights before") if draft.changes else draft.base
        isolate.reset_worktree(run, base, call)
        run.record_draft()
        message = f"The site is as {counted(len(nights), 'slot')} before this one will leave it."
        return Verdict("pass", message, {"base": base})

    return run.builtin_step("isolate", "The site was as it is today.", make_base) or Next()
