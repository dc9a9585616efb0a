"""`commit.via: pull_request`: push a branch, open one request, and follow its merge."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from gatepress.engine import endings, isolation, proposal_text, pushing, settling
from gatepress.engine.isolation import Ground
from gatepress.engine.run import Run
from gatepress.errors import Fault
from gatepress.forges.base import Forge, Request
from gatepress.git.changes import keeps
from gatepress.git.remote import RemoteBranch
from gatepress.kinds.base import Verdict
from gatepress.net.api import ApiError
from gatepress.process.polling import Pace, poll
from gatepress.trace import backend, events
from gatepress.trace.recorder import Call
from gatepress.workflow import rendering

T = TypeVar("T")
STEP = "pull_request"
_PATIENCE = 120.0
_MOST_TRIES = 4
_SHA = re.compile("[0-9a-f]{40,64}")
_PASSING = ("limited", "unavailable", "late")


def branch_of(run: Run, base: RemoteBranch) -> RemoteBranch:
    """Named by workflow and slot, so that two machines contend for one name."""
    occasion = re.sub("[-:]", "", run.plan.trigger.slot) if run.plan.trigger.slot else run.id
    name = f"gatepress/{run.plan.key}/{occasion}"
    return replace(base, branch=name, tracking_ref=f"{base.tracking_ref}-request")


def _forge(run: Run, remote_url: str | None, patience: float = _PATIENCE) -> Forge:
    from gatepress.forges.known import FORGES

    policy, names = run.workflow.commit, run.names()
    assert policy
    assert policy.forge
    run.environment.require(run.workflow.forge_secrets())
    given = [rendering.setting(policy, key, names) for key in ("repository", "api_url")]
    token = run.environment.secrets.get(policy.token_env or "")
    deadline = time.monotonic() + patience
    return FORGES[policy.forge](remote_url, given[0], given[1], token, deadline, run.stop)


def _patiently(run: Run, ask: Callable[[], T], *, also_retry: tuple[str, ...] = ()) -> T:
    answers: list[T] = []
    errors: list[ApiError] = []
    pace = Pace()

    def look() -> bool:
        try:
            answers.append(ask())
        except ApiError as error:
            errors.append(error)
            pace.least = error.wait
            passing = error.trouble in ("limited", "unavailable", *also_retry)
            return not passing or len(errors) == _MOST_TRIES
        return True

    poll(look, bool, deadline=time.monotonic() + _PATIENCE, interval=0.5, stop=run.stop, pace=pace)
    if answers:
        return answers[0]
    raise errors[-1]


def consult(run: Run, base: RemoteBranch, call: Call) -> str | None:
    """Settle our branch's push, and say how another run has the slot, if one has."""
    branch = branch_of(run, base)
    if done := run.progress.pushes("done", "branch"):
        if not base.repository.resolve(f"{done[0]}^{{commit}}"):  # Another machine pushed it.
            branch.fetch_if_present()
        return None
    if tip := branch.fetch_if_present():
        if landed := branch.commit_with(settling.run_trailer(run), tip):
            settling.record_landing(run, branch, landed, "branch")
            call.decide(f"Adopt {landed[:7]}", f"{branch} holds it, with this run's trailer.")
            return None
        settling.close_unknown_pushes(run, branch, "rejected", "branch")
        return f"The slot {run.plan.trigger.slot} belongs to the branch {branch.branch}."
    settling.close_unknown_pushes(run, branch, "failed", "branch")
    # Asked even without a slot, so that a bad token is found before anything is drafted.
    forge = _forge(run, base.url)
    found = _patiently(run, lambda: forge.find(branch.branch, base.branch))
    call.read("pull request for the slot", found and found.url)
    return _taken(run, found) if found else None


def _taken(run: Run, request: Request) -> str:
    slot = run.plan.trigger.slot
    return f"The slot {slot} belongs to {request.url}, which is {request.state}."


def push_branch(run: Run, ground: Ground, call: Call) -> Verdict:
    assert ground.remote
    assert run.site
    base, branch = ground.remote, branch_of(run, ground.remote)
    if not (taken := consult(run, base, call)) and not run.progress.sent:
        # On a stale base, the request would bring back a commit that the owner has removed.
        ground.tip = base.fetch()
        if ground.tip != run.site.draft.base:
            return pushing.moved(base, run.site.draft.base, ground.tip, {})
        attempt, evidence = pushing.send(run, ground, branch, "", "branch", call)
        if attempt.status == "done":
            return Verdict("pass", f"Pushed the branch {branch.branch}.", evidence)
        with suppress(Fault):
            taken = consult(run, base, call) if branch.fetch_if_present() else None
        if not (taken or run.progress.sent):
            return pushing.unmoved(run.id, branch, attempt, evidence)
    if taken:
        return Verdict("skipped", taken, end_run=True)
    return Verdict("pass", f"{branch} holds our commit, whatever the push said.")


def follow(run: Run, ground: Ground) -> None:
    """Returns once the request is merged and the worktree stands on its commit."""
    run.set_scope(commit=run.progress.pushes("done", "branch")[0])
    before = "Our branch was pushed, and its merge had not been seen."

    def look(call: Call) -> Verdict:
        try:
            return _follow(run, ground, call)
        except ApiError as error:
            verdict = Verdict.of(error)
            if error.trouble in ("garbled", *_PASSING):
                verdict.result = "inconclusive"
            return verdict

    verdict = run.perform("push", before, look, name=STEP)
    if verdict.end_run:
        raise endings.slot_taken(verdict.message)
    if not run.progress.pushes("done"):
        raise endings.Ending("waiting", f"Waiting for {verdict.evidence['url']} to be merged.", "")


def _follow(run: Run, ground: Ground, call: Call) -> Verdict:
    assert ground.remote
    base, forge = ground.remote, _forge(run, ground.remote.url)
    if known := run.progress.request:
        request = _patiently(run, lambda: forge.read(known.number))
    else:
        request = _open(run, base, forge)
        claims = re.findall(r"Gatepress-Run: ([\w-]+)", request.body)
        if claims and run.id not in claims:
            return Verdict("skipped", _taken(run, request), end_run=True)
        run.note(events.Proposed(request.number, request.url, base.url))
    call.link("url", request.url)
    evidence = {"url": request.url, "number": request.number, "state": request.state}
    if request.state == "closed":
        run.effect(STEP, STEP, request.url, "rejected")
        message = f"{request.url} was closed without being merged."
        remedy = "Its slot is spent. If the request is reopened, resume this run."
        return Verdict("fail", message, evidence, remedy=remedy, point="verification")
    if run.progress.effects.get(STEP) != "done":  # It was reopened.
        run.effect(STEP, STEP, request.url, "done")
    if request.state == "open":
        return Verdict("pass", f"{request.url} is open.", evidence)
    ground.tip, commit = base.fetch(), request.merged_as or "no commit"
    if not (_SHA.fullmatch(commit) and base.repository.contains(ground.tip, commit)):
        message = f"{request.url} was merged as {commit[:64]}, which {base} lacks."
        remedy = "See whether the request's base was changed, or the branch rewritten."
        return Verdict("inconclusive", message, evidence, remedy=remedy)
    _record_merge(run, request.url, commit)
    isolation.stand_on_published(run, ground, commit, call)
    assert run.site
    merged, evidence["commit"] = f"{request.url} was merged as {commit[:7]}", commit
    if not run.site.draft.changes:
        remedy = "See how the request was merged: its change is not on the branch."
        return Verdict("fail", f"{merged}, which changes nothing.", evidence, remedy=remedy)
    ours = run.progress.pushes("done", "branch")[0]
    if base.repository.resolve(f"{ours}^") and not keeps(base.repository.git, ours, commit):
        return Verdict("warn", f"{merged}, with much of our change gone.", evidence)
    return Verdict("pass", f"{merged}.", evidence)


def _record_merge(run: Run, url: str, commit: str) -> None:
    run.effect(f"push {commit}", "merge", f"{url} {commit}", "done")
    run.set_scope(commit=commit)


def _open(run: Run, base: RemoteBranch, forge: Forge) -> Request:
    """Every try looks first, since an earlier one may have opened it and lost the answer."""
    branch, commit = branch_of(run, base).branch, run.progress.pushes("done", "branch")[0]
    title, body = run.recorder.masker.data(
        [base.repository.subject_of(commit), proposal_text.describe(run.recorder.trace())]
    )

    def open_one() -> Request:
        backend.current.fence()
        return forge.open(branch, base.branch, title, body)

    run.effect(STEP, STEP, branch, "unknown")
    try:
        # A forge may take a moment to see a new branch, or call the request a duplicate.
        request = _patiently(
            run,
            lambda: forge.find(branch, base.branch) or open_one(),
            also_retry=("refused", "missing"),
        )
    except ApiError as error:
        if 400 <= error.status < 500:
            run.effect(STEP, STEP, branch, "failed")
        if "not permitted to create or approve" in error.message:
            error.remedy = "Let Actions create pull requests, in the repository's settings."
        error.remedy += f" The branch is pushed; go on with: gatepress resume {run.id}"
        raise
    run.effect(STEP, STEP, request.url, "done")
    return request


def is_still_open(run: Run, notice: Callable[[str], None]) -> bool:
    """A look that leaves no line in the journal, since a request may wait for days."""
    known = run.progress.request
    assert known
    try:
        run.environment.declared = rendering.setting(run.workflow, "env", run.names())
        forge = _forge(run, run.recorder.masker.unseal(known.remote_url), 20)
        request = forge.read(known.number)
    except Fault as fault:
        notice(run.recorder.masker.text(f"{known.url} could not be read: {fault.message}"))
        # Only a passing trouble is waited out. Any other ends the wait, and is reported.
        return not isinstance(fault, ApiError) or fault.trouble in _PASSING
    return request.state == "open"


def withdraw(run: Run, base: RemoteBranch) -> None:
    """A cancelled run's request is closed: a later merge would publish it unobserved."""
    call = Call(run.recorder, "withdraw", "report", "forge", "Our request may have been open.")
    known, branch = run.progress.request, branch_of(run, base).branch
    try:
        forge = _forge(run, base.url, 20)
        request = forge.read(known.number) if known else forge.find(branch, base.branch)
        if request and request.merged_as and _SHA.fullmatch(request.merged_as):
            _record_merge(run, request.url, request.merged_as)
            call.finish("warn", f"{request.url} is already merged, and the site is unverified.", {})
            return
        if request and request.state == "open":
            backend.current.fence()
            forge.close(request.number)
    except Fault as fault:
        call.finish("warn", f"Close the request from {branch} by hand: {fault.message}", {})
        return
    run.effect(STEP, STEP, request.url if request else branch, "rejected")
    call.finish("pass", f"{request.url} is closed." if request else "None had been opened.", {})
