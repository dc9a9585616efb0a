"""A workflow's lock. Its holder alone starts, resumes or ends that workflow's runs."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec

from gatepress.engine import foresight, proposing, repairing, resuming, runner
from gatepress.engine.environment import Environment
from gatepress.engine.plan import Plan
from gatepress.engine.resuming import Intention
from gatepress.engine.run import Run
from gatepress.engine.spans import spans_for
from gatepress.errors import Fault, RecordError, UsageError
from gatepress.files import EVALUATIONS
from gatepress.process.locks import LockedFolder, state_folder
from gatepress.process.stop import POLL_INTERVAL, Stop
from gatepress.trace import backend, events, journal, store
from gatepress.trace.masking import Masker
from gatepress.trace.model import FORMAT, Intent, SourceRef, Trace
from gatepress.trace.recent import SET_ASIDE_FILE, Recent, is_unfinished
from gatepress.trace.recorder import Recorder
from gatepress.workflow.loader import fingerprint

Review = Callable[[str], events.Reviewed]


class Watcher(Protocol):
    def event(self, event: events.Event) -> None: ...

    def notice(self, message: str) -> None: ...

    def ended(self, trace: Trace) -> None: ...


class Turn:
    """A workflow never overlaps itself. Its dry runs queue apart from its real ones."""

    def __init__(
        self, project: Path, key: str, stop: Stop, watcher: Watcher, *, dry_run: bool = False
    ) -> None:
        self._project, self._key, self._stop, self._watcher = project, key, stop, watcher
        self._recent, self._dry_run = Recent(project, key), dry_run
        self.traces: list[Trace] = []
        self.set_aside: list[RecordError] = []
        # What `pick_up` had to leave unfinished, with the reason if it could not be taken up.
        self.left: list[tuple[Trace, str | None]] = []
        purpose = "dry-workflow" if dry_run else "workflow"
        with state_folder():
            self._place = LockedFolder(f"{purpose}-{key}", purpose, project, key)

    def __enter__(self) -> "Turn":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._place.release()

    def take(self) -> None:
        with state_folder():
            self._place.take(
                f"a run of {self._key}",
                self._stop,
                lambda holder: self._watcher.notice(f"Waiting for {holder}."),
            )
        self._tidy()

    def try_take(self) -> bool:
        with state_folder():
            taken = self._place.try_take(f"a run of {self._key}") is not None
        if taken:
            self._tidy()
        return taken

    def _tidy(self) -> None:
        if not self._dry_run:
            self._recent.tidy()

    def start(self, plan: Plan) -> Trace:
        environment = Environment(plan.secret_names)
        masker = Masker(environment.secrets)
        first = _first_event(plan, masker)
        home = self._project / EVALUATIONS if plan.replay else self._project
        recorder = Recorder.begin(store.Store(home), first, masker, self._watcher.event)
        if not plan.dry_run:
            self._recent.remind(first.run_id)
        run = Run(plan, recorder, environment, self._place, self._stop)
        run.set_aside = [error.message for error in self.set_aside]
        return self._carry(run)

    def pick_up(self) -> list[Trace]:
        """Finish or end what earlier runs left unfinished. Gives those that were carried on."""
        carried, unfinished = [], self._recent.unfinished()
        if not unfinished:
            self._recent.flag_awaiting_merge(False)
        for folder, _ in unfinished:
            if self._stop.signal:
                break
            try:
                run = self._take_up(folder)
            except RecordError as error:
                self._put_aside(folder, error)
                continue
            if run:
                trace = self._carry(run)
                if is_unfinished(trace):
                    self.left.append((trace, None))
                if not (run.vetoed or run.plan.foregone):
                    carried.append(trace)
        return carried

    def _take_up(self, folder: Path) -> Run | None:
        if (trace := store.load(folder)).outcome == "running":  # Under another state folder.
            self._watcher.notice(f"Waiting for run {trace.run_id}.")
            while journal.has_writer(folder):
                self._stop.sleep(POLL_INTERVAL)
            trace = store.load(folder)
        if not is_unfinished(trace):
            return None
        try:
            asked = (folder / store.CANCEL_FILE).exists()
            run, reason = self._reopen(folder, "cancel" if asked else "automatic"), None
        except UsageError as error:
            run, reason = None, error.message
        if run is None:
            self._recent.remind(trace.run_id)
            self.left.append((trace, reason))
        return run

    def _put_aside(self, folder: Path, error: RecordError) -> None:
        self._watcher.notice(f"Run {folder.name} is set aside: {error}")
        self.set_aside.append(error)
        self._recent.forget(folder.name)
        with suppress(OSError):
            (folder / SET_ASIDE_FILE).write_text(f"{error}\n")

    def carry_on(self, folder: Path, intention: Intention, review: Review | None = None) -> Trace:
        if run := self._reopen(folder, intention, review):
            return self._carry(run)
        self._watcher.ended(trace := store.load(folder))
        return trace

    def _reopen(
        self, folder: Path, intention: Intention, review: Review | None = None
    ) -> Run | None:
        """None if the run is waiting, and what it waits for has not come."""
        backend.current.fetch(folder)
        before = store.load(folder)
        with store.writing(folder):
            opened = journal.Journal(folder)
        run = None
        try:
            start = opened.earlier[0]
            assert isinstance(start, events.RunStarted)
            restored = resuming.restore(start, self._project)
            recorder = Recorder(folder, opened, restored.masker, self._watcher.event)
            found = Run(restored.plan, recorder, restored.environment, self._place, self._stop)
            waiting = before.outcome == "waiting" and intention != "cancel" and not review
            if not (waiting and self._must_wait(found)):
                run = self._resumed(found, restored.flaw, before, intention, review)
        finally:
            if run is None:
                opened.close()
        return run

    def _must_wait(self, run: Run) -> bool:
        self._recent.flag_awaiting_merge(run.progress.request is not None)
        return not run.progress.request or proposing.is_still_open(run, self._watcher.notice)

    def _resumed(
        self, run: Run, flaw: str | None, before: Trace, intention: Intention, review: Review | None
    ) -> Run:
        verdict = review(_awaited_patch(run, before)) if review else None
        answers: list[events.Event] = (
            [verdict, *repairing.asked_by(run, verdict)] if verdict else []
        )
        for answer in answers:
            run.progress.apply(answer)
        if verdict and not run.progress.rejection:
            intention = "resume"
        run.veto = resuming.veto(run, flaw, intention)
        if intention == "resume" and flaw:
            raise UsageError(
                f"Run {run.id} cannot be resumed: {flaw}.",
                "Set the secrets and restore the definition that it began with, or cancel it.",
            )
        if not (run.veto or run.progress.conclusion or run.plan.foregone):
            try:  # A call from the wrong shell must leave the run as resumable as it was.
                run.environment.require(foresight.needed_secrets(run))
            except Fault as fault:
                raise UsageError(fault.message, fault.remedy) from None
        if intention == "resume":
            (run.recorder.folder / store.CANCEL_FILE).unlink(missing_ok=True)
        self._recent.remind(run.id)
        automatic = intention == "automatic"
        run.recorder.emit(events.RunResumed(run.id, run.plan.key, automatic, before.failure))
        store.Store(self._project).mark_changed(run.recorder.folder)
        for answer in answers:
            run.recorder.emit(answer)
        return run

    def _carry(self, run: Run) -> Trace:
        if spans := spans_for(run.recorder.head, self._watcher.notice):
            run.spans = spans
            run.recorder.listeners.append(spans.hear)
        trace = runner.carry(run)
        with suppress(OSError):
            self._place.ledger.end_survivors()
        if run.recorder.has_ending and not is_unfinished(trace):
            self._recent.forget(run.id)
        if run.progress.request:
            self._recent.flag_awaiting_merge(trace.outcome == "waiting")
        self.traces.append(trace)
        self._watcher.ended(trace)
        if spans:
            spans.close(trace)
        return trace


def require_waiting(trace: Trace) -> None:
    if trace.outcome != "waiting":
        raise UsageError(
            f"Run {trace.run_id} is not waiting for a review: its outcome is {trace.outcome}.",
            "See `gatepress list`.",
        )


def _awaited_patch(run: Run, trace: Trace) -> str:
    require_waiting(trace)
    if run.progress.request:
        raise UsageError(
            f"Run {run.id} is waiting for {run.progress.request.url}, not for a review here.",
            "Merge or close the request, or cancel the run.",
        )
    assert run.progress.review
    return run.progress.review.patch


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
        secret_names=plan.secret_names,
        plan=masker.seal(msgspec.to_builtins(plan)),
    )
