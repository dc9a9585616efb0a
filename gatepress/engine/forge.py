"""The run's pull request as the forge has it: its branch, finding it, and closing it."""

import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from gatepress.engine import reconcile
from gatepress.engine.context import RunContext
from gatepress.engine.notices import Listener, Notice
from gatepress.errors import Fault
from gatepress.git.remote import RemoteBranch
from gatepress.net.api import ApiError
from gatepress.process.polling import Pace, poll
from gatepress.trace import backend, events
from gatepress.trace.model import Effect, EffectStatus
from gatepress.trace.recorder import Call
from gatepress.workflow import rendering

if TYPE_CHECKING:
    from gatepress.forges.base import Forge, PullRequest

T = TypeVar("T")
EFFECT = "pull_request"
SHA = re.compile("[0-9a-f]{40,64}")
TRANSIENT = ("limited", "unavailable", "timeout")
_TIMEOUT, _SHORT_TIMEOUT = 120.0, 20.0
_MAX_TRIES = 4


def branch_of(run: RunContext) -> RemoteBranch:
    """Named by workflow and slot, so that two machines contend for one name."""
    slot, base = run.plan.trigger.slot, run.remote
    name = f"gatepress/{run.plan.key}/{re.sub('[-:]', '', slot) if slot else run.id}"
    return replace(base, branch=name, tracking_ref=f"{base.tracking_ref}-request")


def connect(run: RunContext, remote_url: str, timeout: float = _TIMEOUT) -> "Forge":
    from gatepress.forges.known import FORGES

    policy, names = run.workflow.commit, run.names()
    assert policy
    assert policy.forge
    run.environment.require(run.workflow.forge_secrets())
    given = [rendering.setting(policy, key, names) for key in ("repository", "api_url")]
    token = run.environment.secrets.get(policy.token_env or "")
    deadline = time.monotonic() + timeout
    return FORGES[policy.forge](remote_url, given[0], given[1], token, deadline, run.stop)


def with_retries(run: RunContext, ask: Callable[[], T], *, also: tuple[str, ...] = ()) -> T:
    errors: list[ApiError] = []
    pace = Pace()

    def attempt() -> T | ApiError:
        try:
            return ask()
        except ApiError as error:
            errors.append(error)
            pace.least = error.wait
            return error

    def is_final(answer: T | ApiError) -> bool:
        retries = isinstance(answer, ApiError) and answer.kind in (
            "limited",
            "unavailable",
            *also,
        )
        return not retries or len(errors) == _MAX_TRIES

    deadline = time.monotonic() + _TIMEOUT
    answer = poll(attempt, is_final, deadline=deadline, interval=0.5, stop=run.stop, pace=pace)
    if isinstance(answer, ApiError):
        raise answer
    return answer


def record(run: RunContext, target: str, status: EffectStatus) -> None:
    run.recorder.effect(EFFECT, Effect(EFFECT, target, status))


def record_merge(run: RunContext, request: "PullRequest") -> None:
    url, commit = request.url, str(request.merged_as)
    if request.merged_at:
        run.recorder.emit(events.PullRequestMerged(request.merged_at.isoformat()))
    run.recorder.effect(
        f"push {commit}", Effect("merge", f"{url} {commit}", "done"), "push", commit
    )
    run.set_scope(commit=commit)


def reconcile_branch(run: RunContext, call: Call) -> str | None:
    """Record whether our branch's push landed, and say how another run has the slot, if one has."""
    base, branch = run.remote, branch_of(run)
    if done := run.state.landed("branch"):
        if not base.repository.resolve(f"{done}^{{commit}}"):  # Another machine pushed it.
            branch.fetch_if_present()
        return None
    if tip := branch.fetch_if_present():
        if landed := branch.commit_with(reconcile.run_trailer(run), tip):
            reconcile.record_push(run, branch, landed, "done", "branch")
            call.decide(f"Adopt {landed[:7]}", f"{branch} holds it, with this run's trailer.")
            return None
        reconcile.close_unknown_pushes(run, branch, "rejected", "branch")
        return f"The slot {run.plan.trigger.slot} belongs to the branch {branch.branch}."
    reconcile.close_unknown_pushes(run, branch, "failed", "branch")
    # Asked even without a slot, so that a bad token is found before anything is drafted.
    forge = connect(run, base.url)
    found = with_retries(run, lambda: forge.find(branch.branch, base.branch))
    call.read("pull request for the slot", found and found.url)
    return slot_taken_by(run, found) if found else None


def slot_taken_by(run: RunContext, request: "PullRequest") -> str:
    return f"The slot {run.plan.trigger.slot} belongs to {request.url}, which is {request.state}."


def is_still_open(run: RunContext, listener: Listener) -> bool:
    """It leaves no line in the journal, since a request may wait for days."""
    known, masker = run.state.pull_request, run.recorder.masker
    assert known
    try:
        run.environment.declared = rendering.setting(run.workflow, "env", run.names())
        request = connect(run, masker.unmask(known.remote_url), _SHORT_TIMEOUT).read(known.number)
    except Fault as fault:
        listener(Notice(masker.text(f"{known.url} could not be read: {fault.message}")))
        # Only a transient error is waited out. Any other ends the wait, and is reported.
        return not isinstance(fault, ApiError) or fault.kind in TRANSIENT
    return request.state == "open"


def close(run: RunContext) -> None:
    """A cancelled run's request is closed: a later merge would publish it unobserved."""
    call = Call(run.recorder, "withdraw", "report", "forge", "Our request may have been open.")
    known, branch = run.state.pull_request, branch_of(run).branch
    try:
        forge = connect(run, run.remote.url, _SHORT_TIMEOUT)
        request = forge.read(known.number) if known else forge.find(branch, run.remote.branch)
        if request and request.merged_as and SHA.fullmatch(request.merged_as):
            record_merge(run, request)
            call.finish("warn", f"{request.url} is already merged, and the site is unverified.", {})
            return
        if request and request.state == "open":
            backend.current.fence()
            forge.close(request.number)
    except Fault as fault:
        call.finish("warn", f"Close the request from {branch} by hand: {fault.message}", {})
        return
    record(run, request.url if request else branch, "rejected")
    call.finish("pass", f"{request.url} is closed." if request else "None had been opened.", {})
