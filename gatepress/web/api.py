"""The JSON API. Its OpenAPI document is made from the same table as its routes."""

import re
import typing
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from gatepress.errors import BadValue, BlastRadius, Point, Recoverability
from gatepress.history import status
from gatepress.history.search import Filter, find
from gatepress.history.tables import Summary
from gatepress.text.dates import parse_date
from gatepress.trace import events, journal, messages, store
from gatepress.trace.model import Outcome, Trace
from gatepress.web.guard import body_of
from gatepress.web.openapi import Operation
from gatepress.web.orders import Action, Approval, Order, Rejection, Start
from gatepress.web.project import Project
from gatepress.web.refusals import Refusal
from gatepress.web.streams import Streams

S = TypeVar("S")


def _about(text: str, **limits: Any) -> Meta:
    return Meta(description=text, **limits)


class RunsQuery(Struct, forbid_unknown_fields=True):
    workflow: Annotated[str | None, _about("A workflow's key.")] = None
    outcome: Annotated[Outcome | None, _about("How the run ended.")] = None
    failure_class: Annotated[
        Point | Recoverability | BlastRadius | None, _about("One of its failure's classes.")
    ] = msgspec.field(default=None, name="class")
    since: Annotated[str | None, _about("An ISO time; without an offset, in UTC.")] = None
    until: Annotated[str | None, _about("An ISO time; without an offset, in UTC.")] = None
    commit: Annotated[str | None, _about("The start of its commit's hash.")] = None
    text: Annotated[str | None, _about("Text in its summary, failure or files.")] = None
    limit: Annotated[int, _about("The most runs on a page.", ge=1, le=1000)] = 50
    before: Annotated[str | None, _about("The `next` of the page before.")] = None


class EventsQuery(Struct):
    after: Annotated[int, _about("Start after this `seq`. `Last-Event-ID` outranks it.", ge=0)] = 0


class RunsPage(Struct):
    """Newest first. `next` is null on the last page."""

    runs: list[Summary]
    next: str | None


class WholeRun(Struct):
    """A run's trace, its conversations with models and its journal, each in order."""

    run: Trace
    messages: list[messages.Message]
    events: list[events.Event]


class Started(Struct):
    """The run that is now at work."""

    run_id: str


def as_json(document: Any, status: int = 200, **headers: str) -> Response:
    return Response(msgspec.json.encode(document), status, headers, "application/json")


class Api:
    def __init__(self, project: Project, streams: Streams) -> None:
        self._project, self._streams = project, streams
        bodies: dict[str, type[Struct]] = {"approve": Approval, "reject": Rejection}
        self.operations = [
            Operation(
                "GET",
                "/api/workflows",
                self.workflows,
                "Each workflow's latest runs, next slot and needs.",
                list[status.WorkflowStatus],
            ),
            Operation(
                "GET", "/api/runs", self.runs, "Runs, a page at a time.", RunsPage, query=RunsQuery
            ),
            Operation("GET", "/api/runs/{run_id}", self.run, "One run, whole.", WholeRun),
            Operation(
                "GET",
                "/api/runs/{run_id}/events",
                self.events,
                "The journal as server-sent events, until the run ends.",
                None,
                query=EventsQuery,
            ),
            Operation(
                "POST", "/api/workflows/{key}/runs", self.start, "Start a run.", Started, body=Start
            ),
            *(
                Operation(
                    "POST",
                    f"/api/runs/{{run_id}}/{action}",
                    self._acting(action),
                    f"{action.title()} the run.",
                    Started,
                    body=bodies.get(action),
                )
                for action in typing.get_args(Action)
            ),
        ]

    def workflows(self, _: Request) -> Response:
        return as_json(self._project.statuses())

    def runs(self, request: Request) -> Response:
        query = _query(request, RunsQuery)
        wanted = Filter(
            key=query.workflow,
            outcomes=(query.outcome,) if query.outcome else (),
            classes=(query.failure_class,) if query.failure_class else (),
            since=_time("since", query.since),
            until=_time("until", query.until),
            commit=query.commit,
            text=query.text,
            before=query.before,
        )
        if query.before is not None and not store.is_run_id(query.before):
            raise Refusal(400, "before: this is not a run's id.", "Give the `next` of a page.")
        rows = self._project.ask(
            lambda database: [
                msgspec.json.decode(row, type=Summary)
                for row in find(wanted, query.limit + 1, database)
            ]
        )
        return as_json(
            RunsPage(
                rows[: query.limit],
                rows[query.limit - 1].run_id if len(rows) > query.limit else None,
            )
        )

    def run(self, request: Request) -> Response:
        folder = self._project.folder_of(request.path_params["run_id"])
        lines = journal.checked_lines(folder)
        return as_json(
            {
                "run": store.load(folder),
                "messages": messages.read(folder),
                "events": list(map(msgspec.Raw, lines)),
            }
        )

    def events(self, request: Request) -> Response:
        folder, after = (
            self._project.folder_of(request.path_params["run_id"]),
            _query(request, EventsQuery).after,
        )
        if last := request.headers.get("last-event-id", "").strip():
            if not re.fullmatch("[0-9]{1,18}", last):
                raise Refusal(400, "Last-Event-ID is not an event's `seq`.")
            after = int(last)
        alive = False
        with suppress(OSError):
            alive = journal.has_writer(folder)
        if not alive and after >= len(journal.checked_lines(folder)):
            return Response(status_code=204)  # This is what stops a browser from coming back.
        return StreamingResponse(
            self._streams.events(folder, after),
            media_type="text/event-stream",
            headers={"x-accel-buffering": "no"},
        )

    async def start(self, request: Request) -> Response:
        await run_in_threadpool(
            self._project.require_key, key := request.path_params["key"], defined=True
        )
        return await self._ordered(
            Order(str(self._project.file), "run", key, await _body(request, Start))
        )

    def _acting(self, action: Action) -> Callable[[Request], Awaitable[Response]]:
        async def act(request: Request) -> Response:
            order = Order(
                str(self._project.file),
                action,
                str(self._project.folder_of(request.path_params["run_id"])),
            )
            if action == "reject":
                order.rejection = await _body(request, Rejection)
            elif action == "approve":
                order.patch = (await _body(request, Approval)).patch
            return await self._ordered(order)

        return act

    async def _ordered(self, order: Order) -> Response:
        run_id = await run_in_threadpool(self._project.order, order)
        return as_json(Started(run_id), 202, location=f"/api/runs/{run_id}")


def _query(request: Request, shape: type[S]) -> S:
    try:
        return msgspec.convert(dict(request.query_params), shape, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"The query is wrong: {error}.", "See /openapi.json.") from None


async def _body(request: Request, shape: type[S]) -> S:
    try:
        return msgspec.json.decode((await body_of(request)).strip() or b"{}", type=shape)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is wrong: {error}.", "See /openapi.json.") from None


def _time(name: str, text: str | None) -> datetime | None:
    try:
        return None if text is None else parse_date(text, UTC)
    except BadValue as error:
        raise Refusal(400, f"{name}: {error.message}", error.remedy) from None
