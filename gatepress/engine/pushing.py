"""The push phase: once, by compare-and-swap, with the remote as the judge of what happened."""

from gatepress.engine.committing import run_trailer
from gatepress.engine.isolation import Ground
from gatepress.engine.run import Run, judged
from gatepress.errors import Fault
from gatepress.git import checkout
from gatepress.git.remote import Push, RemoteBranch
from gatepress.kinds.base import Verdict
from gatepress.kinds.site import Site
from gatepress.trace.calls import Call
from gatepress.trace.model import EffectStatus


def record_push(run: Run, remote: RemoteBranch, commit: str, status: EffectStatus) -> None:
    target = f"{remote.url} refs/heads/{remote.branch} {commit}"
    run.recorder.effect(f"push {commit}", "push", target, status)


def push(run: Run, ground: Ground, site: Site) -> tuple[Call, Verdict, bool]:
    """Gives the call, its verdict, and whether it failed only because the branch had moved."""
    remote, base = ground.remote, site.draft.base
    assert remote
    call = run.begin_call("push", "push", "git", f"{remote} was at {base[:7]}.")
    verdict = judged(call, lambda: _push(run, ground, site, call))
    call.finish(verdict.result, verdict.message, verdict.evidence)
    return call, verdict, verdict.stops and ground.tip != base


def _push(run: Run, ground: Ground, site: Site, call: Call) -> Verdict:
    remote, commit, base = ground.remote, site.commit, site.draft.base
    assert remote
    assert commit
    if ground.worktree.uses_lfs:
        ground.worktree.upload_lfs_objects(remote.remote, remote.url, commit)
    with call.log() as log:
        run.stop.check()
        record_push(run, remote, commit, "unknown")
        attempt = remote.push(ground.worktree.git, commit, base, log.write)
        if attempt.status != "unknown":
            record_push(run, remote, commit, attempt.status)
    evidence = attempt.answer.evidence() | {"commit": commit, "base": base, "log": log.name}
    if attempt.status == "done":
        return Verdict("pass", f"Pushed {commit[:7]} to {remote}.", evidence)
    try:
        tip = remote.fetch()
    except Fault:
        tip = base
    if tip == base:
        return _unmoved(remote, attempt, evidence)
    if landed := remote.commit_with(run_trailer(run), tip, since=base):
        return _adopt(run, remote, site, landed, call, evidence)
    # The branch has left our base, so a push still on its way can no longer land.
    record_push(run, remote, commit, "rejected")
    ground.tip = tip
    return Verdict(
        "fail",
        f"{remote} moved from {base[:7]} to {tip[:7]} while the run was at work.",
        evidence | {"tip": tip},
        remedy="Run again when the branch is quieter.",
        recoverability="safe_to_retry",
    )


def _unmoved(remote: RemoteBranch, attempt: Push, evidence: dict[str, object]) -> Verdict:
    if attempt.status != "unknown":
        verdict = Verdict.of(remote.refusal(attempt))
        verdict.evidence = evidence
        return verdict
    return Verdict(
        "inconclusive",
        f"The push to {remote.url} gave no answer, and may yet land: {attempt.answer.complaint}",
        evidence,
        remedy="Look at the remote branch before running again.",
    )


def _adopt(
    run: Run, remote: RemoteBranch, site: Site, landed: str, call: Call, evidence: dict[str, object]
) -> Verdict:
    assert site.commit
    if landed != site.commit:
        record_push(run, remote, site.commit, "rejected")
    record_push(run, remote, landed, "done")
    call.decide(f"Adopt {landed[:7]}", f"{remote} holds it, and it has this run's trailer.")
    site.commit = landed
    run.set_scope(commit=landed)
    return Verdict("pass", f"{remote} holds {landed[:7]}, whatever the push said.", evidence)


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
        run.recorder.effect("fast_forward", "fast_forward", target, "unknown")
        reason = checkout.fast_forward(repository.git, remote.branch, commit)
        run.recorder.effect("fast_forward", "fast_forward", target, "failed" if reason else "done")
    if reason:
        call.decide("Did not fast-forward the checkout", f"{reason[0].upper()}{reason[1:]}.")
    else:
        call.decide(
            f"Fast-forwarded the checkout to {commit[:7]}", f"It was clean and on {remote.branch}."
        )
