"""Starts a run, and sees that it ends with a whole trace whatever goes wrong."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

import msgspec

from gatepress import files
from gatepress.engine import drafting, endings, foresight, phases
from gatepress.engine.endings import Ending
from gatepress.engine.environment import Environment
from gatepress.engine.plan import Plan
from gatepress.engine.run import Run
from gatepress.errors import GatepressError, RecordError, Stopped
from gatepress.kinds.base import Verdict
from gatepress.process.locks import Place
from gatepress.process.stopping import Stop
from gatepress.trace import events, store
from gatepress.trace.masking import Masker
from gatepress.trace.model import FORMAT, Intent, SourceRef, Trace
from gatepress.trace.recorder import Recorder
from gatepress.workflow.loader import fingerprint


class Watcher(Protocol):
    def event(self, event: events.Event) -> None: ...

    def notice(self, message: str) -> None: ...


def start(plan: Plan, stop: Stop, watcher: Watcher) -> Trace:
    with _holding(plan, stop, watcher) as place:
        environment = Environment(plan.secret_names)
        masker = Masker(environment.secrets)
        first = _first_event(plan, masker)
        recorder = Recorder.begin(store.Store(plan.project), first, masker, watcher.event)
        return _carry(Run(plan, recorder, environment, place, stop))


@contextmanager
def _holding(plan: Plan, stop: Stop, watcher: Watcher) -> Iterator[Place]:
    """A workflow never overlaps itself. Its dry runs queue apart from its real ones."""
    purpose = "dry-workflow" if plan.dry_run else "workflow"
    with _state_folder():
        place = Place(f"{purpose}-{plan.key}", purpose, plan.project, plan.key)
    try:
        with _state_folder():
            place.take(
                f"a run of {plan.key}",
                stop,
                lambda holder: watcher.notice(f"Waiting for {holder}."),
            )
        yield place
    finally:
        with suppress(OSError):
            place.release()


@contextmanager
def _state_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GatepressError(
            f"The state folder cannot be used: {files.describe(error)}.",
            "Free some disk space, or set GATEPRESS_HOME to a writable folder.",
        ) from None


def _first_event(plan: Plan, masker: Masker) -> events.RunStarted:
    workflow = plan.workflow
    return events.RunStarted(
        format=FORMAT,
        run_id=store.new_run_id(),
        workflow_key=plan.key,
        title=plan.title,
        dry_run=plan.dry_run,
        source_ref=SourceRef(plan.file, fingerprint(workflow)),
        trigger=plan.trigger,
        intent=Intent(workflow.intent or plan.title, workflow.standing_approval, plan.variables),
        plan=masker.seal(msgspec.to_builtins(plan)),
    )


def _carry(run: Run) -> Trace:
    recorder = run.recorder
    try:
        try:
            _finish(run, _ending_of(run))
        finally:
            with suppress(OSError):
                run.cleanup.close()
        return recorder.trace()
    except RecordError as error:
        return _unrecorded(run, error)
    finally:
        recorder.close()


def _ending_of(run: Run) -> Ending:
    try:
        with run.failing_as("isolate"):
            return phases.conduct(run)
    except Ending as ending:
        return ending
    except Stopped as stopped:
        step = run.last_call.name if run.last_call else "isolate"
        return endings.interrupted(run.recorder.head, step, stopped.signal)


def _finish(run: Run, ending: Ending) -> None:
    with suppress(OSError):
        drafting.keep_draft(run)
    if run.last_call:
        run.last_call.link("trace", store.TRACE_FILE)
    if ending.outcome != "interrupted":
        foresight.skip_the_rest(run, ending.why_skipped)
    failure, pinned = ending.failure, run.progress.pinned
    repository = run.site.draft.worktree.repository if run.site else None
    published = any(e.kind == "push" and e.status == "done" for e in run.recorder.head.effects)
    if failure and repository and pinned and not published:
        command = shlex.join(["git", "-C", str(repository.git.cwd), "show", drafting.pin_ref(run)])
        failure.next += f" The draft is kept: {command}"
    signal = run.stop.signal if ending.outcome == "interrupted" else None
    run.recorder.emit(events.RunFinished(ending.outcome, ending.summary, failure, signal))
    if repository and (published or not failure):
        with suppress(Stopped, OSError):
            if pinned:
                repository.unpin(drafting.pin_ref(run))
            repository.tidy()


def _unrecorded(run: Run, error: RecordError) -> Trace:
    """The journal could not be written, so the run stopped where it was."""
    step = run.last_call.name if run.last_call else "isolate"
    verdict = Verdict("fail", error.message, remedy=error.remedy, recoverability="safe_to_retry")
    ending = endings.failed(run.recorder.head, step, "draft", verdict)
    last = events.RunFinished("failed", ending.summary, ending.failure)
    if run.recorder.head.finished_at is None:
        try:
            run.recorder.emit(last)
        except RecordError:
            return run.recorder.unrecorded(last)
    return run.recorder.trace()
