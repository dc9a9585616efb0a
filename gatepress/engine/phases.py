"""The order of a run's phases. Each looks at the run's progress, so it can be entered again."""

from gatepress.engine import (
    drafting,
    endings,
    foresight,
    handing_over,
    isolation,
    learning,
    proposing,
    publishing,
    pushing,
    repairing,
    replaying,
    reporting,
    reverting,
    settling,
    steps,
)
from gatepress.engine.isolation import Ground
from gatepress.engine.plan import Foregone
from gatepress.engine.run import Run
from gatepress.kinds.base import Verdict
from gatepress.kinds.registry import Phase
from gatepress.trace import events
from gatepress.trace.recent import BEHIND
from gatepress.trace.recorder import Call
from gatepress.workflow import rendering
from gatepress.workflow.model import Repo


def conduct(run: Run) -> endings.Ending:
    if run.plan.foregone:
        return _foregone(run, run.plan.foregone)
    handing_over.note_worker(run)
    if not (run.progress.unsettled or run.progress.may_be_proposed):
        _heed_veto(run)
    _prepare(run)
    repo, policy, progress = run.plan.repo, run.workflow.commit, run.progress
    ground = _isolate(run, repo) if repo else None
    steps.replay(run)
    if ground and run.plan.replay:
        return replaying.judge(run, ground, run.plan.replay)
    if not progress.sent:
        learning.load_rules(run)
        drafting.set_up(run)
        drafting.draft(run)
        if ground and policy:
            publishing.publish(run, ground, policy)
        else:
            repairing.until_passed(run, lambda: steps.run_phase(run, "checks"))
    if ground and progress.sent and not progress.pushes("done"):
        proposing.follow(run, ground)
    if not progress.reverting:
        if ground and progress.sent:
            _confirm(run, ground)
        _observe_or_condemn(run)
    if ground and progress.reverting:
        return reverting.revert(run, ground, progress.reverting)
    return endings.completed(run.recorder.trace(), run.workflow)


def _foregone(run: Run, foregone: Foregone) -> endings.Ending:
    call = run.begin_call("schedule", "isolate", "schedule", "The slot had not been looked at.")
    _note_set_aside(run, call)
    for run_id in foregone.behind:
        call.read(BEHIND, run_id)
    if foregone.facts:
        call.read("missed slots", foregone.facts)
    ending = endings.foregone(run.recorder.head, foregone)
    call.finish("fail" if ending.failure else "skipped", foregone.reason, foregone.facts)
    return ending


def _note_set_aside(run: Run, call: Call) -> None:
    for reason in run.set_aside:
        call.decide("Set an earlier run aside", reason)


def _heed_veto(run: Run, ground: Ground | None = None) -> None:
    veto = run.veto
    if not veto or (run.progress.sent and not veto.even_after_push):
        return
    run.vetoed = True
    if ground and ground.remote:
        # Its process is gone, and the remote does not have it.
        settling.close_unknown_pushes(run, ground.remote, "failed")
        if veto.on_purpose and run.progress.may_be_proposed:
            proposing.withdraw(run, ground.remote)
    else:
        isolation.end_orphans(run)
    raise endings.vetoed(run.recorder.head, run.last_step, veto)


def _prepare(run: Run) -> None:
    with run.failing_as("isolate"):
        if not run.veto:
            reporting.report_start(run)
            reporting.check_means(run)
        run.environment.require(run.workflow.secrets)
        run.environment.declared = rendering.setting(run.workflow, "env", run.names())
        if not run.veto:
            foresight.require_kinds(run)
            run.environment.require(foresight.needed_secrets(run))


def _isolate(run: Run, repo: Repo) -> Ground:
    opened: list[Ground] = []

    def isolate(call: Call) -> Verdict:
        _note_set_aside(run, call)
        if not run.veto:
            foresight.warm_up(run)
        opened.append(ground := isolation.open_ground(run, repo, call))
        if ground.remote:
            found = settling.consult(run, ground.remote, ground.tip, call)
            reverting.settle(run, ground, call)
            if run.plan.proposes and not (found.taken or found.landed):
                found.taken = proposing.consult(run, ground.remote, call)
            if found.taken:
                return Verdict("skipped", found.taken, end_run=True)
            if found.landed:
                return isolation.stand_on_published(run, ground, found.landed, call)
        if run.progress.sent:
            return Verdict("pass", f"{ground.remote} is at {ground.tip[:7]}.", {"tip": ground.tip})
        return isolation.stand_on_draft(run, ground, call)

    verdict = run.perform("isolate", "The remote branch had not been read.", isolate)
    _heed_veto(run, opened[0])
    if verdict.end_run:
        raise endings.slot_taken(verdict.message)
    return opened[0]


def _confirm(run: Run, ground: Ground) -> None:
    assert ground.remote
    assert run.site
    assert run.site.commit
    assert run.last_call
    call = run.last_call
    if not any(settled.phase == "push" for settled in run.progress.settled.values()):
        steps.run_automatic(run, "after_push")
    tried = run.progress.effects.get("fast_forward") in ("done", "failed")
    if not (tried or run.progress.failed_before):
        pushing.update_checkout(run, ground.remote, run.site.commit, call)


def _observe_or_condemn(run: Run) -> None:
    _observe(run, "deploy")
    try:
        _observe(run, "probes")
    except endings.Ending as ending:
        published = run.progress.pushes("done")
        # Until the deploy is confirmed, a wrong page may only be the old site's.
        wanted = run.workflow.on_failure == "revert" and reverting.is_deployed(run)
        if not (wanted and published and ending.should_revert and ending.failure):
            raise
        run.note(events.RevertBegun(published[0], ending.failure))


def _observe(run: Run, phase: Phase) -> None:
    for step in run.workflow.steps(phase):
        if run.plan.dry_run:
            verdict = foresight.describe_unsent(run, phase, step)
            steps.conclude(run, phase, [steps.record_without_running(run, phase, step, verdict)])
        elif step.name not in run.progress.settled:
            steps.conclude(run, phase, steps.decide_all(run, phase, [step]))
