"""The routes, put together behind the guard."""

from datetime import UTC
from functools import partial
from pathlib import Path

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from gatepress.errors import GatepressError
from gatepress.service.calendar import Forecasts
from gatepress.service.queries import Queries
from gatepress.web import metrics, openapi
from gatepress.web.address import Settings
from gatepress.web.agenda import agenda
from gatepress.web.api import Api, as_json
from gatepress.web.auth import Auth
from gatepress.web.feed import Feed
from gatepress.web.forms import Forms
from gatepress.web.guard import Guard
from gatepress.web.pages import Pages
from gatepress.web.requests import refusal_of
from gatepress.web.rulebook import Rulebook
from gatepress.web.rules_api import RulesApi
from gatepress.web.rules_pages import RulesPages
from gatepress.web.streams import Streams
from gatepress.web.views import rendering

_FOR_PROGRAMS = ("/api/", "/feeds/", "/metrics", "/healthz", "/openapi.json")
_SCRAPE_WAITS = 3.0  # For sites to be read. Prometheus gives up after ten seconds.


def make_app(settings: Settings, streams: Streams, forecasts: Forecasts | None = None) -> ASGIApp:
    queries, auth = Queries(Path(settings.file), UTC), Auth(settings)
    forecasts = forecasts or Forecasts()
    book = Rulebook(queries)
    pages = Pages(queries, auth, forecasts, book)
    operations = Api(queries, streams).operations + RulesApi(queries, book).operations
    rendering.warm_up()
    document = openapi.document(operations)

    def measure(_: Request) -> Response:
        found = agenda(queries, forecasts, patience=_SCRAPE_WAITS)
        text = queries.ask(partial(metrics.exposition, found.overview))
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def refuse(request: Request, error: Exception) -> Response:
        headers, path = {}, request.scope["path"]
        if isinstance(error, HTTPException):
            status, headers = error.status_code, dict(error.headers or {})
            text = "There is nothing at this address." if status == 404 else f"{error.detail}."
        else:
            status, text = refusal_of(error)
        if path.startswith(_FOR_PROGRAMS):
            response = as_json(openapi.Problem(text), status)
        else:
            response = pages.refusal(request, status, text)
        response.headers.update(headers | ({"www-authenticate": "Bearer"} if status == 401 else {}))
        return response

    routes = [
        *(Route(each.path, each.handler, methods=[each.method]) for each in operations),
        *pages.routes,
        *RulesPages(queries, auth, pages, book).routes,
        *Forms(queries, auth).routes,
        Feed(queries, auth, forecasts).route,
        Route("/openapi.json", lambda _: as_json(document)),
        Route("/healthz", lambda _: as_json({"status": "ok"})),
        Route("/metrics", measure),
    ]
    app = Starlette(
        routes=routes, exception_handlers={HTTPException: refuse, GatepressError: refuse}
    )
    return Guard(app, settings, auth, refuse)
