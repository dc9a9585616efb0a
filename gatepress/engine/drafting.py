"""The setup and draft phases, with a checkpoint after each draft step."""

from gatepress.engine import handing_over, steps
from gatepress.engine.run import Run
from gatepress.files import MIB, short_hash
from gatepress.git.changes import Change
from gatepress.text.wording import listed
from gatepress.trace import events

_MOST_POSTS_KEPT = 20


def pin_ref(run: Run) -> str:
    return f"refs/gatepress/drafts/{run.id}"


def set_up(run: Run) -> None:
    steps.run_phase(run, "setup")
    repo = run.plan.repo
    if run.site and repo and (run.workflow.setup or repo.copy):
        with run.failing_as("setup"):
            left = run.site.draft.note_leftovers()
        if left and run.last_call:
            run.last_call.read("left by setup", left[:100])
            run.last_call.decide(f"Left out of the commit: {listed(left)}", "Setup left it.")


def draft(run: Run) -> None:
    remaining = [step for step in run.workflow.draft if step.name not in run.progress.settled]
    if run.site and remaining:
        with run.failing_as("draft"):
            run.site.draft.note_ignored()
    for step in remaining:
        decided = steps.decide_all(run, "draft", [step])
        _drop_superseded(run, decided[0])
        steps.conclude(run, "draft", decided, checkpoint(run))
    finish_draft(run)


def _drop_superseded(run: Run, decided: steps.Decided) -> None:
    """A new title may give a new path, and the draft that was sent back must not stay beside it."""
    before, now = run.progress.wrote.get(decided.step.name, []), decided.verdict.wrote
    if run.site and now and not decided.verdict.stops:
        with run.failing_as("draft"):
            run.site.draft.drop(set(before) - set(now))


def finish_draft(run: Run) -> None:
    if reached := checkpoint(run):
        run.recorder.emit(events.DraftFinished(reached))


def checkpoint(run: Run) -> events.Checkpoint | None:
    if not run.site:
        return None
    draft, last = run.site.draft, run.progress.checkpoint
    if last is None or (last.base, last.tree) != (draft.base, draft.tree):
        commit = None
        if draft.changes and not run.plan.dry_run:
            with run.failing_as("draft"):
                commit = draft.pin(pin_ref(run), short_hash(run.plan.project))
                handing_over.share_draft(run, commit)
        run.progress.reach(events.Checkpoint(draft.base, draft.tree, commit))
    note_draft(run)
    return run.progress.checkpoint


def note_draft(run: Run) -> None:
    assert run.site
    draft = run.site.draft
    run.set_scope(base=draft.base, tree=draft.tree, files=[change.path for change in draft.changes])


def keep_draft(run: Run) -> None:
    """Save the draft as a patch, and its posts as files, once for each tree."""
    site, call = run.site, run.last_call
    if not (site and call and site.draft.changes) or run.kept_tree == site.draft.tree:
        return
    run.kept_tree = site.draft.tree
    call.save("patch", "draft.patch", patch_to_keep(run), judged_by="checks")
    for post in run.posts()[:_MOST_POSTS_KEPT]:
        file = run.root / post["path"]
        if file.is_file() and file.stat().st_size <= MIB:
            call.save("draft", file.name, file.read_bytes(), judged_by="checks")


def patch_to_keep(run: Run) -> bytes:
    assert run.site
    return b"".join(c.patch for c in run.site.draft.changes if not _hides_secret(run, c))


def _hides_secret(run: Run, change: Change) -> bool:
    """A binary patch is compressed, so masking cannot see into it."""
    masker, file = run.recorder.masker, run.root / change.path
    if not (change.is_binary and masker.names and file.is_file()):
        return False
    return bool(masker.found_in_file(file.read_bytes()))
