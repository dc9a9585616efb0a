"""What the pages' buttons do."""

from typing import Any

from msgspec import Struct
from msgspec.structs import FieldInfo, fields
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from gatepress.service import commands, executor
from gatepress.service.actions import ACTIONS
from gatepress.service.queries import Queries
from gatepress.service.requests import body_of_action, start_action, start_run
from gatepress.service.steering import CONTROLS
from gatepress.trace import journal
from gatepress.web.api import body_limit
from gatepress.web.auth import Auth
from gatepress.web.requests import BODY_LIMIT, HttpError, form_of, place_of
from gatepress.workflow import loader


class Forms:
    def __init__(self, queries: Queries, auth: Auth) -> None:
        self._queries, self._auth = queries, auth
        self.routes = [
            Route(path, handler, methods=["POST"])
            for path, handler in (
                ("/sign-in", self.sign_in),
                ("/sign-out", self.sign_out),
                ("/workflows/{key}/runs", self.start),
                ("/workflows/{key}/{control}", self.steer),
                ("/runs/{run_id}/{action}", self.act),
            )
        ]

    async def sign_in(self, request: Request) -> Response:
        """Someone who is signed in needs no token to change their name."""
        form = await form_of(request)
        if "token" not in form and self._auth.has_session(request):
            self._auth.require_form(request, form.get("key", ""))
        else:
            self._auth.require_token(form.get("token", ""))
        return self._auth.signed_in(request, form.get("name", ""), form.get("then", "/"))

    async def sign_out(self, request: Request) -> Response:
        if self._auth.has_session(request):
            await self._own_form(request)
        return self._auth.signed_out()

    async def start(self, request: Request) -> Response:
        form, key = await self._own_form(request), request.path_params["key"]
        queries, dry_run, who = self._queries, "dry_run" in form, self._auth.requester(request)

        def start() -> str:
            if "like" in form:
                project, earlier = loader.load(queries.file), queries.find_run(form["like"])
                return executor.start(
                    commands.rerun(project, earlier, dry_run=dry_run, requester=who)
                )
            # Or a daemon that comes up later would publish an overdue slot as well.
            given = {"pick": form.get("pick"), "takes_owed_slot": not dry_run}
            return start_run(queries, key, dry_run=dry_run, requester=who, **given)

        return RedirectResponse(f"/runs/{await run_in_threadpool(start)}", 303)

    async def steer(self, request: Request) -> Response:
        if not (control := CONTROLS.get(request.path_params["control"])):
            raise HttpError(404, "There is no such action.")
        asked = control(**_arguments(await self._own_form(request), control))
        key, who = request.path_params["key"], self._auth.requester(request)
        steered = await run_in_threadpool(asked.execute, self._queries, key, who)
        if not steered.changed:
            raise HttpError(409, steered.message)
        return RedirectResponse(place_of(request), 303)

    async def act(self, request: Request) -> Response:
        if not (action := ACTIONS.get(request.path_params["action"])):
            raise HttpError(404, "There is no such action.")
        form, who = await self._own_form(request, body_limit(action)), self._auth.requester(request)

        def start() -> str:
            folder = self._queries.find_run(request.path_params["run_id"])
            lines, given = (
                len(journal.checked_lines(folder)),
                _arguments(form, body_of_action(action)),
            )
            run_id = start_action(self._queries, action, folder.name, who, given)
            # A cluster has only queued it, and a run that is cancelled may be slow to stop.
            is_behind = run_id == folder.name and len(journal.checked_lines(folder)) == lines
            return f"/runs/{run_id}" + f"?asked={lines}" * is_behind

        return RedirectResponse(await run_in_threadpool(start), 303)

    async def _own_form(self, request: Request, limit: int = BODY_LIMIT) -> dict[str, str]:
        form = await form_of(request, limit)
        self._auth.require_form(request, form.get("key", ""))
        return form


def _arguments(form: dict[str, str], shape: type[Struct] | None) -> dict[str, Any]:
    def value(field: FieldInfo) -> Any:
        if field.default is False:  # A checkbox is there or not.
            return field.name in form
        text = form.get(field.name, "").replace("\r\n", "\n")
        return text.strip() or None if field.default is None else text

    return {each.name: value(each) for each in (fields(shape) if shape else ())}
