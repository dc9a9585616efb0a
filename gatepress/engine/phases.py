"""The order of a run's phases. Each looks at the run's progress, so it can be entered again."""

from msgspec.structs import replace

from gatepress.engine import committing, drafting, endings, foresight, isolation, pushing, steps
from gatepress.engine.isolation import Ground
from gatepress.engine.run import Run
from gatepress.kinds.base import Verdict
from gatepress.kinds.registry import PHASES, Phase
from gatepress.kinds.site import Site
from gatepress.trace import events
from gatepress.trace.calls import Call
from gatepress.trace.model import Failure
from gatepress.workflow import rendering
from gatepress.workflow.model import Commit, Repo

MOST_MOVES = 5
_OBSERVING: tuple[Phase, ...] = ("deploy", "probes")


def conduct(run: Run) -> endings.Ending:
    _prepare(run)
    repo, policy = run.plan.repo, run.workflow.commit
    ground = _isolate(run, repo) if repo else None
    drafting.replay(run)
    drafting.set_up(run)
    drafting.draft(run)
    if ground and policy:
        _publish(run, ground, policy)
    else:
        steps.run_phase(run, "checks")
    for phase in _OBSERVING:
        _observe(run, phase)
    return endings.completed(run.recorder.trace(), run.workflow)


def _prepare(run: Run) -> None:
    with run.failing_as("isolate"):
        run.environment.require(run.workflow.secrets)
        run.environment.declared = rendering.setting(run.workflow, "env", run.names())
        phases = tuple(p for p in PHASES if not (run.plan.dry_run and p in _OBSERVING))
        run.environment.require(foresight.needed_secrets(run, phases))


def _isolate(run: Run, repo: Repo) -> Ground:
    opened: list[Ground] = []

    def isolate(call: Call) -> Verdict:
        opened.append(ground := isolation.open_ground(run, repo, call))
        if not run.plan.dry_run:
            foresight.warm_up(run, _OBSERVING)
        reached = run.progress.checkpoint
        site = isolation.reset_site(run, ground, reached.base if reached else ground.tip, call)
        if reached:
            site.draft.restore(reached.tree)
        drafting.note_draft(run)
        return _isolated(ground, site)

    run.perform("isolate", "The remote branch had not been read.", isolate)
    return opened[0]


def _isolated(ground: Ground, site: Site) -> Verdict:
    base, remote = site.draft.base, ground.remote
    evidence = {"worktree": str(ground.worktree.root), "base": base}
    if remote:
        evidence |= {"remote": remote.url, "branch": remote.branch}
    return Verdict(
        "pass", f"The worktree is at {base[:7]} of {remote or 'the checkout'}.", evidence
    )


def _publish(run: Run, ground: Ground, policy: Commit) -> None:
    races: list[Failure] = []
    while True:
        assert run.site
        if run.site.draft.base != ground.tip:
            _move_draft(run, ground)
        site = run.site
        committing.check_and_commit(run, site, policy)
        if run.plan.dry_run:
            return
        call, verdict, moved = pushing.push(run, ground, site)
        if not verdict.stops:
            break
        if not moved or len(races) == MOST_MOVES:
            raise endings.failed(run.recorder.head, "push", "push", verdict)
        races.append(endings.classify(run.recorder.head, "push", "push", verdict))
    for race in races:
        run.recorder.emit(events.Recovered(replace(race, recoverability="retried_and_succeeded")))
    steps.run_automatic(run, "after_push")
    assert ground.remote
    assert site.commit
    pushing.update_checkout(run, ground.remote, site.commit, call)


def _move_draft(run: Run, ground: Ground) -> None:
    reached = run.progress.checkpoint
    assert reached

    def move(call: Call) -> Verdict:
        call.decide(f"Apply the draft to {ground.tip[:7]}, and check again", "The branch moved.")
        site = isolation.reset_site(run, ground, ground.tip, call)
        if reached.commit:
            site.draft.transplant(reached.commit, str(ground.remote))
        run.set_scope(commit=None)
        return _isolated(ground, site)

    run.perform("isolate", f"The draft stood on {reached.base[:7]}.", move)
    drafting.finish_draft(run)
    drafting.set_up(run)


def _observe(run: Run, phase: Phase) -> None:
    if not run.plan.dry_run:
        steps.run_phase(run, phase)
        return
    for step in run.workflow.steps(phase):
        verdict = foresight.describe_unsent(run, phase, step)
        steps.conclude(run, phase, [steps.record_without_running(run, phase, step, verdict)])
