"""A post's front matter (YAML, TOML or JSON) and its title."""

import json
import re
from typing import Any

import msgspec

from gatepress.errors import BadValue
from gatepress.text import yaml_nodes

MARKDOWN_SUFFIXES = (".md", ".mdx", ".markdown")

_FENCED = re.compile(
    r"\A\s*(?:(---)(?:json|js|yaml|toml)?|\+\+\+)[ \t]*\n"
    r"(.*?)^(?(1)(?:---|\.\.\.)|\+\+\+)[ \t]*$\n?",
    re.DOTALL | re.MULTILINE,
)
_HEADING = re.compile(r"^ {0,3}#{1,6}[ \t]+(\S.*)$|^(\S.*)\n {0,3}=+[ \t]*$", re.MULTILINE)
_FENCE = re.compile(r"[ \t>]*(`{3,}(?=[^`]*$)|~{3,})")


class Post(msgspec.Struct):
    front_matter: dict[str, Any]
    body: str
    title: str | None


def read_post(text: str) -> Post:
    """Front matter that does not parse counts as empty; judging it is a check's job."""
    try:
        fields, body = _split(text)
    except (BadValue, ValueError, RecursionError):
        fields, body = {}, _FENCED.sub("", text, count=1)
    title = fields.get("title")
    if title is None or isinstance(title, dict | list):
        title = _first_heading(body)
    return Post(fields, body, None if title is None else str(title))


def without_code_blocks(markdown: str) -> str:
    kept, fence = [], ""
    for line in markdown.split("\n"):
        found = _FENCE.match(line)
        kept.append("" if fence or found else line)
        if found and not fence:
            fence = found[1]
        elif found and found[1].startswith(fence) and not line[found.end() :].strip():
            fence = ""
    return "\n".join(kept)


def _split(text: str) -> tuple[dict[str, Any], str]:
    if fenced := _FENCED.match(text):
        fields = _yaml(fenced[2]) if fenced[1] else _toml(fenced[2])
        return fields, text[fenced.end() :]
    if re.match(r'\{\s*"', text):
        fields, end = json.JSONDecoder().raw_decode(text)
        return fields, text[end:]
    return {}, text


def _toml(source: str) -> dict[str, Any]:
    import tomllib

    fields: dict[str, Any] = msgspec.to_builtins(tomllib.loads(source))
    return fields


def _yaml(source: str) -> dict[str, Any]:
    root = yaml_nodes.parse(source)
    if not isinstance(root, yaml_nodes.Mapping):
        return {}
    # A title such as 1.10 or "true" is text, whatever it looks like.
    return {
        key: yaml_nodes.to_data(node) if key == "title" else _typed(node)
        for key, node in root.values.items()
    }


def _typed(node: yaml_nodes.Node) -> Any:
    if isinstance(node, yaml_nodes.Mapping):
        return {key: _typed(value) for key, value in node.values.items()}
    if isinstance(node, yaml_nodes.Sequence):
        return [_typed(item) for item in node.items]
    if isinstance(node, yaml_nodes.Scalar) and node.plain:
        if node.text.lower() in ("true", "false"):
            return node.text.lower() == "true"
        if re.fullmatch(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]*[1-9])?", node.text):
            return float(node.text) if "." in node.text else int(node.text)
    return yaml_nodes.to_data(node)


def _first_heading(body: str) -> str | None:
    found = _HEADING.search(without_code_blocks(body))
    if not found:
        return None
    return re.sub(r"[ \t](?:\{#[^{}]*\}|#+)$", "", (found[1] or found[2]).rstrip()).rstrip()
