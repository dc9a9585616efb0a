"""Renders a step's options, and checks the result against the same types as the file.

Jinja is imported only when there is something to render.
"""

import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from gatepress.errors import BadValue
from gatepress.kinds.options import SHELL, URL
from gatepress.text.yaml_nodes import Mapping, from_data
from gatepress.workflow.convert import Converter, has_expression
from gatepress.workflow.shapes import Shape, fields_of

S = TypeVar("S", bound=msgspec.Struct)
Names = dict[str, Any]


class Nulls(dict[str, Any]):
    """The outputs of a step that did not pass: whatever is asked for is null."""

    def __missing__(self, key: str) -> None:
        return None


def evaluate(step_key: str, source: str, names: Names) -> Any:
    from gatepress.workflow import expressions

    try:
        return expressions.evaluate(source, names)
    except BadValue as error:
        raise BadValue(f"{step_key}: {error.message}", error.remedy) from None


def uses_item(source: str | None) -> bool:
    return bool(source and re.search(r"(?<![\w.'\"])item\b", source))


def template_file(project: Path, name: str, names: Names) -> str:
    from gatepress.workflow import expressions

    return expressions.render_file(project, name, names)


def options(kind: type[S], typed: dict[str, Any], names: Names) -> S:
    fields = fields_of(kind)
    rendered = {key: _render(value, fields[key].shape, names, key) for key, value in typed.items()}
    node, converter = from_data(rendered), Converter(deferring=False)
    assert isinstance(node, Mapping)
    values = converter.fields(node, kind, "")
    _raise_first(converter)
    return kind(**values)


def setting(struct: msgspec.Struct, key: str, names: Names) -> Any:
    """The value of one templated key of a workflow, such as `commit.message`."""
    field = fields_of(type(struct))[key]
    typed = getattr(struct, field.attribute)
    if typed is None:
        return None
    label = f"{type(struct).__name__.lower()}.{key}".removeprefix("workflow.")
    converter = Converter(deferring=False)
    value = converter.value(
        from_data(_render(typed, field.shape, names, label)), field.shape, label
    )
    _raise_first(converter)
    return value


def _raise_first(converter: Converter) -> None:
    for problem in converter.problems:
        raise BadValue(f"{problem.key}: once rendered, {problem.cause}", problem.remedy)


def _render(value: Any, shape: Shape, names: Names, key: str) -> Any:
    shape = shape.member_for(is_list=isinstance(value, list))
    inner = shape.parts[-1] if shape.parts else shape
    if isinstance(value, dict):
        return {name: _render(each, inner, names, key) for name, each in value.items()}
    if isinstance(value, list):
        items = [_render(each, inner, names, key) for each in value]
        return [part for item in items for part in (item if isinstance(item, list) else [item])]
    if shape.format_name == SHELL or not has_expression(value):
        return value
    from gatepress.workflow import expressions

    try:
        if shape.format_name == URL:
            return expressions.render_url(value, names)
        return expressions.render(value, names)
    except BadValue as error:
        raise BadValue(f"{key}: {error.message}", error.remedy) from None
