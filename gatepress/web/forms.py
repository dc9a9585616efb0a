"""What the pages' buttons do."""

from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from gatepress.service import commands, executor
from gatepress.service.queries import Queries
from gatepress.web.api import body_of_action, start_action, start_run
from gatepress.web.auth import Auth
from gatepress.web.requests import HttpError, form_of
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
        who, given = self._auth.requester(request), _arguments(form, action)
        run_id = await run_in_threadpool(start_action, self._queries, action, run, who, given)
        return RedirectResponse(f"/runs/{run_id}", 303)

    async def _own_form(self, request: Request) -> dict[str, str]:
        form = await form_of(request)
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
