"""The checks and commit phases. What was checked is what is committed."""

from gatepress.engine import drafting, endings, foresight, settling, steps
from gatepress.engine.run import Run
from gatepress.errors import Fault
from gatepress.git import commits
from gatepress.kinds.base import Verdict
from gatepress.kinds.context import Site
from gatepress.text.wording import shortened
from gatepress.trace.recorder import Call
from gatepress.workflow import rendering
from gatepress.workflow.model import Commit


def check_and_commit(run: Run, site: Site, policy: Commit) -> None:
    drafting.keep_draft(run)
    drafted = bool(site.draft.changes or site.draft.dirty_submodules)
    if drafted:
        with run.failing_as("commit"):
            site.message = _message(run, policy)
            site.author = rendering.setting(policy, "author", run.names())
    elif run.progress.repairs or not run.plan.dry_run:
        _end_empty(run, policy)
    check(run, site)
    if not drafted:
        if policy.on_empty == "fail":
            _end_empty(run, policy)
        return
    made: list[commits.Commit] = []
    before = f"Tree {site.draft.tree[:7]} was checked and staged."
    run.perform("commit", before, lambda call: _commit(run, site, call, made))
    commit = made[0]
    if commit.tree != site.draft.tree or run.recorder.masker.found_in(commit.message):
        _check_again(run, site, policy, commit)
    site.commit = commit.sha


def _end_empty(run: Run, policy: Commit) -> None:
    if policy.on_empty == "fail" or run.progress.repairs:
        remedy = "See why the draft steps wrote nothing, or remove commit.on_empty."
        verdict = Verdict("fail", "The draft changed nothing.", remedy=remedy)
        if run.progress.repairs:
            verdict.message, verdict.remedy = "The repair took the whole draft away.", "See why."
        run.perform("commit", "The draft steps were over.", lambda _: verdict)
    warnings = endings.warnings(run.recorder.trace())
    summary = f"The draft changed nothing, so nothing was pushed{warnings}."
    raise endings.Ending("no_change", summary, "the draft changed nothing.")


def _message(run: Run, policy: Commit) -> str:
    if message := rendering.setting(policy, "message", run.names()):
        return str(message)
    titles = [post["title"] for post in run.posts() if post["title"]]
    return f"Publish {shortened(titles[0] if len(titles) == 1 else run.plan.title)}"


def check(run: Run, site: Site) -> None:
    run.progress.reached -= {step.name for step in run.workflow.checks}
    steps.run_automatic(run, "before_checks")
    if run.workflow.checks:
        with run.failing_as("checks"):
            site.draft.begin_checks()
            run.window.restart()
            foresight.clear_stale_files(run)
        steps.run_phase(run, "checks")
        steps.run_automatic(run, "after_checks")


def _commit(run: Run, site: Site, call: Call, made: list[commits.Commit]) -> Verdict:
    vouching = f"Gatepress-Evidence: {run.recorder.position}"
    trailers = list(filter(None, (settling.run_trailer(run), settling.slot_trailer(run), vouching)))
    with call.log() as log:
        message = commits.with_trailers(site.message, trailers)
        commit = commits.commit(site.draft, message, site.author, log.write)
    made.append(commit)
    run.set_scope(commit=commit.sha)
    evidence = commit.answer.evidence() | {
        "commit": commit.sha,
        "tree": commit.tree,
        "author": commit.author,
        "message": commit.message,
        "log": log.name,
    }
    if not set(trailers) <= set(commit.message.splitlines()):
        raise Fault(
            "A hook removed the Gatepress trailers, without which a crash could publish twice.",
            "Make the commit-msg hook keep the lines that start with Gatepress-.",
            point="verification",
            evidence=evidence,
        )
    done = f"Committed {commit.sha[:7]}: {shortened(commit.message.splitlines()[0], 80)}"
    if commit.absent_hooks:
        warning = (
            f"The site's hooks did not run: core.hooksPath is {commit.absent_hooks}, which the "
            "worktree lacks. Install them in a setup step."
        )
        return Verdict("warn", f"{done}. {warning}", evidence | {"warning": warning})
    return Verdict("pass", done, evidence)


def _check_again(run: Run, site: Site, policy: Commit, commit: commits.Commit) -> None:
    assert run.last_call
    run.last_call.decide("Run the gates again", "A hook changed the commit after they had passed.")
    with run.failing_as("commit"):
        site.draft.reopen(commit.tree)
    site.message, site.changed_by_hook = commit.message, True
    drafting.note_draft(run)
    if not site.draft.changes:
        _end_empty(run, policy)
    drafting.keep_draft(run)
    check(run, site)
    with run.failing_as("commit"):
        site.draft.stand_on(commit.sha)
