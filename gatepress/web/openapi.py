"""The OpenAPI document."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from gatepress import __version__
from gatepress.web.auth import NAME_HEADER

_REFUSALS = {
    "400": "The request is malformed.",
    "401": "The token is missing or wrong.",
    "403": "The Host or the Origin is foreign.",
    "404": "There is no such run, workflow, rule or lesson.",
    "409": "The run, the workflow, its trace or the rule is not in a state for this.",
    "413": "The body is too large.",
    "503": "No run can start, or a cluster's database is away.",
}
_PATH_PARTS = {
    "run_id": "A run's id, a unique prefix of one, or `last`.",
    "key": "A workflow's key.",
    "rule_id": "A rule's whole id.",
    "lesson_id": "A lesson's whole id.",
}


class Problem(Struct):
    """What is wrong, and what to do."""

    error: str


class Operation(Struct):
    """One that `gives` None is a stream of events."""

    method: str
    path: str
    handler: Callable[..., Any]
    summary: str
    gives: Any
    query: type[Struct] | None = None
    body: type[Struct] | None = None
    is_done_at_once: bool = False


def document(operations: list[Operation]) -> dict[str, Any]:
    shapes = list(
        dict.fromkeys(
            [Problem, *(shape for each in operations for shape in (each.gives, each.body) if shape)]
        )
    )
    schemas, components = msgspec.json.schema_components(
        shapes, ref_template="#/components/schemas/{name}"
    )
    content = {
        shape: {"application/json": {"schema": schema}}
        for shape, schema in zip(shapes, schemas, strict=True)
    }
    paths: dict[str, Any] = {}
    for each in operations:
        path = each.path.replace(":path}", "}")
        described: dict[str, Any] = {
            "operationId": re.sub(
                r"\W+", "_", f"{each.method.lower()}{path.removeprefix('/api')}"
            ).strip("_"),
            "summary": each.summary,
            "parameters": _parameters(each),
            "responses": _successes(each, content)
            | {
                status: {"description": text, "content": content[Problem]}
                for status, text in _REFUSALS.items()
            },
            "security": [{"token": []}] + [{}] * (each.method == "GET"),
        }
        if each.body:
            is_needed = any(field.required for field in msgspec.structs.fields(each.body))
            described["requestBody"] = {"required": is_needed, "content": content[each.body]}
        paths.setdefault(path, {})[each.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "Gatepress", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _successes(operation: Operation, content: dict[Any, Any]) -> dict[str, Any]:
    if operation.gives is None:
        stream: dict[str, Any] = {"text/event-stream": {"schema": {}}}
        return {
            "200": {
                "description": "An event for each line: `id` is its `seq`, and `data` its JSON.",
                "content": stream,
            },
            "204": {"description": "The run has ended, and no event is left."},
        }
    status = "200" if operation.method == "GET" or operation.is_done_at_once else "202"
    return {status: {"description": operation.summary, "content": content[operation.gives]}}


def _parameters(operation: Operation) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "description": _PATH_PARTS[name],
            "schema": {"type": "string"},
        }
        for name in re.findall(r"\{(\w+)", operation.path)
    ]
    if operation.query:
        [fields] = msgspec.json.schema(operation.query)["$defs"].values()
        for name, schema in fields["properties"].items():
            description = schema.pop("description")
            given = [each for each in schema.get("anyOf", [schema]) if each.get("type") != "null"]
            found.append(
                {"name": name, "in": "query", "description": description, "schema": given[0]}
            )
    if operation.method == "POST":
        about = "Who asks, for the record. UTF-8, which may be percent-encoded."
        found.append(
            {
                "name": NAME_HEADER,
                "in": "header",
                "description": about,
                "schema": {"type": "string"},
            }
        )
    if operation.gives is None:
        found.append(
            {"name": "Last-Event-ID", "in": "header", "schema": {"type": "integer", "minimum": 0}}
        )
    return found
