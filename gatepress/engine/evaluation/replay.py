"""`eval`: kept drafts, good and bad, go through today's checks."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gatepress import files
from gatepress.engine.lock import WorkflowLock
from gatepress.engine.notices import Listener, Notice
from gatepress.engine.plan import Plan, Replay, given_variables
from gatepress.errors import RecordError, UsageError
from gatepress.process.stop import Stop
from gatepress.trace import backend, events, journal, store
from gatepress.trace.model import Artifact, Result, Scope, Trace

# Keys of a plan whose patch is not a draft as a night would have it judged.
_NO_REAL_DRAFT = ("skip", "reverts", "nights_before")


class KeptDraft(Struct):
    """Its `verdict` is None if the checks never came to one."""

    patch: Artifact
    base: str
    files: list[str]
    judged_at: str
    gates: dict[str, Result] = {}
    verdict: Literal["pass", "fail"] | None = None


def drafts_in(history: list[events.Event]) -> Iterator[KeptDraft]:
    draft, scope = None, Scope()
    for event in history:
        match event:
            case events.ScopeChanged():
                scope = event.scope
            case events.ArtifactSaved(judged_by="checks") if event.artifact.kind == "patch":
                yield from [draft] if draft and draft.verdict else ()
                draft = KeptDraft(event.artifact, scope.base or "", scope.files, event.time)
            case _ if draft is None or draft.verdict:
                pass
            case events.StepFinished(phase="checks"):
                draft.gates |= event.verdicts
                draft.judged_at = event.time
            case events.CallStarted(phase="commit" | "push", uses="git") | events.ReviewRequested():
                draft.verdict = "pass" if draft.gates else None
            case events.EditRefused():
                draft = None
            case events.RepairBegun() | events.Concluded():
                # A check that lacked its tool said nothing of the draft.
                judged = event.failure and event.failure.point == "verification"
                draft.verdict = "fail" if judged and "fail" in draft.gates.values() else None
    yield from [draft] if draft and draft.verdict else ()


class Replayed(Struct):
    """`gates` has each gate whose result changed. `trace` is the folder of the replay's own."""

    run_id: str
    patch: str
    files: list[str]
    before: str
    after: Literal["pass", "fail", "inconclusive"]
    changed: bool
    gates: list[dict[str, str | None]]
    summary: str
    trace: str


def require_commit(plan: Plan) -> None:
    if not plan.workflow.commit:
        raise UsageError(
            f'"{plan.key}" commits nothing, so it has no drafts.', "Name a workflow with `commit`."
        )


@contextmanager
def evaluating(
    plan: Plan, place: Path, stop: Stop, listener: Listener
) -> Iterator[tuple[WorkflowLock, Path]]:
    """The lock of the workflow's dry runs, and the emptied folder in `place` for their traces."""
    home = store.Store(plan.project / place).root / plan.key
    with WorkflowLock(plan.project, plan.key, stop, listener, dry_run=True) as lock:
        lock.take()
        with store.writing(home):
            files.make_ignored_folder(plan.project / ".gatepress")
            files.remove(home)
        yield lock, home


def evaluate(plan: Plan, most: int, stop: Stop, listener: Listener) -> Iterator[Replayed]:
    require_commit(plan)
    with evaluating(plan, files.EVALUATIONS, stop, listener) as (lock, home):
        for folder, start, draft in islice(_kept(plan, listener), most):
            kept = Replay(
                str(folder), draft.patch.path_or_url, draft.base, draft.files, draft.judged_at
            )
            time, given = start.plan.data["time"], given_variables(start)
            trace = lock.start(
                replace(plan, replay=kept, time=time, variables=plan.variables | given)
            )
            stop.check()
            yield _compared(start.run_id, draft, trace, home / trace.run_id)


def _kept(plan: Plan, listener: Listener) -> Iterator[tuple[Path, events.RunStarted, KeptDraft]]:
    """Newest first. A draft that was judged twice counts with its latest verdict."""
    backend.current.refresh([plan.key])
    met: set[str | None] = set()
    for folder in store.Store(plan.project).folders(plan.key):
        backend.current.fetch(folder)
        try:
            history = journal.read(folder).events
        except (RecordError, OSError) as error:
            listener(Notice(f"Run {folder.name} is left out: {error}"))
            continue
        for draft in list(drafts_in(history))[::-1]:
            start = history[0]
            assert isinstance(start, events.RunStarted)
            if draft.patch.sha256 in met or any(map(start.plan.data.get, _NO_REAL_DRAFT)):
                continue
            met.add(draft.patch.sha256)
            if reason := _why_unusable(folder, draft):
                listener(Notice(f"A draft of run {folder.name} is left out: {reason}."))
            else:
                yield folder, start, draft


def _why_unusable(folder: Path, draft: KeptDraft) -> str | None:
    file = store.artifact_file(folder, draft.patch.path_or_url)
    if not file or files.sha256_of(file) != draft.patch.sha256:
        return "its patch is missing or was changed"
    return "it held a secret, which was not kept" if draft.gates.get("secrets") == "fail" else None


def changed_gates(then: dict[str, Result], now: dict[str, Result]) -> list[dict[str, str | None]]:
    """A gate that one of the two never reached has not changed its mind."""
    pairs = ((name, then.get(name), now.get(name)) for name in then | now)
    return [
        {"gate": name, "before": before, "after": after}
        for name, before, after in pairs
        if before != after
        and ("fail" in (before, after) or not {before, after} & {None, "skipped"})
    ]


def _compared(run_id: str, draft: KeptDraft, trace: Trace, folder: Path) -> Replayed:
    checks = (each.name for each in trace.steps if each.phase == "checks")
    now = {name: trace.verification[name] for name in checks if name in trace.verification}
    failure = trace.failure
    after: Literal["pass", "fail", "inconclusive"] = (
        "pass" if trace.outcome == "dry_run" else "inconclusive"
    )
    if failure and failure.point == "verification" and "fail" in now.values():
        after = "fail"
    before = str(draft.verdict)
    changed = after not in (before, "inconclusive")
    return Replayed(
        run_id,
        draft.patch.path_or_url,
        draft.files,
        before,
        after,
        changed,
        changed_gates(draft.gates, now),
        trace.summary,
        str(folder),
    )
