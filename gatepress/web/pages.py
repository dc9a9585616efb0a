"""The pages, and their forms."""

import sqlite3
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from gatepress.errors import RecordError
from gatepress.history import statistics, status
from gatepress.memory.rules import Memory
from gatepress.service import commands, executor
from gatepress.service.queries import Queries
from gatepress.text.schedules import zone_named
from gatepress.trace import store
from gatepress.web.api import body_of_action, start_action, start_run
from gatepress.web.guard import Auth, HttpError, body_of
from gatepress.web.views import attachments, changes, workflow
from gatepress.web.views.rendering import HOME, render
from gatepress.web.views.run import RunView
from gatepress.workflow import loader

_RUNS_SHOWN = 30
# Whatever a run saved is someone else's: it gets no script, and no origin.
_INERT = {"content-security-policy": "sandbox; default-src 'none'; frame-ancestors 'none'"}


class Visitor(Struct):
    """`form_key` is None until they have signed in."""

    path: str
    form_key: str | None


class Pages:
    def __init__(self, queries: Queries, auth: Auth) -> None:
        self._queries, self._auth = queries, auth
        self.routes = [
            Route("/", self.home),
            Route("/workflows/{key}", self.workflow),
            Route("/workflows/{key}/runs", self.start, methods=["POST"]),
            Route("/runs/{run_id}", self.run),
            Route("/runs/{run_id}/artifacts/{name}", self.artifact),
            Route("/runs/{run_id}/{action}", self.act, methods=["POST"]),
            Route("/sign-in", self.sign_in, methods=["GET", "POST"]),
            Route("/static/{name}", self.static),
        ]

    def page(self, request: Request, template: str, status: int = 200, **names: Any) -> Response:
        known = self._auth.has_session(request) or self._auth.has_bearer(request)
        visitor = Visitor(request.scope["path"], self._auth.form if known else None)
        return HTMLResponse(render(template, visitor=visitor, **names), status)

    def home(self, request: Request) -> Response:
        queries = self._queries
        found = queries.statuses()
        problems = [queries.file_error] * bool(queries.file_error) + queries.damage[:10]
        problems += [f"{each.message} {each.remedy}" for each in Memory(queries.project).damage]
        found.sort(key=lambda each: not each.needs)
        return self.page(
            request, "home.html", statuses=found, problems=problems, zone_named=zone_named
        )

    def workflow(self, request: Request) -> Response:
        queries, key = self._queries, request.path_params["key"]
        queries.require_key(key)
        definition, before = queries.workflows.get(key), request.query_params.get("before")
        zone = zone_named(definition.timezone if definition else "UTC")
        rules = [each for each in Memory(queries.project).rules if each.applies_to(key)]

        def question(database: sqlite3.Connection) -> dict[str, Any]:
            return {
                "stats": statistics.gather(key, workflow.first_day(zone), rules, database),
                "calendar": workflow.calendar(key, zone, database),
                "runs": status.runs_before(key, before, _RUNS_SHOWN + 1, database),
            }

        names: dict[str, Any] = queries.ask(question) | {"workflow": queries.statuses(key)[0]}
        return self.page(
            request,
            "workflow.html",
            **names,
            definition=definition,
            zone=zone,
            rules=rules,
            lessons=queries.lessons(key),
            chart=workflow.chart,
            weeks=workflow.WEEKS,
            most=_RUNS_SHOWN,
        )

    def run(self, request: Request) -> Response:
        view = RunView(folder := self._queries.find_run(request.path_params["run_id"]))
        if folder.name != request.path_params["run_id"]:
            return RedirectResponse(f"/runs/{folder.name}", 303)
        key, earlier, changed = folder.parent.name, None, {}
        with suppress(RecordError):
            for each in self._queries.ask(
                partial(status.runs_before, key, folder.name, 1, worked=True)
            ):
                other = folder.with_name(each.run_id)
                changed = changes.changes((other, store.load(other)), (folder, view.trace))
                earlier = each.run_id
        return self.page(
            request,
            "run.html",
            view=view,
            earlier=earlier,
            changes=changed,
            is_defined=key in self._queries.workflows,
        )

    def artifact(self, request: Request) -> Response:
        folder = self._queries.find_run(request.path_params["run_id"])
        name = request.path_params["name"]
        if not (file := store.artifact_file(folder, f"artifacts/{name}")):
            raise HttpError(404, "The run has no such artifact.")
        return FileResponse(
            file, media_type=attachments.picture_type(file) or "text/plain", headers=_INERT
        )

    def static(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name not in ("style.css", "live.js", "icon.svg"):
            raise HttpError(404, "There is no such file.")
        return FileResponse(HOME / "static" / name, headers={"cache-control": "max-age=300"})

    async def sign_in(self, request: Request) -> Response:
        if request.method != "POST":
            return self.page(
                request, "sign_in.html", message=None, then=request.query_params.get("then", "/")
            )
        form = await _form(request)
        return self._auth.signed_in(request, form.get("token", ""), form.get("then", "/"))

    async def start(self, request: Request) -> Response:
        form, key = await self._own_form(request), request.path_params["key"]

        def start() -> str:
            if "like" not in form:
                return start_run(self._queries, key, dry_run="dry_run" in form)
            project, earlier = loader.load(self._queries.file), self._queries.find_run(form["like"])
            return executor.start(commands.rerun(project, earlier, dry_run="dry_run" in form))

        return RedirectResponse(f"/runs/{await run_in_threadpool(start)}", 303)

    async def act(self, request: Request) -> Response:
        form, run = await self._own_form(request), request.path_params["run_id"]
        if not (action := commands.ACTIONS.get(request.path_params["action"])):
            raise HttpError(404, "There is no such action.")
        given = _arguments(form, action)
        run_id = await run_in_threadpool(start_action, self._queries, action, run, given)
        return RedirectResponse(f"/runs/{run_id}", 303)

    async def _own_form(self, request: Request) -> dict[str, str]:
        form = await _form(request)
        self._auth.require_form(request, form.get("key", ""))
        return form


def _arguments(form: dict[str, str], action: type[commands.Action]) -> dict[str, Any]:
    """A checkbox is there or not, and text that was left empty is none."""
    shape = body_of_action(action)
    return {
        each.name: each.name in form
        if each.default is False
        else form.get(each.name, "").replace("\r\n", "\n").strip() or None
        for each in (msgspec.structs.fields(shape) if shape else ())
    }


async def _form(request: Request) -> dict[str, str]:
    return dict(
        parse_qsl((await body_of(request)).decode(errors="replace"), keep_blank_values=True)
    )
