"""The push phase: once, by compare-and-swap, with the remote as the judge of what happened."""

from collections.abc import Callable
from typing import Any

from gatepress.engine import isolation, settling
from gatepress.engine.isolation import Ground
from gatepress.engine.progress import Role
from gatepress.engine.run import Run
from gatepress.engine.settling import record_push
from gatepress.errors import Fault
from gatepress.git import checkout
from gatepress.git.remote import Push, RemoteBranch
from gatepress.kinds.base import Verdict
from gatepress.kinds.context import Site
from gatepress.trace.recorder import Call

MOST_MOVES = 5
Evidence = dict[str, Any]


def push(
    run: Run, ground: Ground, site: Site, work: Callable[[Run, Ground, Call], Verdict] | None = None
) -> tuple[Verdict, bool]:
    """Gives the verdict, and whether it failed only because the branch had moved."""
    base = site.draft.base
    call = run.begin_call("push", "push", "git", f"{ground.remote} was at {base[:7]}.")
    verdict = run.judged(call, lambda: (work or _publish)(run, ground, call))
    call.finish(verdict.result, verdict.message, verdict.evidence)
    return verdict, verdict.stops and ground.tip != base


def send(
    run: Run, ground: Ground, branch: RemoteBranch, base: str, role: Role, call: Call
) -> tuple[Push, Evidence]:
    """Push the site's commit if `branch` is at `base`, with the effect journalled on both sides."""
    assert run.site
    assert run.site.commit
    commit = run.site.commit
    if ground.worktree.uses_lfs:
        ground.worktree.upload_lfs_objects(branch.remote, branch.url, commit)
    with call.log() as log:
        run.stop.check()
        record_push(run, branch, commit, "unknown", role)
        attempt = branch.push(ground.worktree.git, commit, base, log.write)
        if attempt.status == "done":
            settling.record_landing(run, branch, commit, role)
        elif attempt.status != "unknown":
            record_push(run, branch, commit, attempt.status, role)
    return attempt, attempt.answer.evidence() | {"commit": commit, "base": base, "log": log.name}


def _publish(run: Run, ground: Ground, call: Call) -> Verdict:
    assert run.site
    remote, commit, base = ground.remote, run.site.commit, run.site.draft.base
    assert remote
    assert commit
    attempt, evidence = send(run, ground, remote, base, "push", call)
    if attempt.status == "done":
        if attempt.answer.code != 0:
            partly = f"Pushed {commit[:7]}, but not to every URL: {attempt.answer.complaint}"
            return Verdict("warn", partly, evidence)
        return Verdict("pass", f"Pushed {commit[:7]} to {remote}.", evidence)
    try:
        tip = remote.fetch()
    except Fault:
        tip = base
    if tip == base:
        return unmoved(run.id, remote, attempt, evidence)
    found = settling.consult(run, remote, tip, call)
    if found.taken:
        return Verdict("skipped", found.taken, evidence, end_run=True)
    if landed := found.landed:
        if landed != commit:  # The push of an earlier life of this run came late.
            isolation.stand_on_published(run, ground, landed, call)
        return Verdict("pass", f"{remote} holds {landed[:7]}, whatever the push said.", evidence)
    ground.tip = tip
    return moved(remote, base, tip, evidence)


def moved(remote: RemoteBranch, base: str, tip: str, evidence: Evidence) -> Verdict:
    return Verdict(
        "fail",
        f"{remote} moved from {base[:7]} to {tip[:7]} while the run was at work.",
        evidence | {"tip": tip},
        remedy="Run again when the branch is quieter.",
        recoverability="safe_to_retry",
    )


def unmoved(run_id: str, remote: RemoteBranch, attempt: Push, evidence: Evidence) -> Verdict:
    if attempt.status != "unknown":
        verdict = Verdict.of(remote.refusal(attempt))
        verdict.evidence = evidence
        return verdict
    return Verdict(
        "inconclusive",
        f"The push to {remote.url} gave no answer, and may yet land: {attempt.answer.complaint}",
        evidence,
        remedy=f"The next run asks the remote first. To do so now: gatepress resume {run_id}",
    )


def update_checkout(run: Run, remote: RemoteBranch, commit: str, call: Call) -> None:
    repository, repo = remote.repository, run.plan.repo
    assert repo
    if repository.checkout is None:
        return
    reason: str | None
    if not repo.update:
        reason = "repo.update is false"
    elif run.recorder.head.scope.checkout == "dirty":
        reason = "it has unfinished work"
    else:
        try:
            reason = checkout.why_not_fast_forward(repository.git, remote.branch)
        except Fault as fault:
            reason = fault.message.rstrip(".")
    if reason is None:
        target = str(repository.checkout)
        run.effect("fast_forward", "fast_forward", target, "unknown")
        reason = checkout.fast_forward(repository.git, remote.branch, commit)
        run.effect("fast_forward", "fast_forward", target, "failed" if reason else "done")
    if reason:
        call.decide("Did not fast-forward the checkout", f"{reason[0].upper()}{reason[1:]}.")
    else:
        call.decide(
            f"Fast-forwarded the checkout to {commit[:7]}", f"It was clean and on {remote.branch}."
        )
