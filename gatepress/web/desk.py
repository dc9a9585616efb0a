"""How things stand and what is coming, for pages, which never wait for a remote."""

import time
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from gatepress import clock
from gatepress.engine.forecast import MAX_SLOTS, Forecast, Slot
from gatepress.engine.plan import Plan
from gatepress.history.status import WorkflowStatus
from gatepress.service.calendar import Forecasts
from gatepress.service.queries import Queries
from gatepress.service.status import Overview, overview
from gatepress.text.schedules import zone_named

_OLD = 180.0
_CUT = f"Only its first {MAX_SLOTS:,} slots"


class Desk(Struct):
    overview: Overview
    forecasts: list[Forecast]

    @property
    def slots(self) -> list[Slot]:
        """In the order of their `local_time`, which is when they will run."""
        workflows = {each.key: each for each in self.overview.workflows}
        slots = (
            _as_shown(slot, each, workflows[each.workflow_key])
            for each in self.forecasts
            for slot in each.slots
        )
        return sorted(slots, key=lambda slot: clock.seconds_of(slot.local_time))


def desk(
    queries: Queries,
    forecasts: Forecasts,
    *keys: str,
    days: int | None = None,
    patience: float = 0,
) -> Desk:
    """Without `days`, it looks as far ahead as `status` does."""
    found: list[Forecast] = []

    def look_ahead(plans: list[Plan], usual_days: int, at_least: int) -> list[Forecast]:
        for read in forecasts.of(plans, days or usual_days, 0 if days else at_least, patience):
            # That a list is cut short is no doubt about the workflow.
            each = replace(read, warnings=[t for t in read.warnings if not t.startswith(_CUT)])
            found.append(replace(each, is_pending=each.is_pending or _is_old(each)))
        return found

    return Desk(overview(queries, look_ahead, *keys), found)


def _is_old(forecast: Forecast) -> bool:
    """After a quiet spell, the last reading is given while the next is made. One that could not be
    renewed has a warning which says so."""
    age = time.time() - forecast.read_at.timestamp() if forecast.read_at else 0
    return age > _OLD and not forecast.warnings


def _as_shown(slot: Slot, forecast: Forecast, workflow: WorkflowStatus) -> Slot:
    if slot.state == "planned" and not (slot.posts or slot.note):
        if forecast.is_pending:
            slot = replace(slot, note="Reading the site…")
        elif forecast.is_unread:
            slot = replace(slot, note="Its post is not known.")
    if workflow.retry_at and clock.seconds_of(slot.slot) < clock.now().timestamp():
        at = datetime.fromisoformat(workflow.retry_at).astimezone(zone_named(workflow.timezone))
        slot = replace(slot, local_time=at.isoformat())
    return slot
