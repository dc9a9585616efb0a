"""For `eval`: a kept draft stands in for drafting.

The site's tools and checks are today's, and its content is as it was on that night.
"""

from pathlib import Path

from gatepress.engine import steps
from gatepress.engine.context import RunContext
from gatepress.engine.stages import isolate, redraft
from gatepress.engine.transitions import Next, Transition
from gatepress.kinds.base import Verdict
from gatepress.text.wording import counted
from gatepress.trace import store
from gatepress.trace.recorder import Call


def rewind(run: RunContext) -> Transition:
    if run.plan.replay and run.plan.replay.is_control:
        return redraft.rewind(run)

    def reset(call: Call) -> Verdict:
        assert run.plan.replay
        before = run.site.draft.commit_with_old_paths(run.plan.replay.files, run.plan.replay.base)
        isolate.reset_worktree(run, before, call)
        return isolate.worktree_is_at(run, before)

    before = "The site had the draft's files as they are today."
    return run.builtin_step("isolate", before, reset) or Next()


def apply_draft(run: RunContext) -> Transition:
    replay, masker = run.plan.replay, run.recorder.masker
    assert replay
    earlier = store.load_state(folder := Path(replay.folder))
    run.site.moved |= set(masker.unmask(earlier.moved))
    steps.restore_outputs(
        run, [each for each in earlier.finished.values() if each.phase == "draft"]
    )
    if not replay.patch:
        return Next()

    def apply(_: Call) -> Verdict:
        masked = (folder / replay.patch).read_bytes().decode(errors="surrogateescape")
        run.site.draft.apply_patch(masker.unmask(masked).encode(errors="surrogateescape"))
        run.record_draft()
        message = f"Applied the draft of run {folder.name}: {counted(len(replay.files), 'file')}."
        return Verdict("pass", message, {"run": folder.name, "patch": replay.patch})

    return run.builtin_step("draft", "The draft was not applied.", apply, name="replay") or Next()
