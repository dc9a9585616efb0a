"""The JSON Schema of `trace.json`."""

from typing import Any

import msgspec

from gatepress.trace.model import Trace

DIALECT = "https://json-schema.org/draft/2020-12/schema"


def trace_schema() -> dict[str, Any]:
    definitions = msgspec.json.schema(Trace)["$defs"]
    for definition in definitions.values():  # Every field is always written.
        definition["required"] = list(definition["properties"])
    definitions["Attempt"]["properties"]["evidence"]["minProperties"] = 1
    root: dict[str, Any] = definitions.pop("Trace")
    return {"$schema": DIALECT} | root | {"$defs": definitions}
