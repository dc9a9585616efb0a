"""How things stand and what is coming, for pages, which never wait for a remote."""

import time

from msgspec import Struct
from msgspec.structs import replace

from gatepress.engine.forecast import Forecast
from gatepress.engine.plan import Plan
from gatepress.service.calendar import Forecasts
from gatepress.service.queries import Queries
from gatepress.service.status import Overview, overview

_OLD = 180.0


class Desk(Struct):
    overview: Overview
    forecasts: list[Forecast]


def desk(queries: Queries, forecasts: Forecasts, *keys: str, days: int | None = None) -> Desk:
    """Without `days`, it looks as far ahead as `status` does."""
    found: list[Forecast] = []

    def look_ahead(plans: list[Plan], usual_days: int, at_least: int) -> list[Forecast]:
        ahead = forecasts.of(plans, days) if days else forecasts.of(plans, usual_days, at_least)
        found.extend(replace(each, is_pending=True) if _is_old(each) else each for each in ahead)
        return found

    return Desk(overview(queries, look_ahead, *keys), found)


def _is_old(forecast: Forecast) -> bool:
    """After a quiet spell, the last reading is given while the next is made. One that could not be
    renewed has a warning which says so."""
    age = time.time() - forecast.read_at.timestamp() if forecast.read_at else 0
    return age > _OLD and not forecast.warnings
