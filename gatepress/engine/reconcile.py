"""After each fetch, the remote says which of our pushes landed, and which run has the slot.

A commit is known by its trailers.
"""

from gatepress.engine.context import RunContext
from gatepress.git.remote import RemoteBranch
from gatepress.trace.events import PushRole
from gatepress.trace.model import Effect, EffectStatus
from gatepress.trace.recorder import Call


def run_trailer(run: RunContext) -> str:
    return f"Gatepress-Run: {run.id}"


def slot_trailer(run: RunContext) -> str | None:
    slot = run.plan.trigger.slot
    return f"Gatepress-Slot: {run.plan.key} {slot}" if slot else None


def revert_trailer(run: RunContext) -> str:
    return f"Gatepress-Revert: {run.state.header.reverts or run.id}"


def trailers(run: RunContext, claim: str | None) -> list[str]:
    """Those of a new commit. The last vouches for the journal up to here."""
    return [
        run_trailer(run),
        *filter(None, [claim]),
        f"Gatepress-Evidence: {run.recorder.position}",
    ]


def record_push(
    run: RunContext, branch: RemoteBranch, commit: str, status: EffectStatus, role: PushRole
) -> None:
    effect = Effect("push", f"{branch.url} refs/heads/{branch.branch} {commit}", status)
    run.recorder.effect(f"{role} {commit}", effect, role, commit)
    if status == "done":
        close_unknown_pushes(run, branch, "rejected", role)


def close_unknown_pushes(
    run: RunContext, branch: RemoteBranch, status: EffectStatus, role: PushRole
) -> None:
    for commit in run.state.pushes(role, "unknown"):
        record_push(run, branch, commit, status, role)


def with_remote(run: RunContext, tip: str, call: Call) -> str | None:
    """Record this run's commit if it has landed. Else say how another's has the slot, if so."""
    state, remote = run.state, run.remote
    # After a pull request, the slot's commit there would be this run's own, merged.
    if state.landed() or state.pushes("branch"):
        return None
    claim = _commit_of_slot(run, tip, call)
    if state.pushes("push") and (landed := remote.commit_with(run_trailer(run), tip)):
        record_push(run, remote, landed, "done", "push")
        call.decide(f"Adopt {landed[:7]}", f"{remote} holds it, and it has this run's trailer.")
        return None
    if claim or (state.checkpoint and state.checkpoint.base != tip):
        # The branch has left our base, so a push still on its way can no longer land.
        close_unknown_pushes(run, remote, "rejected", "push")
    slot = run.plan.trigger.slot
    return claim and f"The slot {slot} is already published, as {claim[:7]} on {remote}."


def revert(run: RunContext, call: Call) -> None:
    """Did a revert whose push gave no answer land?"""
    if run.state.landed("revert") or not run.state.pushes("revert"):
        return
    if landed := run.remote.commit_with(revert_trailer(run), run.workspace.tip):
        record_push(run, run.remote, landed, "done", "revert")
        call.decide(f"Adopt the revert {landed[:7]}", f"{run.remote} holds it.")
    else:
        close_unknown_pushes(run, run.remote, "failed", "revert")


def _commit_of_slot(run: RunContext, tip: str, call: Call) -> str | None:
    remote, trailer = run.remote, slot_trailer(run)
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
