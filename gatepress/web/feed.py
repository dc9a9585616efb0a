"""The calendar as iCalendar. A calendar app can send no header, so its key is in the address."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gatepress.service import calendar
from gatepress.service.queries import Queries
from gatepress.web.auth import Auth
from gatepress.web.requests import HttpError

DAYS = 91
_USE, _PATIENCE = "calendar feed", 25.0


def path_of_feed(auth: Auth) -> str:
    return f"/feeds/{auth.key_for(_USE)}/calendar.ics"


class Feed:
    def __init__(self, queries: Queries, auth: Auth, forecasts: calendar.Forecasts) -> None:
        self._queries, self._auth, self._forecasts = queries, auth, forecasts
        self.route = Route("/feeds/{key}/calendar.ics", self.serve)

    def serve(self, request: Request) -> Response:
        if not self._auth.is_key_for(_USE, request.path_params["key"]):
            raise HttpError(404, "This is not the feed's address.", "Take it from /calendar.")
        plans = calendar.plans(self._queries, request.query_params.get("workflow"))
        found = self._forecasts.of(plans, DAYS, patience=_PATIENCE)
        if any(each.is_pending for each in found):  # An app then keeps the events that it has.
            raise HttpError(503, "A site is still being read.", "Ask again in a minute.")
        feed = calendar.as_ics(self._queries, calendar.in_order(found))
        return Response(feed, media_type="text/calendar")
