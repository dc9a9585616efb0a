"""The routes, put together behind the guard."""

from functools import partial
from pathlib import Path

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from gatepress.errors import DatabaseDown, GatepressError
from gatepress.text.wording import printable
from gatepress.web import metrics, openapi
from gatepress.web.address import Settings
from gatepress.web.api import Api, as_json
from gatepress.web.guard import Guard, Keys
from gatepress.web.pages import Pages
from gatepress.web.project import Project
from gatepress.web.refusals import Refusal
from gatepress.web.streams import Streams
from gatepress.web.views import rendering

_FOR_PROGRAMS = ("/api/", "/metrics", "/healthz", "/openapi.json")


def make_app(settings: Settings, streams: Streams) -> ASGIApp:
    project, keys = Project(Path(settings.file)), Keys(settings)
    api, pages = Api(project, streams), Pages(project, keys)
    rendering.warm_up()
    document = openapi.document(api.operations)

    def measure(_: Request) -> Response:
        text = project.ask(partial(metrics.exposition, project.statuses()))
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def refuse(request: Request, error: Exception) -> Response:
        headers, path = {}, request.scope["path"]
        if isinstance(error, HTTPException):
            status, headers = error.status_code, dict(error.headers or {})
            text = "There is nothing at this address." if status == 404 else f"{error.detail}."
        else:  # A trace that cannot be read is the project's trouble, and not the server's.
            status, text = (
                error.status
                if isinstance(error, Refusal)
                else 503
                if isinstance(error, DatabaseDown)
                else 409,
                printable(str(error)),
            )
        if path.startswith(_FOR_PROGRAMS):
            response = as_json(openapi.Problem(text), status)
        else:
            template = "sign_in.html" if status == 401 else "refusal.html"
            response = pages.page(
                request,
                template,
                status,
                message=text,
                then=path if request.method == "GET" else path.rpartition("/")[0],
            )
        response.headers.update(headers | ({"www-authenticate": "Bearer"} if status == 401 else {}))
        return response

    routes = [
        *(Route(each.path, each.handler, methods=[each.method]) for each in api.operations),
        *pages.routes,
        Route("/openapi.json", lambda _: as_json(document)),
        Route("/healthz", lambda _: as_json({"status": "ok"})),
        Route("/metrics", measure),
    ]
    app = Starlette(
        routes=routes, exception_handlers={HTTPException: refuse, GatepressError: refuse}
    )
    return Guard(app, settings, keys, refuse)
