"""`on_failure: revert`: take back a commit whose page is wrong, and await that deploy."""

from contextlib import suppress
from typing import Final

from msgspec.structs import replace

from gatepress.engine import drafting, endings, isolation, pushing, settling, steps
from gatepress.engine.endings import Ending
from gatepress.engine.isolation import Ground
from gatepress.engine.run import Run
from gatepress.errors import Fault
from gatepress.git import commits
from gatepress.git.changes import literal_glob
from gatepress.kinds.base import Verdict
from gatepress.text.wording import shortened
from gatepress.trace import events
from gatepress.trace.recorder import Call
from gatepress.workflow import rendering

STEP: Final = "revert"


def _trailer(run: Run) -> str:
    return f"Gatepress-Revert: {run.id}"


def is_deployed(run: Run) -> bool:
    return all(run.outputs[step.name]["result"] == "pass" for step in run.workflow.deploy)


def settle(run: Run, ground: Ground, call: Call) -> None:
    """After a fetch: did a revert whose push gave no answer land?"""
    assert ground.remote
    if run.progress.pushes("done", STEP) or not run.progress.tried(STEP):
        return
    if landed := ground.remote.commit_with(_trailer(run), ground.tip):
        settling.record_landing(run, ground.remote, landed, STEP)
        call.decide(f"Adopt the revert {landed[:7]}", f"{ground.remote} holds it.")
    else:
        settling.close_unknown_pushes(run, ground.remote, "failed", STEP)


def revert(run: Run, ground: Ground, begun: events.RevertBegun) -> Ending:
    cause, bad = begun.failure, begun.commit[:7]
    try:
        commit = _take_back(run, ground, begun)
        steps.run_automatic(run, "after_push")
        assert ground.remote
        assert run.last_call
        pushing.update_checkout(run, ground.remote, commit, run.last_call)
        steps.run_phase(run, "deploy")
    except Ending as ending:
        failure = ending.failure or cause
        pushed = bool(run.progress.pushes("done", STEP))
        state = "its revert is pushed, but not confirmed" if pushed else "it could not be reverted"
        summary = f"{cause.step} failed after {bad} was pushed, and {state}: {failure.message}"
        remedy = f"Look at the site: the wrong page may still be live. {failure.next}"
        return Ending("failed", shortened(summary, 500), "", replace(failure, next=remedy))
    deployed = "deployed" if run.workflow.deploy and is_deployed(run) else "pushed"
    summary = f"Took {bad} back by {commit[:7]}, which is {deployed}: {cause.message}"
    remedy = f"{cause.next} The slot stays spent; the post is in {bad}."
    return Ending(
        "reverted", shortened(summary, 500), "the post was reverted.", replace(cause, next=remedy)
    )


def _take_back(run: Run, ground: Ground, begun: events.RevertBegun) -> str:
    for moves in range(pushing.MOST_MOVES + 1):
        before = f"{begun.commit[:7]} was live, and its page was wrong."
        run.perform("push", before, lambda call: _prepare(run, ground, begun, call), name=STEP)
        assert run.site
        if run.site.commit:
            return run.site.commit
        drafting.set_up(run)
        _check(run)
        run.perform("commit", "The revert was checked.", lambda call: _commit(run, begun, call))
        verdict, moved = pushing.push(run, ground, run.site, _pushed_revert)
        if not verdict.stops:
            assert run.site.commit
            return run.site.commit
        if not moved or moves == pushing.MOST_MOVES:
            break
    raise endings.failed(run.recorder.head, "push", "push", verdict)


def _prepare(run: Run, ground: Ground, begun: events.RevertBegun, call: Call) -> Verdict:
    assert ground.remote
    ground.tip = ground.remote.fetch()
    settle(run, ground, call)
    if done := run.progress.pushes("done", STEP):
        isolation.stand_on(run, ground, done[0], call)
        return Verdict("pass", f"The revert {done[0][:7]} is already pushed.", {"commit": done[0]})
    site = isolation.reset_site(run, ground, ground.tip, call)
    if ground.remote.repository.contains(ground.tip, begun.commit):
        site.draft.take_back(begun.commit, str(ground.remote))
    evidence = {"reverts": begun.commit, "base": ground.tip, "tree": site.draft.tree}
    if not site.draft.changes:
        site.commit = ground.tip
        return Verdict("pass", f"Someone has already taken {begun.commit[:7]} back.", evidence)
    # `scope` allows exactly this change, wherever it lies.
    site.allowed = ("add", "modify", "delete")
    site.draft.globs = [literal_glob(change.path) for change in site.draft.changes]
    call.save("patch", "revert.patch", drafting.patch_to_keep(run))
    return Verdict("pass", f"Staged the inverse of {begun.commit[:7]}.", evidence)


def _check(run: Run) -> None:
    assert run.site
    steps.run_automatic(run, "before_checks", only="scope")
    run.site.draft.begin_checks()
    for group in steps.groups(run.workflow.checks):
        judges = [step for step in group if run.plan.kind_of(step, "checks").judges_reverts]
        for step in (step for step in group if step not in judges):
            skipped = Verdict("skipped", "A revert is judged by the command checks alone.")
            steps.record_without_running(run, "checks", step, skipped)
        if judges:
            steps.conclude(run, "checks", steps.decide_all(run, "checks", judges))
    steps.run_automatic(run, "after_checks")


def _commit(run: Run, begun: events.RevertBegun, call: Call) -> Verdict:
    site, policy = run.site, run.workflow.commit
    assert site
    assert policy
    subject = site.draft.worktree.repository.subject_of(begun.commit)
    text = f'Revert "{subject}"\n\nThis reverts commit {begun.commit}.'
    trailers = [
        settling.run_trailer(run),
        _trailer(run),
        f"Gatepress-Evidence: {run.recorder.position}",
    ]
    author = rendering.setting(policy, "author", run.names())
    with call.log() as log:
        made = commits.commit(site.draft, commits.with_trailers(text, trailers), author, log.write)
    evidence = made.answer.evidence() | {"commit": made.sha, "tree": made.tree, "log": log.name}
    if made.tree != site.draft.tree:
        remedy = f"Revert {begun.commit[:7]} by hand."
        raise Fault("A git hook changed the revert beyond the inverse.", remedy, evidence=evidence)
    site.commit = made.sha
    return Verdict("pass", f"Committed the revert {made.sha[:7]}.", evidence)


def _pushed_revert(run: Run, ground: Ground, call: Call) -> Verdict:
    assert ground.remote
    assert run.site
    base = run.site.draft.base
    attempt, evidence = pushing.send(run, ground, ground.remote, base, STEP, call)
    if attempt.status != "done":
        with suppress(Fault):
            ground.tip = ground.remote.fetch()
        if ground.tip == base:
            return pushing.unmoved(run.id, ground.remote, attempt, evidence)
        return pushing.moved(ground.remote, base, ground.tip, evidence)
    return Verdict("pass", f"Pushed the revert to {ground.remote}.", evidence)
