"""The order of a run's phases. Each looks at the run's progress, so it can be entered again."""

from msgspec.structs import replace

from gatepress.engine import (
    committing,
    drafting,
    endings,
    foresight,
    isolation,
    pushing,
    reporting,
    settling,
    steps,
)
from gatepress.engine.isolation import Ground
from gatepress.engine.plan import Foregone
from gatepress.engine.run import Run
from gatepress.kinds.base import Verdict
from gatepress.kinds.registry import OBSERVING, Phase
from gatepress.trace import events
from gatepress.trace.calls import Call
from gatepress.trace.model import Failure
from gatepress.workflow import rendering
from gatepress.workflow.model import Commit, Repo

MOST_MOVES = 5


def conduct(run: Run) -> endings.Ending:
    if run.plan.foregone:
        return _foregone(run, run.plan.foregone)
    if not run.progress.pushes("unknown"):
        _heed_veto(run)
    _prepare(run)
    repo, policy = run.plan.repo, run.workflow.commit
    ground = _isolate(run, repo) if repo else None
    steps.replay(run)
    if not run.progress.pushes("done"):
        drafting.set_up(run)
        drafting.draft(run)
        if ground and policy:
            _publish(run, ground, policy)
        else:
            steps.run_phase(run, "checks")
    if ground and run.progress.pushes("done"):
        _confirm(run, ground)
    for phase in OBSERVING:
        _observe(run, phase)
    return endings.completed(run.recorder.trace(), run.workflow)


def _foregone(run: Run, foregone: Foregone) -> endings.Ending:
    call = run.begin_call("schedule", "isolate", "schedule", "The slot had not been looked at.")
    _note_set_aside(run, call)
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
    if not veto or (run.progress.pushes("done") and not veto.even_after_push):
        return
    run.vetoed = True
    if ground and ground.remote:
        # Its process is gone, and the remote does not have it.
        settling.close_unknown_pushes(run, ground.remote, "failed")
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
            run.environment.require(foresight.needed_secrets(run))


def _isolate(run: Run, repo: Repo) -> Ground:
    opened: list[Ground] = []

    def isolate(call: Call) -> Verdict:
        _note_set_aside(run, call)
        opened.append(ground := isolation.open_ground(run, repo, call))
        if not run.plan.dry_run:
            foresight.warm_up(run, OBSERVING)
        if ground.remote:
            found = settling.consult(run, ground.remote, ground.tip, call)
            if found.taken:
                return Verdict("skipped", found.taken, end_run=True)
            if found.landed:
                return isolation.stand_on_published(run, ground, found.landed, call)
        return isolation.stand_on_draft(run, ground, call)

    verdict = run.perform("isolate", "The remote branch had not been read.", isolate)
    _heed_veto(run, opened[0])
    if verdict.end_run:
        raise endings.slot_taken(verdict.message)
    return opened[0]


def _publish(run: Run, ground: Ground, policy: Commit) -> None:
    races: list[Failure] = []
    while True:
        assert run.site
        if run.site.draft.base != ground.tip:
            _move_draft(run, ground)
        committing.check_and_commit(run, run.site, policy)
        if run.plan.dry_run:
            return
        foresight.refuse_unrenderable(run)
        verdict, moved = pushing.push(run, ground, run.site)
        if verdict.end_run:
            raise endings.slot_taken(verdict.message)
        if not verdict.stops:
            break
        if not moved or len(races) == MOST_MOVES:
            raise endings.failed(run.recorder.head, "push", "push", verdict)
        races.append(endings.classify(run.recorder.head, "push", "push", verdict))
    for race in races:
        run.recorder.emit(events.Recovered(replace(race, recoverability="retried_and_succeeded")))


def _confirm(run: Run, ground: Ground) -> None:
    assert ground.remote
    assert run.site
    assert run.site.commit
    assert run.last_call
    call = run.last_call
    if not any(settled.phase == "push" for settled in run.progress.settled.values()):
        steps.run_automatic(run, "after_push")
    tried = run.progress.effects.get("fast_forward") in ("done", "failed")
    if not (tried or run.progress.ended_before):
        pushing.update_checkout(run, ground.remote, run.site.commit, call)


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


def _observe(run: Run, phase: Phase) -> None:
    for step in run.workflow.steps(phase):
        if run.plan.dry_run:
            verdict = foresight.describe_unsent(run, phase, step)
            steps.conclude(run, phase, [steps.record_without_running(run, phase, step, verdict)])
        elif step.name not in run.progress.settled:
            steps.conclude(run, phase, steps.decide_all(run, phase, [step]))
