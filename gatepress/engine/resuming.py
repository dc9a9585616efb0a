"""Takes a run up again: the plan that it began with, and whether it may go on."""

from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gatepress import clock
from gatepress.engine.endings import CANCELLED, Veto
from gatepress.engine.environment import Environment
from gatepress.engine.plan import Plan
from gatepress.engine.progress import Progress
from gatepress.engine.run import Run
from gatepress.engine.tries import MOST_AUTOMATIC_RESUMES, MOST_HAND_OVERS, MOST_TRIES
from gatepress.errors import RecordError, UsageError
from gatepress.text.durations import format_duration
from gatepress.text.wording import listed, sentence
from gatepress.trace import backend, events
from gatepress.trace.masking import Masker
from gatepress.workflow import loader

Intention = Literal["automatic", "resume", "cancel"]


class Restored(Struct):
    """With a `flaw`, some of the plan is still masked: good for ending the run, and no more."""

    plan: Plan
    environment: Environment
    masker: Masker
    flaw: str | None


def restore(start: events.RunStarted, project: Path) -> Restored:
    environment = Environment(start.secret_names)
    masker = Masker(environment.secrets, set(start.secret_names) - set(environment.secrets))
    file = project / Path(masker.unseal(start.source_ref.file)).name
    fields = masker.unseal(start.plan.data) | {"file": str(file)}
    whole = masker.restorable(start.plan)
    if lost := [key for key in fields if key not in whole and key != "file"]:
        lost = _take_from_file(fields, lost, start, masker)
    try:
        plan = msgspec.convert(fields, Plan)
    except msgspec.ValidationError as error:
        raise RecordError(
            f"The plan of run {start.run_id} cannot be read: {error}.",
            "Set the secrets that it began with, or move its folder out of traces/.",
        ) from None
    flaw = f"its journal holds a masked value in its {listed(lost)}" if lost else None
    return Restored(plan, environment, masker, flaw)


def _take_from_file(
    fields: dict[str, Any], lost: list[str], start: events.RunStarted, masker: Masker
) -> list[str]:
    """An unchanged workflow file still has what masking took out. Gives what is still lost."""
    try:
        workflow = loader.load(Path(fields["file"])).workflow(start.workflow_key)
    except UsageError:
        return lost
    if loader.fingerprint(workflow) != start.source_ref.sha256:
        return lost
    fields["workflow"] = msgspec.to_builtins(workflow)
    masked = start.plan.data.get("variables", {})
    own = {k: v for k, v in workflow.vars.items() if masker.data(v) == masked.get(k)}
    given = {k: v for k, v in fields.get("variables", {}).items() if k not in own}
    fields["variables"] = own | given
    mended = {"workflow"} if "***" in str(given) else {"workflow", "variables"}
    return [key for key in lost if key not in mended]


def veto(run: Run, flaw: str | None, intention: Intention) -> Veto | None:
    progress = run.progress
    if rejection := progress.rejection:
        reason = f"{rejection.reviewer} rejected it"
        reason += f": {rejection.feedback}" if rejection.feedback else ""
        return Veto("cancelled", sentence(reason), on_purpose=True)
    if intention == "cancel":
        return CANCELLED
    if flaw:
        return Veto("failed", f"It cannot be resumed: {flaw}.", even_after_push=True)
    if intention == "resume":
        return None
    if worn_out := _worn_out(progress):
        return Veto("failed", worn_out, even_after_push=True)
    if progress.sent:
        return None
    if progress.stopped_by_hand:
        return Veto("cancelled", "A person stopped it with Ctrl-C.")
    age = (clock.now() - datetime.fromisoformat(run.recorder.head.started_at)).total_seconds()
    if age > run.workflow.catch_up and not (
        progress.review or progress.asked_by_a_person
    ):  # A review takes the time it takes.
        return Veto("failed", f"It began {format_duration(age)} ago, which is past `catch_up`.")
    return None


def _worn_out(progress: Progress) -> str | None:
    if not backend.current.worker:
        is_over = progress.automatic_resumes >= MOST_AUTOMATIC_RESUMES
        return "It was resumed three times, and never ended." if is_over else None
    if progress.tries >= MOST_TRIES:
        return "It was tried three times, and each time its worker or its process died."
    if progress.automatic_resumes >= MOST_HAND_OVERS:
        return "It was handed from worker to worker ten times, and never ended."
    return None
