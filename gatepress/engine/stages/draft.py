"""The workflow's `draft` steps, with a checkpoint in git after each."""

import os
from collections.abc import Collection

from gatepress.engine import steps, undeclared
from gatepress.engine.context import RunContext
from gatepress.engine.transitions import Next, Transition
from gatepress.files import MIB, short_hash
from gatepress.git import bundle
from gatepress.git.changes import Change
from gatepress.text.secret_values import as_read
from gatepress.trace import backend, events

_MAX_POSTS_KEPT = 20


def run(run: RunContext) -> Transition:
    remaining = [step for step in run.workflow.draft if step.name not in run.state.finished]
    site = run.workspace.site
    if site and remaining:
        site.drafting_began = run.workspace.file_times.now()
    for step in remaining:
        [result] = steps.run_group(run, "draft", [step])
        if site and result.verdict.wrote and not result.verdict.stops:
            # A new title may give a new path, and the draft that was sent back must not stay.
            before = run.recorder.masker.unmask(run.state.wrote.get(step.name, []))
            site.draft.drop(set(before) - set(result.verdict.wrote))
        if end := steps.finish(run, "draft", [result], _checkpoint(run) if site else None):
            return end
    if site:
        finish(run)
    return Next()


def finish(run: RunContext) -> None:
    run.recorder.emit(events.DraftFinished(_checkpoint(run)))


def pin_ref(run: RunContext) -> str:
    return f"refs/gatepress/drafts/{run.id}"


def _checkpoint(run: RunContext) -> events.Checkpoint:
    draft, checkpoint = run.site.draft, run.state.checkpoint
    if not checkpoint or (checkpoint.base, checkpoint.tree) != (draft.base, draft.tree):
        commit = None
        if draft.changes and not run.plan.dry_run:
            commit = draft.pin(pin_ref(run), short_hash(run.plan.project))
            share(run, commit)
        checkpoint = events.Checkpoint(draft.base, draft.tree, commit)
    run.record_draft()
    return checkpoint


def share(run: RunContext, commit: str) -> None:
    """So that another machine of a cluster can resume the run.

    A pack cannot be masked, so a draft with a secret stays here, and would be drafted again.
    """
    if not backend.current.is_shared:
        return
    draft, masker = run.site.draft, run.recorder.masker
    undeclared.mask_credentials(run)
    blobs = bundle.contents(draft)
    names = os.fsencode("\n".join(change.path for change in draft.changes))
    has_secret = any(map(masker.found_in_file, [names, *blobs] if masker.names else []))
    backend.current.keep_draft(run.id, {} if has_secret else bundle.pack(draft, commit, blobs))


def save_artifacts(run: RunContext) -> None:
    """Save the draft as a patch, and its posts as files, once for each tree."""
    site = run.workspace.site
    if not (site and site.draft.changes) or run.state.kept_tree == site.draft.tree:
        return
    # A credential may have a second half, which masking does not know.
    unsafe = undeclared.mask_credentials(run)
    run.last_call.save("patch", "draft.patch", patch_to_save(run, unsafe), judged_by="checks")
    for post in [each for each in run.values.posts(site) if each["path"] not in unsafe][
        :_MAX_POSTS_KEPT
    ]:
        file = run.root / post["path"]
        if (
            file.is_file()
            and file.stat().st_size <= MIB
            and not _masking_misses(run, file.read_bytes())
        ):
            run.last_call.save("draft", file.name, file.read_bytes(), judged_by="checks")


def patch_to_save(run: RunContext, unsafe: Collection[str] = ()) -> bytes:
    changes = (each for each in run.site.draft.changes if each.path not in unsafe)
    return b"".join(each.patch for each in changes if not _hides_secret(run, each))


def _hides_secret(run: RunContext, change: Change) -> bool:
    """A binary patch is compressed, so masking cannot see into it."""
    masker, file = run.recorder.masker, run.root / change.path
    if not (change.is_binary and masker.names and file.is_file()):
        return _masking_misses(run, change.patch)
    return bool(masker.found_in_file(file.read_bytes()))


def _masking_misses(run: RunContext, content: bytes) -> bool:
    """Whether it has a secret that is escaped in a way which masking does not know."""
    if not (masker := run.recorder.masker).names:
        return False
    masked = masker.text(content.decode(errors="replace"))
    return bool({*masker.found_in(as_read(masked))} - {*masker.found_in(masked)})
