"""A workflow's lock. Its holder alone starts, resumes or ends that workflow's runs."""

from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec

from gatepress.engine import foresight, resuming, runner
from gatepress.engine.environment import Environment
from gatepress.engine.plan import Plan
from gatepress.engine.progress import read_progress
from gatepress.engine.resuming import Intention
from gatepress.engine.run import Run
from gatepress.errors import Fault, RecordError, UsageError
from gatepress.process.locks import Place, state_folder
from gatepress.process.stopping import Stop
from gatepress.trace import events, journal, store
from gatepress.trace.masking import Masker
from gatepress.trace.model import FORMAT, Intent, SourceRef, Trace
from gatepress.trace.recent import Recent, is_unfinished
from gatepress.trace.recorder import Recorder
from gatepress.workflow.loader import fingerprint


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
        self._recent = Recent(project, key)
        self._set_aside: list[str] = []
        self.traces: list[Trace] = []
        purpose = "dry-workflow" if dry_run else "workflow"
        with state_folder():
            self._place = Place(f"{purpose}-{key}", purpose, project, key)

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

    def try_take(self) -> bool:
        with state_folder():
            return self._place.try_take(f"a run of {self._key}") is not None

    def start(self, plan: Plan) -> Trace:
        environment = Environment(plan.secret_names)
        masker = Masker(environment.secrets)
        first = _first_event(plan, masker)
        recorder = Recorder.begin(store.Store(self._project), first, masker, self._watcher.event)
        run = Run(plan, recorder, environment, self._place, self._stop)
        run.set_aside, self._set_aside = self._set_aside, []
        return self._carry(run)

    def pick_up(self) -> list[Trace]:
        """Finish or end what earlier runs left unfinished. Gives those that were carried on."""
        carried = []
        for folder, found in self._recent.unfinished():
            try:
                if isinstance(found, RecordError):
                    raise found
                if self._stop.signal:
                    break
                asked = (folder / store.CANCEL_FILE).exists()
                run = self._reopen(folder, "cancel" if asked else "automatic")
            except RecordError as error:
                self._watcher.notice(f"Run {folder.name} is set aside: {error}")
                self._set_aside.append(error.message)
                self._recent.forget(folder.name)
                continue
            trace = self._carry(run)
            if not (run.vetoed or run.plan.foregone):
                carried.append(trace)
        return carried

    def carry_on(self, folder: Path, intention: Intention) -> Trace:
        return self._carry(self._reopen(folder, intention))

    def _reopen(self, folder: Path, intention: Intention) -> Run:
        before = store.load(folder)
        with store.writing(folder):
            opened = journal.Journal(folder)
        try:
            start = opened.earlier[0]
            assert isinstance(start, events.RunStarted)
            restored = resuming.restore(start, self._project)
            progress = read_progress(opened.earlier)
            recorder = Recorder(folder, opened, restored.masker, self._watcher.event)
            run = Run(restored.plan, recorder, restored.environment, self._place, self._stop)
            if intention == "resume":
                _refuse_in_vain(run, restored.flaw)
                (folder / store.CANCEL_FILE).unlink(missing_ok=True)
            self._recent.remind(run.id)
            run.veto = resuming.veto(restored, progress, start.time, intention)
            automatic = intention == "automatic"
            recorder.emit(events.RunResumed(run.id, run.plan.key, automatic, before.failure))
        except BaseException:
            opened.close()
            raise
        return run

    def _carry(self, run: Run) -> Trace:
        trace = runner.carry(run)
        with suppress(OSError):
            self._place.ledger.end_survivors()
        if not is_unfinished(trace):
            self._recent.forget(run.id)
        elif trace.outcome != "interrupted":
            self._recent.remind(run.id)
        self.traces.append(trace)
        self._watcher.ended(trace)
        return trace


def _refuse_in_vain(run: Run, flaw: str | None) -> None:
    """A person's `resume` from the wrong shell must leave the run as resumable as it was."""
    if flaw:
        raise UsageError(
            f"Run {run.id} cannot be resumed: {flaw}.",
            "Set the secrets and restore the definition that it began with, or cancel it.",
        )
    try:
        run.environment.require(foresight.needed_secrets(run))
    except Fault as fault:
        raise UsageError(fault.message, fault.remedy) from None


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
