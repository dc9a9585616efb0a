"""The workflow's `announce` steps. They tell of what was seen live, and never fail the run."""

from msgspec.structs import replace

from gatepress.engine import announcements, steps
from gatepress.engine.context import RunContext
from gatepress.engine.transitions import Next
from gatepress.git.changes import was_taken_back
from gatepress.kinds.base import Verdict
from gatepress.text.wording import listed
from gatepress.trace import events
from gatepress.workflow.model import timeout_of

_SECOND_LOOK = 60.0


def run(run: RunContext) -> Next:
    reason = None if run.plan.dry_run else _why_not(run)
    doubt = None if run.plan.dry_run or reason else _look_again(run)
    for step in (replace(each, optional=True) for each in run.workflow.announce):
        if (done := run.state.finished.get(step.name)) and done.result == "pass":
            continue
        if run.plan.dry_run or reason or doubt:
            why = reason or doubt or "Dry run: nothing is announced."
            verdict = Verdict("warn" if doubt else "skipped", why)
            result = steps.record_without_running(run, "announce", step, verdict)
        else:
            [result] = steps.run_group(run, "announce", [step])
        tried = run.state.header.announcements("done", "failed", "unknown", "rejected")
        if result.verdict.result == "warn" and run.recorder.masker.text(step.name) not in tried:
            announcements.mark_unsent(run, step)
        steps.finish(run, "announce", [result])
    if reason:
        run.last_call.decide("Announce nothing", reason)
        for effect_id, effect in run.state.effects_of("announce", "failed"):
            run.recorder.emit(events.EffectChanged(effect_id, replace(effect, status="rejected")))
    return Next()


def _look_again(run: RunContext) -> str | None:
    """What an earlier process saw is old news. This is no gate, and leaves the outcome alone."""
    for step in run.workflow.probes:
        seen = run.state.finished.get(step.name)
        if seen and seen.result == "pass" and seen.seq < run.state.resumed_at:
            timeout = min(timeout_of(step, "probes"), _SECOND_LOOK)
            again = replace(step, name=f"{step.name} again", optional=False, timeout=timeout)
            [result] = steps.run_group(run, "probes", [again])
            if result.verdict.result != "pass":
                return f"The post is not seen live now: {result.verdict.message}"
    return None


def _why_not(run: RunContext) -> str | None:
    results = {step.name: run.values.outputs[step.name]["result"] for step in run.workflow.probes}
    if doubts := [name for name, result in results.items() if result not in ("pass", "skipped")]:
        return f"The post was not seen live: {listed(doubts)} did not pass."
    if "pass" not in results.values():
        return "The post was not seen live: no probe ran."
    own, commit, tip = run.remote.repository, str(run.site.commit), run.workspace.tip
    if own.contains(tip, commit) and was_taken_back(own.git, run.site.draft.changes, commit, tip):
        return f"{commit[:7]} has been taken back since."
    return None
