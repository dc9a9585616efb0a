"""Builds nodes from the YAML parser's events, and not by its composer, which has no limits."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from gatepress.errors import BadValue
from gatepress.text.wording import quoted
from gatepress.text.yaml_nodes import DEPTH_LIMIT, Broken, Mapping, Node, Scalar, Sequence

NODE_LIMIT = 1_000_000
# One node may be megabytes long, so a count of nodes alone does not bound what aliases make.
_TEXT_LIMIT = 50_000_000
_TOO_DEEP = ("nesting is deeper than the limit of 50.", "Flatten it.")
_QUOTE_IT = "Put the whole value in quotes."
_TAGGED = ('YAML takes a leading "!" for a tag, and drops it.', _QUOTE_IT)


def parse(text: str) -> Node:
    try:
        return _Builder(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))).document()
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except yaml.reader.ReaderError as error:
        code = error.character if isinstance(error.character, int) else ord(error.character)
        raise BadValue(
            f"the control character U+{code:04X} is not allowed in YAML.",
            "Remove it.",
            line=text.count("\n", 0, max(text.find(chr(code)), 0)) + 1,
        ) from None
    except UnicodeDecodeError:  # libyaml lets a tag's %-escapes spell what Python cannot decode.
        tag = re.search(r"(?m)(?:!|^%TAG )[^!\n]*%[0-9A-Fa-f]{2}", text)
        line = text.count("\n", 0, tag.start() if tag else 0) + 1
        raise BadValue(*_TAGGED, line=line) from None


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Node, int, int, int]] = {}
        self._count = self._characters = 0
        self._deepest = 0

    def document(self) -> Node:
        root: Node = Scalar(1, "", null=True)
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 1)
                if isinstance(node, Scalar) and node.null:
                    continue
                if not isinstance(root, Scalar):
                    raise BadValue(
                        "a second YAML document starts here.",
                        'Remove the "---" above and join the two.',
                        line=node.line,
                    )
                root = node
        return root

    def _grow(self, nodes: int, characters: int, depth: int, line: int) -> None:
        self._characters += characters
        self._count += nodes
        self._deepest = max(self._deepest, depth)
        if depth > DEPTH_LIMIT:
            raise BadValue(*_TOO_DEEP, line=line)
        if self._count > NODE_LIMIT:
            raise BadValue(
                "there are more than the limit of a million nodes after aliases are expanded.",
                "Use fewer aliases.",
                line=line,
            )
        if self._characters > _TEXT_LIMIT:
            raise BadValue(
                "aliases expand to more than the limit of 50 million characters.",
                "Use fewer aliases.",
                line=line,
            )

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), depth, line)
        count_before, deepest_before, self._deepest = self._count, self._deepest, 0
        characters_before = self._characters
        self._grow(1, len(getattr(event, "value", "")), depth, line)
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            plain = not event.style and event.tag is None
            null = plain and event.value in ("", "~", "null", "Null", "NULL")
            node = Scalar(line, event.value, null, plain)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Sequence(line, list(self._children(depth)))
        else:
            node = _mapping(line, list(self._children(depth)))
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            node = Broken(line, *_TAGGED)
        if event.anchor:
            size = (self._count - count_before, self._characters - characters_before)
            self._anchors[event.anchor] = (node, *size, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _alias(self, anchor: str, depth: int, line: int) -> Node:
        if anchor not in self._anchors:
            return Broken(
                line,
                f"*{anchor} is an alias of no finished anchor above it.",
                f"Define &{anchor} earlier, outside this value. For text, use quotes.",
            )
        node, nodes, characters, height = self._anchors[anchor]
        self._grow(nodes, characters, depth + height, line)
        return node


def _mapping(line: int, children: list[Node]) -> Node:
    own = Mapping(line, {}, {})
    merged: list[Node] = []
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key, Scalar):
            return Broken(line, 'YAML takes an unquoted "{{" for a mapping.', _QUOTE_IT)
        if key.text == "<<" and key.plain:
            merged += value.items if isinstance(value, Sequence) else [value]
        elif key.text in own.values:
            message = (
                f"the key {quoted(key.text)} is a duplicate of line {own.key_lines[key.text]}."
            )
            own.values[key.text] = Broken(key.line, message, "Keep only one of them.")
        else:
            own.values[key.text], own.key_lines[key.text] = value, key.line
    if not merged:
        return own
    sources = [own]
    for source in merged:
        if isinstance(source, Broken):
            return source
        if not isinstance(source, Mapping):
            return Broken(source.line, '"<<" merges only mappings.', "Give it a mapping's alias.")
        sources.append(source)
    whole = Mapping(line, {}, {})
    for source in reversed(sources):
        whole.values |= source.values
        whole.key_lines |= source.key_lines
    return whole


_SYNTAX_HINTS = (
    (r"^ *\t", "Indent with spaces, not tabs."),
    (r"(?:^ *|[:-])[\u00a0\u3000]", "Use ordinary spaces; this line has a no-break or wide one."),
    (r"^```", "Remove the Markdown fence around the file."),
    (r"(?:[:-] +|[\[,] *)(?:[*@`%!&]|\{\{)", f"A value starts with a YAML sign. {_QUOTE_IT}"),
    (r"[\[{][^\"']*\{\{", f'YAML takes an unquoted "{{{{" for a mapping. {_QUOTE_IT}'),
    (r'".*\\', "In double quotes a backslash escapes; use single quotes."),
    (r": [^\"'{\[]*: ", f'The value holds ": ". {_QUOTE_IT}'),
)


def _explain(error: yaml.MarkedYAMLError, text: str) -> BadValue:
    lines = text.split("\n")
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark] or [0]
    if "nesting depth" in str(error.problem):  # libyaml's scanner reads ahead, and has its own.
        return BadValue(*_TOO_DEEP, line=marks[0] + 1)
    message = f"this is not valid YAML ({error.problem})."
    for index in (*marks, max(marks[0] - 1, 0)):  # YAML often notices a line late.
        for pattern, hint in _SYNTAX_HINTS:
            if index < len(lines) and re.search(pattern, lines[index][:500]):
                return BadValue(message, hint, line=index + 1)
    start = f" from line {marks[-1] + 1} on" if marks[-1] != marks[0] else ""
    return BadValue(
        message,
        f"Check the indentation, brackets and quotes{start}.",
        line=min(marks[0] + 1, len(lines)),
    )
