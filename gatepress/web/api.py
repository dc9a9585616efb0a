"""The JSON API. Its OpenAPI document is made from the same table as its routes."""

import functools
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from gatepress.engine.forecast import Forecast, Slot
from gatepress.engine.plan import Plan
from gatepress.errors import BlastRadius, FailurePoint, Recoverability
from gatepress.files import MIB
from gatepress.history import status
from gatepress.history.tables import Summary
from gatepress.kinds.outlook import Stuck
from gatepress.process.stop import Stop
from gatepress.service import calendar, commands, executor
from gatepress.service.actions import ACTIONS, Action, Edit
from gatepress.service.queries import Queries
from gatepress.service.status import Overview, overview
from gatepress.service.steering import CONTROLS, Control, Steered
from gatepress.trace import journal, messages, store
from gatepress.trace.events import Event
from gatepress.trace.messages import Message
from gatepress.trace.model import Outcome, Trace
from gatepress.web.auth import requester_in_header
from gatepress.web.openapi import Operation
from gatepress.web.requests import BODY_LIMIT, HttpError, body_of
from gatepress.web.streams import Streams
from gatepress.workflow import loader

S = TypeVar("S")


def _about(text: str, **limits: Any) -> Meta:
    return Meta(description=text, **limits)


class RunsQuery(Struct, forbid_unknown_fields=True):
    workflow: Annotated[str | None, _about("A workflow's key.")] = None
    outcome: Annotated[Outcome | None, _about("How the run ended.")] = None
    failure_class: Annotated[
        FailurePoint | Recoverability | BlastRadius | None, _about("One of its failure's classes.")
    ] = msgspec.field(default=None, name="class")
    since: Annotated[str | None, _about("A time (without an offset, in UTC), or an age: 7d.")] = (
        None
    )
    until: Annotated[str | None, _about("As `since`. A date alone means its end.")] = None
    commit: Annotated[str | None, _about("The start of its commit's hash.")] = None
    text: Annotated[str | None, _about("Text in its summary, failure or files.")] = None
    limit: Annotated[int, _about("The most runs on a page.", ge=1, le=1000)] = 50
    before: Annotated[str | None, _about("The `next` of the page before.")] = None


class Start(Struct, forbid_unknown_fields=True):
    dry_run: Annotated[bool, _about("Stop after the commit's hooks.")] = False
    vars: Annotated[dict[str, str], _about("As `--var` gives them.")] = {}
    slot: Annotated[str | None, _about("A time or `latest`. It is published once.")] = None
    pick: Annotated[str | None, _about("A draft of the queue, to publish now.")] = None
    take_slot: Annotated[bool, _about("Stand for the latest slot, if no run has had it.")] = False


class CalendarQuery(Struct, forbid_unknown_fields=True):
    workflow: Annotated[str | None, _about("A workflow's key.")] = None
    days: Annotated[int, _about("How far ahead.", ge=1, le=calendar.MAX_DAYS)] = calendar.DAYS


class Prospect(Struct):
    """What may keep a workflow's slots from publishing. `read_at` is when its site was read."""

    workflow_key: str
    held: list[Stuck]
    needs: list[str]
    warnings: list[str]
    read_at: datetime | None


class Calendar(Struct):
    """The slots are in order of time."""

    slots: list[Slot]
    workflows: list[Prospect]


class EventsQuery(Struct):
    after: Annotated[int, _about("Start after this `seq`. `Last-Event-ID` outranks it.", ge=0)] = 0


class RunsPage(Struct):
    """Newest first. `next` is null on the last page."""

    runs: list[Summary]
    next: str | None


class WholeRun(Struct):
    """A run's trace, its conversations with models and its journal, each in order."""

    run: Trace
    # Since Python 3.14, a field hides a module of its name from the annotations.
    messages: list[Message]
    events: list[Event]


class Started(Struct):
    """The run that is now at work."""

    run_id: str


def as_json(document: Any, status: int = 200, **headers: str) -> Response:
    return Response(msgspec.json.encode(document), status, headers, "application/json")


class Api:
    def __init__(self, queries: Queries, streams: Streams) -> None:
        self._queries, self._streams = queries, streams
        self.operations = [
            Operation(
                "GET",
                "/api/workflows",
                self.workflows,
                "Each workflow's latest runs, next slot and needs.",
                list[status.WorkflowStatus],
            ),
            Operation(
                "GET",
                "/api/status",
                self.status,
                "All that needs a person, and the daemon.",
                Overview,
            ),
            Operation(
                "GET",
                "/api/calendar",
                self.calendar,
                "Coming slots, with the post that each will publish.",
                Calendar,
                query=CalendarQuery,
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
                    f"/api/runs/{{run_id}}/{name}",
                    self._handler_of(action),
                    str(action.__doc__).partition("\n")[0],
                    Started,
                    body=body_of_action(action),
                )
                for name, action in ACTIONS.items()
            ),
            *(
                Operation(
                    "POST",
                    f"/api/workflows/{{key}}/{name}",
                    self._steering_by(control),
                    str(control.__doc__).partition("\n")[0],
                    Steered,
                    body=control,
                    is_done_at_once=True,
                )
                for name, control in CONTROLS.items()
            ),
        ]

    def workflows(self, _: Request) -> Response:
        return as_json(self._queries.statuses())

    def status(self, _: Request) -> Response:
        def look_ahead(plans: list[Plan], days: int, at_least: int) -> list[Forecast]:
            return calendar.read_all(plans, days, Stop(), at_least)

        return as_json(overview(self._queries, look_ahead))

    def calendar(self, request: Request) -> Response:
        query = _query(request, CalendarQuery)
        found = calendar.read_all(calendar.plans(self._queries, query.workflow), query.days, Stop())
        prospects = [msgspec.convert(each, Prospect, from_attributes=True) for each in found]
        return as_json(Calendar(calendar.in_order(found), prospects))

    def runs(self, request: Request) -> Response:
        query = _query(request, RunsQuery)
        wanted = self._queries.filter(
            key=query.workflow,
            outcomes=(query.outcome,) if query.outcome else (),
            classes=(query.failure_class,) if query.failure_class else (),
            since=query.since,
            until=query.until,
            commit=query.commit,
            text=query.text,
            before=query.before,
        )
        if query.before is not None and not store.is_run_id(query.before):
            raise HttpError(400, "before: this is not a run's id.", "Give the `next` of a page.")
        rows = msgspec.json.decode(self._queries.runs(wanted, query.limit + 1), type=list[Summary])
        page = rows[: query.limit]
        return as_json(RunsPage(page, page[-1].run_id if len(rows) > len(page) else None))

    def run(self, request: Request) -> Response:
        folder = self._queries.find_run(request.path_params["run_id"])
        lines = journal.checked_lines(folder)
        return as_json(
            {
                "run": store.load(folder),
                "messages": messages.read(folder),
                "events": list(map(msgspec.Raw, lines)),
            }
        )

    def events(self, request: Request) -> Response:
        folder = self._queries.find_run(request.path_params["run_id"])
        after = _query(request, EventsQuery).after
        if last := request.headers.get("last-event-id", "").strip():
            if not re.fullmatch("[0-9]{1,18}", last):
                raise HttpError(400, "Last-Event-ID is not an event's `seq`.")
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
        await run_in_threadpool(self._queries.require_key, key := request.path_params["key"])
        given = await _body(request, Start)
        arguments: dict[str, Any] = {
            "variables": given.vars,
            "slot": given.slot,
            "dry_run": given.dry_run,
            "pick": given.pick,
            "takes_owed_slot": given.take_slot,
            "requester": requester_in_header(request),
        }
        return _started(await run_in_threadpool(start_run, self._queries, key, **arguments))

    def _handler_of(self, action: type[Action]) -> Callable[[Request], Awaitable[Response]]:
        async def act(request: Request) -> Response:
            shape, run = body_of_action(action), request.path_params["run_id"]
            limit = body_limit(action)
            given = msgspec.structs.asdict(await _body(request, shape, limit)) if shape else {}
            who = requester_in_header(request)
            return _started(
                await run_in_threadpool(start_action, self._queries, action, run, who, given)
            )

        return act

    def _steering_by(self, control: type[Control]) -> Callable[[Request], Awaitable[Response]]:
        async def steer(request: Request) -> Response:
            asked = await _body(request, control)
            key, who = request.path_params["key"], requester_in_header(request)
            return as_json(await run_in_threadpool(asked.execute, self._queries, key, who))

        return steer


def body_limit(action: type[Action]) -> int:
    """A post may have 1 MiB, which grows as it is encoded."""
    return 4 * MIB if action is Edit else BODY_LIMIT


def start_run(queries: Queries, key: str, **arguments: Any) -> str:
    [run] = commands.runs(loader.load(queries.file), [key], trigger="api", **arguments)
    return executor.start(run)


def start_action(
    queries: Queries, action: type[Action], run: str, requester: str, given: dict[str, Any]
) -> str:
    return executor.start(action.on(queries.project, queries.find_run(run), requester, **given))


@functools.cache
def body_of_action(action: type[Action]) -> type[Struct] | None:
    """The action's own fields, if it has any."""
    own = [
        (f.name, f.type, f.default) for f in msgspec.structs.fields(action) if f.name != "target"
    ]
    return msgspec.defstruct(action.__name__, own, forbid_unknown_fields=True) if own else None


def _started(run_id: str) -> Response:
    return as_json(Started(run_id), 202, location=f"/api/runs/{run_id}")


def _query(request: Request, shape: type[S]) -> S:
    try:
        return msgspec.convert(dict(request.query_params), shape, strict=False)
    except msgspec.ValidationError as error:
        raise HttpError(400, f"The query is wrong: {error}.", "See /openapi.json.") from None


async def _body(request: Request, shape: type[S], limit: int = BODY_LIMIT) -> S:
    try:
        return msgspec.json.decode((await body_of(request, limit)).strip() or b"{}", type=shape)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise HttpError(400, f"The body is wrong: {error}.", "See /openapi.json.") from None
