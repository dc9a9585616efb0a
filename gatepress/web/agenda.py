"""How things stand and what is coming, for pages, which never wait for a remote."""

import time

from msgspec import Struct
from msgspec.structs import replace

from gatepress import clock
from gatepress.engine.forecast import Forecast, Slot
from gatepress.engine.plan import Plan
from gatepress.service.calendar import Forecasts
from gatepress.service.queries import Queries
from gatepress.service.status import Overview, overview

_OLD = 180.0


class Agenda(Struct):
    overview: Overview
    forecasts: list[Forecast]

    @property
    def slots(self) -> list[Slot]:
        """In the order of their `local_time`, which is when they will run."""
        slots = (_as_shown(slot, each) for each in self.forecasts for slot in each.slots)
        return sorted(slots, key=lambda slot: clock.seconds_of(slot.local_time))


def agenda(
    queries: Queries,
    forecasts: Forecasts,
    *keys: str,
    days: int | None = None,
    patience: float = 0,
) -> Agenda:
    """Without `days`, it looks as far ahead as `status` does."""
    found: list[Forecast] = []

    def look_ahead(plans: list[Plan], usual_days: int, at_least: int) -> list[Forecast]:
        for each in forecasts.of(plans, days or usual_days, 0 if days else at_least, patience):
            found.append(replace(each, is_pending=each.is_pending or _is_old(each)))
        return found

    return Agenda(overview(queries, look_ahead, *keys), found)


def _is_old(forecast: Forecast) -> bool:
    """After a quiet spell, the last reading is given while the next is made. One that could not be
    renewed has a warning which says so."""
    age = time.time() - forecast.read_at.timestamp() if forecast.read_at else 0
    return age > _OLD and not forecast.warnings


def _as_shown(slot: Slot, forecast: Forecast) -> Slot:
    if slot.state == "planned" and not (slot.posts or slot.note):
        if forecast.is_pending:
            slot = replace(slot, note="Reading the site…")
        elif forecast.is_unread:
            slot = replace(slot, note="Its post is not known.")
    return slot
