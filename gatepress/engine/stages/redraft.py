"""For `eval --redraft`: the site and the inputs of an earlier night, for today's drafters."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gatepress.engine import checkpoints, steps
from gatepress.engine.context import RunContext
from gatepress.engine.stages import commit, isolate
from gatepress.engine.transitions import Next, Transition
from gatepress.errors import Fault
from gatepress.git import earlier_site
from gatepress.kinds.base import Verdict
from gatepress.text.wording import listed
from gatepress.trace.recorder import Call
from gatepress.workflow.rendering import Nulls

if TYPE_CHECKING:
    from gatepress.engine.evaluation.nights import KeptNight


def rewind(run: RunContext) -> Transition:
    def reset(call: Call) -> Verdict:
        assert run.plan.replay
        before = earlier_site.commit_as_of(run.site.draft, run.plan.replay.base)
        isolate.reset_worktree(run, before, call)
        if remote := run.workspace.remote:
            remote.repository.pin(remote.tracking_ref, before)
        earlier_site.forget_later(run.site.draft)
        run.record_draft()
        return isolate.worktree_is_at(run, before)

    return run.builtin_step("isolate", "The site was as it is today.", reset) or Next()


def restore_inputs(run: RunContext) -> Transition:
    """They count as finished, so the draft passes them over. After a repair they must again."""
    from gatepress.engine.evaluation.nights import read_night  # Every run imports this module.

    replay = run.plan.replay
    assert replay
    night = read_night(Path(replay.folder))
    if not run.state.finished.keys() & (replay.inputs or {}).keys() and not run.state.repairs:
        paths = [path for each in (replay.inputs or {}).values() for path in each]
        work = partial(_restore_files, run, night, paths)
        if paths and (end := run.builtin_step("isolate", "The draft was empty.", work)):
            return end
    for step in run.workflow.draft:
        if step.name in (replay.inputs or ()) and step.name not in run.state.finished:
            ended = night.rounds[0].steps[step.name]
            # What cannot be made whole again stays masked: a draft that is thrown away may have it.
            outputs = ended.outputs.data | run.recorder.masker.restorable(ended.outputs)
            if isinstance(each := outputs.get("each"), list):
                outputs["each"] = [Nulls(one) if isinstance(one, dict) else one for one in each]
            message = f"It gives what it gave in run {night.folder.name}."
            verdict = Verdict(ended.result, message, {"run": night.folder.name}, outputs)
            verdict.moved = ended.moved
            result = steps.record_without_running(run, "draft", step, verdict)
            result.by, result.results = ended.by, {ended.by: [ended.result]}
            steps.finish(run, "draft", [result], checkpoints.take(run))
    return Next()


def _restore_files(run: RunContext, night: "KeptNight", paths: list[str], _: Call) -> Verdict:
    draft, masker, kept = run.site.draft, run.recorder.masker, night.rounds[0].patch
    assert kept
    patch = masker.unmask(night.content_of(kept).decode(errors="surrogateescape"))
    paths = masker.unmask(paths)
    earlier_site.apply_part(draft, patch.encode(errors="surrogateescape"), paths)
    if lacking := sorted(set(paths) - {change.path for change in draft.changes}):
        raise Fault(f"Run {night.folder.name} did not keep {listed(lacking)}.")
    return Verdict("pass", f"{listed(paths, 3)}: as the inputs of that night left it.")


def write_message(run: RunContext) -> Transition:
    """As in a real run, which an empty draft ends. A dry run would go on, and pass."""
    return commit.write_message(replace(run, plan=replace(run.plan, dry_run=False)))
