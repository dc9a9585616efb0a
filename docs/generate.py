"""Rewrites the generated parts of the pages from the types: `make docs`."""

import inspect
import json
import re
from pathlib import Path

import click

from gatepress.agents.budget import Budget
from gatepress.agents.options import McpServer
from gatepress.agents.policy import Policy
from gatepress.cli.main import root
from gatepress.gates.deploys.service import ForgeService, Service
from gatepress.kinds import registry
from gatepress.kinds.confinement import Sandbox
from gatepress.text.durations import format_duration
from gatepress.trace.schema import trace_schema
from gatepress.workflow import model
from gatepress.workflow.shapes import fields_of

DOCS = Path(__file__).parent
BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
FORMS = {"int": "integer", "number": "number", "bool": "boolean", "map": "mapping", "any": "any"}


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def paragraph(described):
    return " ".join(inspect.getdoc(described).split())


def type_of(shape):
    match shape.form:
        case "text":
            return shape.format_name or "text"
        case "choice":
            return " or ".join(f"`{choice}`" for choice in shape.choices)
        case "list":
            return f"list of {type_of(shape.parts[0])}"
        case "union":
            return " or ".join(map(type_of, shape.parts))
        case "struct":
            return f"[{shape.struct.__name__.lower()}](#{shape.struct.__name__.lower()})"
    return FORMS[shape.form]


def default_of(field):
    if field.required:
        return "" if "default" in field.shape.description else "required"
    if field.default in (None, [], {}) or field.shape.form == "struct":
        return ""
    if field.shape.format_name == "duration":
        return f"`{format_duration(field.default)}`"
    return "`{}`".format(json.dumps(field.default).replace('"', ""))


def keys(struct, only=None):
    rows = [
        [f"`{key}`", type_of(field.shape), default_of(field), field.shape.description]
        for key, field in fields_of(struct).items()
        if only is None or key in only
    ]
    return table(["Key", "Type", "Default", "Meaning"], rows)


def kinds():
    for name, phases, kind in registry.everything():
        where = ", ".join(f"`{phase}`" for phase in phases)
        yield f"### `{name}` in {where}\n\n{paragraph(kind)}\n\n"
        parent = next((n for n, _, other in registry.everything() if other is kind.__base__), None)
        if parent:
            yield f"It has the options and outputs of `{parent}` above.\n\n"
        elif issubclass(kind, Service):
            shared = ForgeService if issubclass(kind, ForgeService) else Service
            own = fields_of(kind).keys() - fields_of(shared).keys()
            rest = ", ".join(f"`{key}`" for key in fields_of(shared))
            yield (
                f"{keys(kind, own)}\n" * bool(own) + f"It takes the [shared](#services) {rest}.\n\n"
            )
        else:
            yield keys(kind) + "\n"
        if kind.gives and not parent and not issubclass(kind, Service):
            yield (
                table(["Output", "Meaning"], [[f"`{k}`", v] for k, v in kind.gives.items()]) + "\n"
            )


def nested():
    for each in (Sandbox, Policy, Budget, McpServer):
        yield f"### {each.__name__}\n\n{paragraph(each)}\n\n{keys(each)}\n"


def gates():
    addresses = registry.AUTOMATIC["before_checks"] | registry.AUTOMATIC["after_push"]
    rows = [[f"`{name}`", paragraph(registry.load(each))] for name, each in addresses.items()]
    return table(["Gate", "Rule"], rows)


def json_type(schema):
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(map(json_type, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if inner := schema.get("items") or schema.get("additionalProperties"):
        return f"{schema['type']} of {json_type(inner)}"
    return schema.get("type", "any")


def trace():
    schema = trace_schema()
    for name, each in {"Trace": schema, **schema["$defs"]}.items():
        rows = [[f"`{k}`", json_type(v), v["description"]] for k, v in each["properties"].items()]
        yield f"### {name}\n\n{each['description']}\n\n"
        yield table(["Field", "Type", "Meaning"], rows) + "\n"


def commands():
    top = click.Context(root, info_name="gatepress", terminal_width=96)
    for name in root.list_commands(top):
        yield from usages(top, name, root.get_command(top, name))


def usages(parent, name, command):
    own = click.Context(command, parent, name)
    yield f"### {own.command_path.partition(' ')[2]}\n\n```text\n{command.get_help(own)}\n```\n\n"
    for inner, each in getattr(command, "commands", {}).items():
        yield from usages(own, inner, each)


def generated(name):
    makers = {"kinds": kinds, "gates": gates, "trace": trace, "commands": commands}
    makers |= {"services": lambda: keys(ForgeService), "nested": nested}
    return "".join(makers[name]() if name in makers else keys(getattr(model, name))).strip()


def refreshed(page):
    text = page.read_text(encoding="utf-8")
    return BLOCK.sub(lambda found: f"{found[1]}{generated(found[2])}\n{found[3]}", text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(refreshed(page), encoding="utf-8")
