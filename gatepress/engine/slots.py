"""Which slot is due, and which were missed."""

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from gatepress import clock
from gatepress.engine.plan import NotRun, Plan
from gatepress.errors import RecordError
from gatepress.text.durations import format_duration
from gatepress.text.schedules import ON_TIME, Schedule, parse_schedule, slot_name
from gatepress.trace import backend
from gatepress.trace.model import Trace
from gatepress.trace.recent import Recent
from gatepress.trace.state import Status

_MAX_COUNTED = 10_000


class Due(Struct):
    missed: Plan | None = None
    run: Plan | None = None


def schedule_of(plan: Plan) -> Schedule:
    assert plan.workflow.schedule
    return parse_schedule(plan.workflow.schedule, plan.workflow.timezone)


def due_in_daemon(plan: Plan, since: datetime | None, awake_since: datetime) -> Due:
    """`since` is when the daemon first saw this schedule, before which nothing is owed."""
    now, schedule = clock.now(), schedule_of(plan)
    accounted = Recent(plan.project, plan.key).last_slot(since)
    slot = schedule.latest(now)
    if slot is None or accounted is None or slot <= accounted:
        return Due()
    late = (now - slot).total_seconds()
    if slot >= awake_since and late <= ON_TIME:
        return Due(_missed(plan, accounted, _before(slot)), plan.at(slot, "schedule"))
    if late <= plan.workflow.catch_up:
        return Due(_missed(plan, accounted, _before(slot)), plan.at(slot, "catch_up"))
    return Due(_missed(plan, accounted, slot))


def due_when_claimed(
    plan: Plan, slot: datetime, since: datetime, on_time: bool, has_successor: bool
) -> Due:
    """For a slot from a cluster's queue. If it waited too long, any successor reports it."""
    recent = Recent(plan.project, plan.key)
    for _, found in recent.runs_of(slot):  # An earlier attempt at this job began it.
        if isinstance(found, RecordError) or found.trigger.kind in ("schedule", "catch_up"):
            return Due()
    accounted = recent.last_slot(since) if plan.workflow.schedule else None
    late = (clock.now() - slot).total_seconds()
    if plan.not_run or late <= max(plan.workflow.catch_up, ON_TIME):
        wanted = plan.at(slot, "schedule" if on_time else "catch_up")
        return Due(_missed(plan, accounted, _before(slot)) if accounted else None, wanted)
    return Due(_missed(plan, accounted, slot) if accounted and not has_successor else None)


def due_on_request(plan: Plan) -> Due:
    """For `--slot latest`, which always gives a trace. The remote knows best what is published."""
    now = clock.now()
    slot = schedule_of(plan).latest(now)
    if slot is None:
        return Due(run=_skipped(plan, "The schedule has had no slot yet."))
    accounted = Recent(plan.project, plan.key).last_slot(under=plan.workflow.timing)
    wanted, late = plan.at(slot, "schedule"), (now - slot).total_seconds()
    if plan.dry_run:
        return Due(run=wanted)
    if late <= max(plan.workflow.catch_up, ON_TIME):
        return Due(_missed(plan, accounted, _before(slot)), wanted)
    if missed := _missed(plan, accounted, slot):
        return Due(missed)
    reason = f"The latest slot, {slot_name(slot)}, is {format_duration(late)} old: past `catch_up`."
    return Due(run=_skipped(wanted, reason))


def skip_if_slot_used(plan: Plan) -> Plan:
    """The remote cannot tell of a slot that changed nothing, or that has no commit to make."""
    slot = plan.trigger.slot
    if plan.not_run or not slot:
        return plan
    for folder, found in Recent(plan.project, plan.key).runs_of(datetime.fromisoformat(slot)):
        if how := _used_by(found, plan):
            return _skipped(plan, f"The slot {slot} belongs to run {folder.name}, which {how}.")
    return plan


def _used_by(found: Trace | RecordError, plan: Plan) -> str | None:
    if isinstance(found, RecordError):
        return None if plan.workflow.commit else "is damaged, and is not repeated"
    status = Status.of(found)
    landed = status.pushed and not status.push_unknown
    on_purpose = (
        found.outcome == "cancelled"
        and found.failure is not None
        and found.failure.recoverability == "requires_change"
    )
    if (
        landed
        or found.outcome in ("success", "no_change")
        or (on_purpose and plan.trigger.kind != "manual")
    ):
        return f"ended as {found.outcome}"
    return None


def _skipped(plan: Plan, reason: str) -> Plan:
    return replace(plan, not_run=NotRun("skipped", reason))


def _before(slot: datetime) -> datetime:
    return slot - timedelta(seconds=1)


def _missed(plan: Plan, accounted: datetime | None, end: datetime) -> Plan | None:
    schedule = schedule_of(plan)
    slots = schedule.between(accounted, end, _MAX_COUNTED) if accounted else []
    if slots and len(slots) < _MAX_COUNTED:  # Some may have been run ahead of their time.
        run = {slot for slot, _ in Recent(plan.project, plan.key).slots(slots[0])}
        slots = [slot for slot in slots if slot not in run]
    if not slots:
        return None
    last = slots[-1] if len(slots) < _MAX_COUNTED else schedule.latest(end) or end
    facts = {"count": len(slots), "first": slot_name(slots[0]), "last": slot_name(last)}
    what = f"the slot {slot_name(last)}"
    if len(slots) > 1:
        more = "more than " if slots[-1] < last else ""
        what = f"{more}{len(slots)} slots, from {facts['first']} to {facts['last']}"
    cause = "this machine was off, asleep, or busy with an earlier run"
    if backend.current.worker:
        cause = "no daemon was up, or no worker was free in time"
    not_run = NotRun(
        "missed",
        f"Missed {what}: {cause}.",
        f"To make one up: gatepress run {plan.key} --slot {facts['last']}",
        facts,
    )
    return replace(plan.at(last, "schedule"), not_run=not_run)
