"""A dry run that judges a kept draft, in place of drafting."""

from pathlib import Path

from gatepress.engine import committing, drafting, endings, isolation, learning, steps
from gatepress.engine.isolation import Ground
from gatepress.engine.plan import Replay
from gatepress.engine.progress import read_progress
from gatepress.engine.run import Run
from gatepress.kinds.base import Verdict
from gatepress.text.wording import counted
from gatepress.trace import journal
from gatepress.trace.recorder import Call


def judge(run: Run, ground: Ground, replay: Replay) -> endings.Ending:
    """The site's tools and checks are today's, and its content is as it was on that night."""
    folder = Path(replay.folder)

    def put_back(call: Call) -> Verdict:
        assert run.site
        before = run.site.draft.commit_without(replay.files, replay.base)
        isolation.reset_site(run, ground, before, call)
        return isolation.isolated(ground, before)

    def apply(_: Call) -> Verdict:
        assert run.site
        masked = (folder / replay.patch).read_bytes().decode(errors="surrogateescape")
        run.site.draft.apply_patch(
            run.recorder.masker.unseal(masked).encode(errors="surrogateescape")
        )
        drafting.note_draft(run)
        message = f"Applied the draft of run {folder.name}: {counted(len(replay.files), 'file')}."
        return Verdict("pass", message, {"run": folder.name, "patch": replay.patch})

    learning.load_rules(run)
    run.perform("isolate", "The site had the draft's files as they are today.", put_back)
    drafting.set_up(run)
    earlier = read_progress(journal.read(folder).events)
    run.progress.moved.update(earlier.moved)
    for name, settled in earlier.settled.items():
        if settled.phase == "draft":
            steps.recall(run, name, settled)
    run.progress.reached.update(step.name for step in run.workflow.draft)
    run.perform("draft", "The draft was not applied.", apply, name="replay")
    assert run.site
    committing.check(run, run.site)
    return endings.completed(run.recorder.trace(), run.workflow)
