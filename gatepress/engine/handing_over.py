"""What a run does so that another machine of a cluster can carry it on."""

import os

from gatepress.engine.run import Run
from gatepress.git import bundle
from gatepress.git.repository import Repository
from gatepress.text.wording import listed
from gatepress.trace import backend, events
from gatepress.trace.recorder import Call

STEP = "worker"


def note_worker(run: Run) -> None:
    name, differences = backend.current.worker, backend.current.differences
    if not name:
        return
    call = Call(run.recorder, STEP, "isolate", STEP, "The run was in the queue.")
    evidence = {"worker": name, "differences": differences}
    if differences:
        message = f"{name} has another copy of {listed(differences)} than the asker, and uses it."
        call.finish("warn", f"{message} Deploy one copy of the project everywhere.", evidence)
    else:
        call.finish("pass", f"{name} has the run.", evidence)


def share_draft(run: Run, commit: str) -> None:
    """A pack cannot be masked, so a draft with a secret stays here, and would be drafted again."""
    if not (backend.current.is_shared and run.site):
        return
    draft, masker = run.site.draft, run.recorder.masker
    blobs = bundle.contents(draft)
    names = os.fsencode("\n".join(change.path for change in draft.changes))
    has_secret = any(map(masker.found_in_file, [names, *blobs] if masker.names else []))
    backend.current.keep_draft(run.id, {} if has_secret else bundle.pack(draft, commit, blobs))


def bring_draft(run: Run, repository: Repository, reached: events.Checkpoint) -> bool:
    """Whether the repository has the checkpoint, now if not before."""
    if repository.resolve(f"{reached.commit or reached.base}^{{commit}}"):
        return True
    parts = backend.current.draft_of(run.id)
    return bool(reached.commit and bundle.unpack(repository, parts, reached.commit, reached.base))
