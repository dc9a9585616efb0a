"""From a finished draft to a commit on the remote: check, commit, review, push, and again."""

from functools import partial

from msgspec.structs import replace

from gatepress.engine import (
    committing,
    drafting,
    endings,
    foresight,
    isolation,
    proposing,
    pushing,
    repairing,
    reviewing,
)
from gatepress.engine.isolation import Ground
from gatepress.engine.run import Run
from gatepress.kinds.base import Verdict
from gatepress.trace import events
from gatepress.trace.model import Failure
from gatepress.trace.recorder import Call
from gatepress.workflow.model import Commit


def publish(run: Run, ground: Ground, policy: Commit) -> None:
    races: list[Failure] = []
    while True:
        assert run.site
        if run.site.draft.base != ground.tip:
            _move_draft(run, ground)
        if not reviewing.restore_reviewed(run, ground):
            repairing.until_passed(run, partial(committing.check_and_commit, run, run.site, policy))
        if run.plan.dry_run:
            return
        foresight.refuse_hopeless(run)
        reviewing.await_approval(run, run.site)
        work = proposing.push_branch if run.plan.proposes else None
        verdict, moved = pushing.push(run, ground, run.site, work)
        if verdict.end_run:
            raise endings.slot_taken(verdict.message)
        if not verdict.stops:
            break
        if not moved or len(races) == pushing.MOST_MOVES:
            raise endings.failed(run.recorder.head, "push", "push", verdict)
        races.append(endings.classify(run.recorder.head, "push", "push", verdict))
    for race in races:
        run.recorder.emit(events.Recovered(replace(race, recoverability="retried_and_succeeded")))


def _move_draft(run: Run, ground: Ground) -> None:
    reached = run.progress.checkpoint
    assert reached

    def move(call: Call) -> Verdict:
        call.decide(f"Apply the draft to {ground.tip[:7]}, and check again", "The branch moved.")
        site = isolation.reset_site(run, ground, ground.tip, call)
        if reached.commit:
            site.draft.transplant(reached.commit, str(ground.remote))
        run.set_scope(commit=None)
        return isolation.isolated(ground, ground.tip)

    run.perform("isolate", f"The draft stood on {reached.base[:7]}.", move)
    drafting.finish_draft(run)
    drafting.set_up(run)
