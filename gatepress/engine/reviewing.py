"""`review: manual`: the run waits before its push, and an approval holds for one patch."""

from gatepress.engine import drafting, endings, handing_over, steps
from gatepress.engine.isolation import Ground
from gatepress.engine.run import Run
from gatepress.git.changes import patch_id
from gatepress.kinds.context import Site
from gatepress.trace import events


def await_approval(run: Run, site: Site) -> None:
    patch = patch_id(site.draft.changes)
    if run.workflow.review != "manual" or patch in run.progress.approved:
        return
    assert site.commit
    with run.failing_as("commit"):
        site.draft.worktree.repository.pin(drafting.pin_ref(run), site.commit)
        handing_over.share_draft(run, site.commit)
    checked = events.Checkpoint(site.draft.base, site.draft.tree, site.commit)
    run.note(events.ReviewRequested(patch, checked))
    again = ", which is not the one approved" if run.progress.approved else ""
    if patch in run.progress.sent_back:
        again = ", which the repair did not change"
    raise endings.Ending(
        "waiting",
        f"Waiting for a review of the patch {patch}{again}: see `gatepress show {run.id}`.",
        "",
    )


def restore_reviewed(run: Run, ground: Ground) -> bool:
    """The very commit that was checked and read is pushed, if the branch has not moved."""
    request, site = run.progress.review, run.site
    assert site
    if (
        not request
        or request.checkpoint != run.progress.checkpoint
        or site.draft.base != ground.tip
    ):
        return False
    assert request.checkpoint.commit
    if run.rules_changed:
        steps.run_automatic(run, "before_checks", only="rules")
    site.commit = request.checkpoint.commit
    with run.failing_as("commit"):
        site.draft.stand_on(site.commit)
    run.set_scope(commit=site.commit)
    return True
