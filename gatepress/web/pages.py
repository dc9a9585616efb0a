"""The pages, and their forms."""

import sqlite3
import typing
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from gatepress.engine.plan import given_variables
from gatepress.errors import RecordError
from gatepress.history import lessons, statistics, status
from gatepress.memory.rules import Memory
from gatepress.text.schedules import zone_named
from gatepress.trace import journal, store
from gatepress.trace.masking import MASK
from gatepress.web.guard import Keys, body_of
from gatepress.web.orders import Action, Order, Rejection, Start
from gatepress.web.project import Project
from gatepress.web.refusals import Refusal
from gatepress.web.views import attachments, changes, workflow
from gatepress.web.views.rendering import HOME, render
from gatepress.web.views.run import RunView

_RUNS_SHOWN = 30
# Whatever a run saved is someone else's: it gets no script, and no origin.
_INERT = {"content-security-policy": "sandbox; default-src 'none'; frame-ancestors 'none'"}


class Visitor(Struct):
    """`form_key` is None until they have signed in."""

    path: str
    form_key: str | None


class Pages:
    def __init__(self, project: Project, keys: Keys) -> None:
        self._project, self._keys = project, keys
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
        known = self._keys.has_session(request) or self._keys.has_bearer(request)
        visitor = Visitor(request.scope["path"], self._keys.form if known else None)
        return HTMLResponse(render(template, visitor=visitor, **names), status)

    def home(self, request: Request) -> Response:
        project = self._project
        found = project.statuses()
        troubles = [project.trouble] * bool(project.trouble) + project.damage[:10]
        troubles += [f"{each.message} {each.remedy}" for each in Memory(project.folder).damage]
        found.sort(key=lambda each: not each.needs)
        return self.page(
            request, "home.html", statuses=found, troubles=troubles, zone_named=zone_named
        )

    def workflow(self, request: Request) -> Response:
        project, key = self._project, request.path_params["key"]
        project.require_key(key)
        definition, rules = (
            project.workflows.get(key),
            [r for r in Memory(project.folder).rules if r.applies_to(key)],
        )
        zone, before = (
            zone_named(definition.timezone if definition else "UTC"),
            request.query_params.get("before"),
        )

        def question(database: sqlite3.Connection) -> dict[str, Any]:
            test, values = (
                ("(runs.began, id) < (SELECT began, id FROM runs WHERE id = ?)", [before])
                if before
                else ("1", [])
            )
            return {
                "stats": statistics.gather(key, workflow.first_day(zone), rules, database),
                "calendar": workflow.calendar(key, zone, database),
                "runs": status.runs_of(database, key, test, _RUNS_SHOWN + 1, *values),
            }

        names: dict[str, Any] = project.ask(question) | {"workflow": project.statuses(key)[0]}
        learned = lessons.among(
            list(islice(lessons.recent(project.folder, key), lessons.WINDOW)), definition
        )
        return self.page(
            request,
            "workflow.html",
            **names,
            definition=definition,
            zone=zone,
            rules=rules,
            lessons=learned,
            chart=workflow.chart,
            weeks=workflow.WEEKS,
            most=_RUNS_SHOWN,
        )

    def run(self, request: Request) -> Response:
        view = RunView(folder := self._project.folder_of(request.path_params["run_id"]))
        if folder.name != request.path_params["run_id"]:
            return RedirectResponse(f"/runs/{folder.name}", 303)
        test = (
            "NOT dry AND runs.outcome NOT IN ('skipped', 'missed') AND (runs.began, id) < "
            "(SELECT began, id FROM runs WHERE id = ?)"
        )
        before = self._project.ask(
            lambda database: status.runs_of(database, folder.parent.name, test, 1, folder.name)
        )
        earlier, changed = None, {}
        with suppress(RecordError):
            for other in (folder.with_name(each.run_id) for each in before):
                changed, earlier = (
                    changes.changes((other, store.load(other)), (folder, view.trace)),
                    other.name,
                )
        return self.page(
            request,
            "run.html",
            view=view,
            earlier=earlier,
            changes=changed,
            is_defined=folder.parent.name in self._project.workflows,
        )

    def artifact(self, request: Request) -> Response:
        folder, name = (
            self._project.folder_of(request.path_params["run_id"]),
            request.path_params["name"],
        )
        if not (file := store.artifact_file(folder, f"artifacts/{name}")):
            raise Refusal(404, "The run has no such artifact.")
        return FileResponse(
            file, media_type=attachments.picture_type(file) or "text/plain", headers=_INERT
        )

    def static(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name not in ("style.css", "live.js", "icon.svg"):
            raise Refusal(404, "There is no such file.")
        return FileResponse(HOME / "static" / name, headers={"cache-control": "max-age=300"})

    async def sign_in(self, request: Request) -> Response:
        if request.method != "POST":
            return self.page(
                request, "sign_in.html", message=None, then=request.query_params.get("then", "/")
            )
        form = await _form(request)
        return self._keys.signed_in(request, form.get("token", ""), form.get("then", "/"))

    async def start(self, request: Request) -> Response:
        form, key = await self._own_form(request), request.path_params["key"]
        await run_in_threadpool(self._project.require_key, key, defined=True)
        variables = _given_to(self._project.folder_of(form["like"])) if "like" in form else {}
        return await self._ordered(
            Order(str(self._project.file), "run", key, Start("dry_run" in form, variables))
        )

    async def act(self, request: Request) -> Response:
        form, action = await self._own_form(request), request.path_params["action"]
        if action not in typing.get_args(Action):
            raise Refusal(404, "There is no such action.")
        folder = self._project.folder_of(request.path_params["run_id"])
        rejection = Rejection(
            form.get("feedback", "").replace("\r\n", "\n").strip() or None, "remember" in form
        )
        return await self._ordered(
            Order(str(self._project.file), action, str(folder), None, rejection, form.get("patch"))
        )

    async def _own_form(self, request: Request) -> dict[str, str]:
        form = await _form(request)
        self._keys.require_form(request, form.get("key", ""))
        return form

    async def _ordered(self, order: Order) -> Response:
        return RedirectResponse(f"/runs/{await run_in_threadpool(self._project.order, order)}", 303)


def _given_to(folder: Path) -> dict[str, str]:
    start = journal.first_event(folder)
    given = given_variables(start) if start else None
    if given is None or MASK in str(given):
        raise Refusal(
            409, "That run's variables were not kept whole.", "Start it with `gatepress run`."
        )
    return given


async def _form(request: Request) -> dict[str, str]:
    return dict(
        parse_qsl((await body_of(request)).decode(errors="replace"), keep_blank_values=True)
    )
