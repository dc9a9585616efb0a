"""YAML as raw text with line numbers, so that a schema decides the types and YAML does not."""

from typing import Any

import msgspec

DEPTH_LIMIT = 50


class Scalar(msgspec.Struct):
    line: int
    text: str
    null: bool = False
    plain: bool = False


class Sequence(msgspec.Struct):
    line: int
    items: "list[Node]"


class Mapping(msgspec.Struct):
    line: int
    values: "dict[str, Node]"
    key_lines: dict[str, int]


class Broken(msgspec.Struct):
    """A value that YAML would misread. It stays in the tree, to be reported with its key."""

    line: int
    message: str
    remedy: str


Node = Scalar | Sequence | Mapping | Broken


def from_data(data: Any) -> Node:
    """Nodes for values that expressions gave, so that one converter serves both."""
    if isinstance(data, dict):
        values = {str(key): from_data(value) for key, value in data.items()}
        return Mapping(0, values, dict.fromkeys(values, 0))
    if isinstance(data, list | tuple):
        return Sequence(0, [from_data(item) for item in data])
    if data is None:
        return Scalar(0, "", null=True)
    return Scalar(0, str(data).lower() if isinstance(data, bool) else str(data))


def to_data(node: Node) -> Any:
    """Plain data in which every scalar is text, as typed, or null."""
    if isinstance(node, Mapping):
        return {key: to_data(value) for key, value in node.values.items()}
    if isinstance(node, Sequence):
        return [to_data(item) for item in node.items]
    return node.text if isinstance(node, Scalar) and not node.null else None


def is_too_deep(data: dict[str, Any]) -> bool:
    level: list[Any] = [data]
    for _ in range(DEPTH_LIMIT):
        nested = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in nested for item in items if isinstance(item, dict | list)]
    return bool(level)
