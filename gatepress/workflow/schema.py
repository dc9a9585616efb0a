"""The JSON Schema of the workflow file, for editors."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from gatepress.kinds import registry
from gatepress.kinds.base import Kind
from gatepress.kinds.registry import Phase
from gatepress.trace.schema import DIALECT
from gatepress.workflow.model import Step, Workflow
from gatepress.workflow.reader import VERSION
from gatepress.workflow.shapes import Shape, fields_of, load_error_of

Schema = dict[str, Any]
_EXPRESSION = {"type": "string", "pattern": r"\{[{%]"}
# An editor's YAML guesses types; the loader takes any scalar for text.
_TEXT = ["string", "number", "boolean"]


def workflow_schema(project: Path | None = None) -> Schema:
    """With a project, its plug-ins are in it too."""
    workflow = _object(Workflow, False)
    definitions = {"workflow": workflow}
    for phase in registry.PHASES:
        step = {"$ref": f"#/$defs/{phase}_step"}
        steps = {"type": ["array", "null"], "items": step}
        about = {"description": workflow["properties"][phase]["description"]}
        workflow["properties"][phase] = about | (
            {"anyOf": [step, steps]} if phase == "deploy" else steps
        )
        kinds = {
            name: registry.find(phase, name, project) for name in registry.names(phase, project)
        }
        definitions[f"{phase}_step"] = {
            "anyOf": [
                _step(phase, name, kind)
                for name, kind in kinds.items()
                if kind and not load_error_of(name, kind)
            ]
        }
    workflow["properties"]["chat"]["anyOf"] = [*_chats(), {"type": "null"}]
    return {
        "$schema": DIALECT,
        "title": "Gatepress workflow file",
        "type": "object",
        "properties": {
            "version": {"const": VERSION},
            "defaults": {"$ref": "#/$defs/workflow"},
            "workflows": {
                "type": "object",
                "minProperties": 1,
                "additionalProperties": {"$ref": "#/$defs/workflow"},
            },
        },
        "required": ["workflows"],
        "additionalProperties": False,
        "$defs": definitions,
    }


def _chats() -> Iterator[Schema]:
    for name, _, kind in registry.everything():
        if kind.chats_as:
            schema = _step("draft", name, kind)
            yield schema | {
                "required": [k for k in schema["required"] if k not in ("prompt", "uses")]
            }


def _step(phase: Phase, name: str, kind: type[Kind]) -> Schema:
    schema, shared = _object(kind, True), _object(Step, False)["properties"]
    shared["uses"] = {"const": name}
    shared["fallback"] = {"$ref": f"#/$defs/{phase}_step"}
    schema["properties"] |= shared
    if registry.default_kind(phase, set(schema["required"])) != name:
        schema["required"].append("uses")
    return schema


def _object(struct: type[msgspec.Struct], templated: bool) -> Schema:
    fields = fields_of(struct)
    properties = {}
    for key, field in fields.items():
        schema = _schema(field.shape, templated)
        if not field.required:
            schema = {"anyOf": [schema, {"type": "null"}]}
        properties[key] = {"description": field.shape.description} | schema
    return {
        "description": " ".join((struct.__doc__ or "").split()),
        "type": "object",
        "properties": properties,
        "required": [key for key, field in fields.items() if field.required],
        "additionalProperties": False,
    }


def _schema(shape: Shape, templated: bool) -> Schema:
    schema: Schema
    match shape.form:
        case "text":
            pattern = shape.format and shape.format.pattern
            return {"type": "string", "pattern": pattern} if pattern else {"type": _TEXT}
        case "union":
            return {"anyOf": [_schema(part, templated) for part in shape.parts]}
        case "list":
            item = _schema(shape.parts[0], templated)
            return {"anyOf": [{"type": "array", "items": item, "minItems": shape.least or 0}, item]}
        case "struct" if shape.struct and shape.struct is not Step:
            return _object(shape.struct, templated)
        case "map":
            schema = {"type": "object", "additionalProperties": _schema(shape.parts[1], templated)}
        case "int" | "number":
            bounds = {"minimum": shape.least, "maximum": shape.most}
            schema = {k: v for k, v in bounds.items() if v is not None}
            schema["type"] = "integer" if shape.form == "int" else "number"
        case "bool":
            schema = {"type": "boolean"}
        case "choice":
            schema = {"enum": list(shape.choices)}
        case _:
            return {}
    return {"anyOf": [schema, _EXPRESSION]} if templated else schema
