"""Resuming a run: the plan that it began with, and whether it may go on."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gatepress import clock
from gatepress.engine.context import Environment
from gatepress.engine.outcome import Abort, cancelled
from gatepress.engine.plan import Plan
from gatepress.errors import RecordError, UsageError
from gatepress.text.durations import format_duration
from gatepress.text.wording import listed, sentence
from gatepress.trace import backend, events, store
from gatepress.trace.masking import MASK, Masker
from gatepress.trace.state import MAX_AUTOMATIC_RESUMES, MAX_CRASHES, RunState
from gatepress.workflow import loader

# Why a run is opened again: because a later one found it unfinished, or because a person asked.
Purpose = Literal["automatic", "resume", "cancel"]


class Restored(Struct):
    """If something is `lost`, the plan is still partly masked: good for ending the run, no more."""

    plan: Plan
    environment: Environment
    masker: Masker
    lost: str | None


def restore(start: events.RunStarted, project: Path) -> Restored:
    environment = Environment(start.secret_names)
    masker = Masker(environment.secrets, set(start.secret_names) - set(environment.secrets))
    file = project / Path(masker.unmask(start.source_ref.file)).name
    fields = masker.unmask(start.plan.data) | {"file": str(file)}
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
    reason = f"its journal holds a masked value in its {listed(lost)}" if lost else None
    return Restored(plan, environment, masker, reason)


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
    found = {"workflow"} if MASK in str(given) else {"workflow", "variables"}
    return [key for key in lost if key not in found]


def with_todays_review(plan: Plan, state: RunState) -> Plan:
    """The one change to the file that a resumed run heeds: that a person must now see it first."""
    own, is_wanted = plan.workflow, state.review is not None
    if own.commit is None or own.review == "manual" or state.is_pushed or plan.reverts:
        return plan
    with suppress(UsageError):
        today = loader.load(Path(plan.file)).workflow(plan.key)
        is_proposed = today.commit is not None and today.commit.via == "pull_request"
        is_wanted |= today.review == "manual" or (is_proposed and not plan.uses_pull_request)
        # A new condition may name steps that this run lacks.
        is_wanted |= today.review_if not in (None, own.review_if)
    return replace(plan, workflow=replace(own, review="manual")) if is_wanted else plan


def reason_to_abort(
    state: RunState, restored: Restored, purpose: Purpose, folder: Path
) -> Abort | None:
    if rejection := state.rejection:
        reason = f"{rejection.reviewer} rejected it"
        reason += f": {rejection.feedback}" if rejection.feedback else ""
        return Abort("cancelled", sentence(reason), on_purpose=True)
    if purpose == "cancel":
        return cancelled(store.who_cancels(folder))
    if restored.lost:
        return Abort("failed", f"It cannot be resumed: {restored.lost}.", even_after_push=True)
    if purpose == "resume":
        return None
    if too_often := _tried_too_often(state):
        return Abort("failed", too_often, even_after_push=True)
    if state.is_pushed:
        return None
    if state.stopped_by_hand:
        return Abort("cancelled", "A person stopped it with Ctrl-C.")
    if against := _steering_against(restored.plan, state):
        return Abort("cancelled", against)
    age = (clock.now() - datetime.fromisoformat(state.header.started_at)).total_seconds()
    # A review takes the time it takes.
    was_reviewed = state.review or any(repair.failure is None for repair in state.repairs)
    if age > restored.plan.workflow.catch_up and not was_reviewed:
        return Abort("failed", f"It began {format_duration(age)} ago, which is past `catch_up`.")
    return None


def _steering_against(plan: Plan, state: RunState) -> str | None:
    """A crash must not carry a slot's push into a pause. A person's answer outranks one."""
    if not plan.slot or plan.not_run or state.review:
        return None
    try:
        steering = backend.current.schedules(plan.project).steering(plan.key)
    except RecordError as error:
        raise UsageError(error.message, error.remedy) from None
    against = steering.against_running(plan.slot, clock.now())
    return against.in_words(plan.zone) if against else None


def _tried_too_often(state: RunState) -> str | None:
    if not backend.current.worker:
        is_over = state.crashes > MAX_AUTOMATIC_RESUMES
        return "It was resumed three times, and never ended." if is_over else None
    if state.crashes >= MAX_CRASHES:
        return "It was tried three times, and each time its worker or its process died."
    return None
