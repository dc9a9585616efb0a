"""`commit.via: pull_request`: open one request for the pushed branch, and wait for its merge."""

import re
from typing import TYPE_CHECKING

from gatepress.engine import forge
from gatepress.engine.context import RunContext
from gatepress.engine.stages import isolate
from gatepress.engine.transitions import Next, Transition, Wait
from gatepress.git.changes import contains_change
from gatepress.kinds.base import Verdict
from gatepress.net.api import ApiError
from gatepress.text.wording import printable, shortened
from gatepress.trace import backend, events
from gatepress.trace.model import Attempt, Trace
from gatepress.trace.recorder import Call

if TYPE_CHECKING:
    from gatepress.forges.base import Forge, PullRequest

_MAX_ROWS = 100


def run(run: RunContext) -> Transition:
    """Goes on once the request is merged and the worktree is at its commit."""
    ours = str(run.state.landed("branch"))
    run.set_scope(commit=ours)

    def ask(call: Call) -> Verdict:
        try:
            return _follow(run, ours, call)
        except ApiError as error:
            verdict = Verdict.of(error)
            if error.kind in ("malformed", *forge.TRANSIENT):
                verdict.result = "inconclusive"
            return verdict

    before = "Our branch was pushed, and its merge had not been seen."
    if end := run.builtin_step("push", before, ask, name="pull_request"):
        return end
    assert run.state.pull_request
    url = run.state.pull_request.url
    return Next() if run.state.landed() else Wait(f"Waiting for {url} to be merged.")


def _follow(run: RunContext, ours: str, call: Call) -> Verdict:
    base, api = run.remote, forge.connect(run, run.remote.url)
    if known := run.state.pull_request:
        request = forge.with_retries(run, lambda: api.read(known.number))
    else:
        request = _open(run, ours, api)
        claims = re.findall(r"Gatepress-Run: ([\w-]+)", request.body)
        if claims and run.id not in claims:
            return Verdict("skipped", forge.slot_taken_by(run, request), end_run=True)
        run.recorder.emit(events.PullRequestOpened(request.number, request.url, base.url))
    call.link("url", request.url)
    evidence = {"url": request.url, "number": request.number, "state": request.state}
    if request.state == "closed":
        forge.record(run, request.url, "rejected")
        message = f"{request.url} was closed without being merged."
        remedy = "Its slot is spent. If the request is reopened, resume this run."
        return Verdict("fail", message, evidence, remedy=remedy, point="verification")
    if run.state.effect(forge.EFFECT) != "done":  # It was reopened.
        forge.record(run, request.url, "done")
    if request.state == "open":
        return Verdict("pass", f"{request.url} is open.", evidence)
    run.workspace.tip, commit = base.fetch(), request.merged_as or "no commit"
    if not (forge.SHA.fullmatch(commit) and base.repository.contains(run.workspace.tip, commit)):
        message = f"{request.url} was merged as {commit[:64]}, which {base} lacks."
        remedy = "See whether the request's base was changed, or the branch rewritten."
        return Verdict("inconclusive", message, evidence, remedy=remedy)
    forge.record_merge(run, request)
    isolate.check_out_published(run, commit, call)
    merged, evidence["commit"] = f"{request.url} was merged as {commit[:7]}", commit
    if not run.site.draft.changes:
        remedy = "See how the request was merged: its change is not on the branch."
        return Verdict("fail", f"{merged}, which changes nothing.", evidence, remedy=remedy)
    if base.repository.resolve(f"{ours}^") and not contains_change(
        base.repository.git, ours, commit
    ):
        return Verdict("warn", f"{merged}, with much of our change gone.", evidence)
    return Verdict("pass", f"{merged}.", evidence)


def _open(run: RunContext, commit: str, api: "Forge") -> "PullRequest":
    """Every try looks first, since an earlier one may have opened it and lost the answer."""
    base, branch = run.remote, forge.branch_of(run).branch
    title, body = run.recorder.masker.data(
        [base.repository.subject_of(commit), _body(run.state.trace())]
    )

    def find_or_open() -> "PullRequest":
        if found := api.find(branch, base.branch):
            return found
        backend.current.fence()
        return api.open(branch, base.branch, title, body)

    forge.record(run, branch, "unknown")
    try:
        # A forge may take a moment to see a new branch, or call the request a duplicate.
        request = forge.with_retries(run, find_or_open, also=("refused", "missing"))
    except ApiError as error:
        if 400 <= error.status < 500:
            forge.record(run, branch, "failed")
        if "not permitted to create or approve" in error.message:
            error.remedy = "Let Actions create pull requests, in the repository's settings."
        error.remedy += f" The branch is pushed; go on with: gatepress resume {run.id}"
        raise
    forge.record(run, request.url, "done")
    return request


def _body(trace: Trace) -> str:
    """The gates, and the evidence of each."""
    rows = [
        f"| {_code(step.name)} | {step.result} | {_code(_evidence(step))} |"
        for step in list(filter(trace.is_gate, trace.last_attempts()))[:_MAX_ROWS]
    ]
    claims = [f"Gatepress-Run: {trace.run_id}"]
    if trace.trigger.slot:
        claims.append(f"Gatepress-Slot: {trace.workflow_key} {trace.trigger.slot}")
    return "\n".join(
        [
            f"Gatepress drafted this for {_code(trace.intent.goal)}, and checked the tree "
            f"{_code(trace.scope.tree or '')}. It follows the deploy once this is merged.",
            "",
            "| Gate | Result | Evidence |",
            "|---|---|---|",
            *rows,
            "",
            "```text",
            *claims,
            "```",
        ]
    )


def _evidence(step: Attempt) -> str:
    if "command" in step.evidence and "exit_code" in step.evidence:
        return f"{step.evidence['command']} (exit code {step.evidence['exit_code']})"
    return step.state_change.after


def _code(text: str) -> str:
    """In a code span nothing mentions a person, closes a ticket or is taken for a command."""
    text = shortened(printable(text), 300).replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"
