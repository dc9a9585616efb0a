"""The push phase: once, by compare-and-swap, with the remote as the judge of what happened."""

from gatepress.engine import isolation, settling
from gatepress.engine.isolation import Ground
from gatepress.engine.run import Run, judged
from gatepress.engine.settling import record_push
from gatepress.errors import Fault
from gatepress.git import checkout
from gatepress.git.remote import Push, RemoteBranch
from gatepress.kinds.base import Verdict
from gatepress.kinds.site import Site
from gatepress.trace.calls import Call


def push(run: Run, ground: Ground, site: Site) -> tuple[Verdict, bool]:
    """Gives the verdict, and whether it failed only because the branch had moved."""
    remote, base = ground.remote, site.draft.base
    assert remote
    call = run.begin_call("push", "push", "git", f"{remote} was at {base[:7]}.")
    verdict = judged(call, lambda: _push(run, ground, site, call))
    call.finish(verdict.result, verdict.message, verdict.evidence)
    return verdict, verdict.stops and ground.tip != base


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
        settling.close_unknown_pushes(run, remote, "rejected")
        if attempt.answer.code != 0:
            partly = f"Pushed {commit[:7]}, but not to every URL: {attempt.answer.complaint}"
            return Verdict("warn", partly, evidence)
        return Verdict("pass", f"Pushed {commit[:7]} to {remote}.", evidence)
    try:
        tip = remote.fetch()
    except Fault:
        tip = base
    if tip == base:
        return _unmoved(run.id, remote, attempt, evidence)
    found = settling.consult(run, remote, tip, call)
    if found.taken:
        return Verdict("skipped", found.taken, evidence, end_run=True)
    if landed := found.landed:
        if landed != commit:  # The push of an earlier life of this run came late.
            isolation.stand_on_published(run, ground, landed, call)
        return Verdict("pass", f"{remote} holds {landed[:7]}, whatever the push said.", evidence)
    ground.tip = tip
    return Verdict(
        "fail",
        f"{remote} moved from {base[:7]} to {tip[:7]} while the run was at work.",
        evidence | {"tip": tip},
        remedy="Run again when the branch is quieter.",
        recoverability="safe_to_retry",
    )


def _unmoved(
    run_id: str, remote: RemoteBranch, attempt: Push, evidence: dict[str, object]
) -> Verdict:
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
