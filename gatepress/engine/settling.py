"""After each fetch, the remote branch says whether our push landed and who has the slot."""

from msgspec import Struct

from gatepress.engine.progress import Role
from gatepress.engine.run import Run
from gatepress.git.remote import RemoteBranch
from gatepress.trace.model import EffectStatus
from gatepress.trace.recorder import Call


class Finding(Struct):
    """`landed` is this run's commit, and `taken` says how another run's commit has the slot."""

    landed: str | None = None
    taken: str | None = None


def run_trailer(run: Run) -> str:
    return f"Gatepress-Run: {run.id}"


def slot_trailer(run: Run) -> str | None:
    slot = run.plan.trigger.slot
    return f"Gatepress-Slot: {run.plan.key} {slot}" if slot else None


def record_push(
    run: Run, remote: RemoteBranch, commit: str, status: EffectStatus, role: Role = "push"
) -> None:
    target = f"{remote.url} refs/heads/{remote.branch} {commit}"
    run.effect(f"{role} {commit}", "push", target, status)


def close_unknown_pushes(
    run: Run, remote: RemoteBranch, status: EffectStatus, role: Role = "push"
) -> None:
    for commit in run.progress.pushes("unknown", role):
        record_push(run, remote, commit, status, role)


def record_landing(run: Run, remote: RemoteBranch, commit: str, role: Role = "push") -> None:
    record_push(run, remote, commit, "done", role)
    close_unknown_pushes(run, remote, "rejected", role)


def consult(run: Run, remote: RemoteBranch, tip: str, call: Call) -> Finding:
    progress = run.progress
    if done := progress.pushes("done"):
        return Finding(landed=done[0])
    if progress.tried("branch"):  # The slot's commit there would be this run's own, merged.
        return Finding()
    claim = _claim(run, remote, tip, call)
    if progress.tried("push") and (landed := remote.commit_with(run_trailer(run), tip)):
        record_landing(run, remote, landed)
        call.decide(f"Adopt {landed[:7]}", f"{remote} holds it, and it has this run's trailer.")
        return Finding(landed=landed)
    if claim or (progress.checkpoint and progress.checkpoint.base != tip):
        # The branch has left our base, so a push still on its way can no longer land.
        close_unknown_pushes(run, remote, "rejected")
    if claim:
        slot = run.plan.trigger.slot
        return Finding(taken=f"The slot {slot} is already published, as {claim[:7]} on {remote}.")
    return Finding()


def _claim(run: Run, remote: RemoteBranch, tip: str, call: Call) -> str | None:
    trailer = slot_trailer(run)
    if not (trailer and run.workflow.commit) or run.plan.dry_run:
        return None
    claim = remote.commit_with(trailer, tip)
    if not claim and remote.repository.is_shallow:
        # Commit dates cannot bound the search: a slot may be published early, or by a wrong clock.
        call.decide("Fetch the branch's whole history", "A shallow clone could hide the slot.")
        remote.fetch("--unshallow")
        claim = remote.commit_with(trailer, tip)
    call.read("slot on the remote", {"slot": run.plan.trigger.slot, "published_as": claim})
    return claim
