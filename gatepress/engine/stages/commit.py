"""The commit, with the site's hooks. What was checked is what is committed."""

from typing import Any

from gatepress.engine import checkpoints, outcome, reconcile
from gatepress.engine.context import RunContext
from gatepress.engine.transitions import Back, End, Next, Transition
from gatepress.errors import Fault
from gatepress.git import commits
from gatepress.kinds.base import Verdict
from gatepress.text.wording import counted, shortened
from gatepress.trace.recorder import Call
from gatepress.workflow import rendering
from gatepress.workflow.model import Commit


def write_message(run: RunContext) -> Transition:
    """Before the checks, since the `secrets` gate reads the message too."""
    checkpoints.save_artifacts(run)
    if _is_empty(run):  # A dry run still tries its checks.
        return Next() if run.plan.dry_run and not run.state.repairs else _end_empty(run)
    run.site.message = rendering.setting(_policy(run), "message", run.names()) or _usual_message(
        run
    )
    run.site.author = rendering.setting(_policy(run), "author", run.names())
    return Next()


def run(run: RunContext) -> Transition:
    site, made = run.site, list[commits.Commit]()
    if site.changed_by_hook:  # The hook's commit has now passed the gates too.
        site.commit = run.state.header.scope.commit
        site.draft.set_head(str(site.commit))
        return Next()
    if _is_empty(run):
        return _end_empty(run) if _policy(run).on_empty == "fail" else Next()
    before = f"Tree {site.draft.tree[:7]} was checked and staged."
    if end := run.builtin_step("commit", before, lambda call: _commit(run, call, made)):
        return end
    [commit] = made
    if commit.tree == site.draft.tree and not run.recorder.masker.found_in(commit.message):
        site.commit = commit.sha
        return Next()
    run.last_call.decide("Run the gates again", "A hook changed the commit after they had passed.")
    site.draft.uncommit(commit.tree)
    site.message, site.changed_by_hook = commit.message, True
    run.record_draft()
    checkpoints.save_artifacts(run)
    return Back() if site.draft.changes else _end_empty(run)


def _policy(run: RunContext) -> Commit:
    assert run.workflow.commit
    return run.workflow.commit


def _is_empty(run: RunContext) -> bool:
    return not (run.site.draft.changes or run.site.draft.dirty_submodules)


def _end_empty(run: RunContext) -> End:
    if run.state.repairs:
        verdict = Verdict("fail", "The repair took the whole draft away.", remedy="See why.")
    elif _policy(run).on_empty == "fail":
        remedy = "See why the draft steps wrote nothing, or remove commit.on_empty."
        verdict = Verdict("fail", "The draft changed nothing.", remedy=remedy)
    else:
        warnings = outcome.warnings(run.state.trace())
        summary = f"The draft changed nothing, so nothing was pushed{warnings}."
        if run.state.lost_races or run.state.landed("step"):
            summary = f"{run.remote} already has all that the draft changed{warnings}."
        return End("no_change", summary, "the draft changed nothing.")
    return run.fail("commit", "The draft steps were over.", verdict)


def _usual_message(run: RunContext) -> str:
    if run.plan.reverts:
        return commits.revert_message(run.remote.repository, run.plan.reverts.commit)
    titles = [shortened(post["title"] or post["path"]) for post in _moved_posts(run)]
    if len(titles) > 1:
        listing = "\n".join(f"- {title}" for title in titles)
        return f"Publish {titles[0]} and {counted(len(titles) - 1, 'more post')}\n\n{listing}"
    titles = titles or [post["title"] for post in run.values.posts(run.site) if post["title"]]
    if len(titles) == 1:
        return f"Publish {shortened(titles[0])}"
    return f"Publish {shortened(run.plan.title).removeprefix('Publish ')}"


def _moved_posts(run: RunContext) -> list[dict[str, Any]]:
    """The step that moved them knows which files are one post. A later step may have changed it."""
    drafted = {post["path"]: post for post in run.values.posts(run.site)}
    outputs = [run.values.outputs[name] for name, step in run.state.finished.items() if step.moved]
    return [
        drafted.get(post["path"], post)
        for given in outputs
        for each in given.get("each") or [given]
        for post in each.get("posts") or ()
        if isinstance(post, dict) and {"path", "title"} <= post.keys()
    ]


def _commit(run: RunContext, call: Call, made: list[commits.Commit]) -> Verdict:
    claim = reconcile.revert_trailer(run) if run.plan.reverts else reconcile.slot_trailer(run)
    site, trailers = run.site, reconcile.trailers(run, claim)
    with call.log() as log:
        message = commits.with_trailers(site.message, trailers)
        commit = commits.commit(site.draft, message, site.author, log.write)
    made.append(commit)
    run.set_scope(commit=commit.sha)
    evidence = commit.result.evidence() | {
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
