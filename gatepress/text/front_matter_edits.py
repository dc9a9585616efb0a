"""Sets keys in a post's front matter, and leaves its other lines as their author wrote them."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gatepress.errors import BadValue
from gatepress.text.front_matter import Head, Post, parse_post

# JSON leaves these raw, and YAML would refuse them or take them for line ends.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_DATE = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:T[0-9]{2}:[0-9]{2}:[0-9]{2}(?:Z|[-+][0-9]{2}:[0-9]{2})?)?"
)
_TEXT_KEYS = ("title", "description", "summary", "slug")


def yaml_value(value: Any) -> str:
    """A front-matter value on one line. Unlike `tojson`, it keeps emoji whole."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def with_fields(text: str, typed: Mapping[str, Any]) -> str:
    """`typed` is text, as in the workflow file. An empty value removes its key."""
    for key, given in typed.items():
        post = parse_post(text)
        if post.head is None:
            text = "---\n---\n\n" + text.lstrip("\n")
            post = parse_post(text)
        assert post.head
        value = (
            None
            if given in ("", "null", "~")
            else given
            if key.lower() in _TEXT_KEYS
            else _parse_value(given)
        )
        text = _with_field(text, post, post.head, key, value)
    return text


def _parse_value(given: Any) -> Any:
    if isinstance(given, dict):
        return {key: _parse_value(each) for key, each in given.items()}
    if isinstance(given, list):
        return given
    if given in ("true", "false"):
        return given == "true"
    return int(given) if re.fullmatch(r"0|-?[1-9][0-9]{0,14}", given) else given


def _with_field(text: str, post: Post, head: Head, key: str, value: Any) -> str:
    if head.syntax == "bare":
        return text[: head.start] + _with_bare_field(text, head, key, value) + text[head.end :]
    if key not in post.front_matter:
        key = next((name for name in post.front_matter if name.lower() == key.lower()), key)
    others = {name: each for name, each in post.front_matter.items() if name.lower() != key.lower()}
    wanted = post.front_matter | {key: value} if value is not None else others
    before, after = text[: head.start], text[head.end :]
    if head.syntax == "json":
        return (
            before
            + json.dumps(wanted, ensure_ascii=False, indent=2)
            + "\n" * (head.after > head.end)
            + after
        )
    if head.syntax == "js":
        raise BadValue("front matter in JavaScript cannot be changed.", "Write it as YAML.", line=1)
    lines = re.findall(r".*\n|.+", text[head.start : head.end])
    lines = [line.removesuffix("\n") + "\n" for line in lines]
    new = [] if value is None else [_key_line(head, key, value)]
    # No pattern can find the old value's end, so try each until the other keys parse unchanged.
    for start, end in _spans(lines, head, post.lines.get(key, 0) - 1 - before.count("\n")):
        with suppress(BadValue):
            edited = parse_post(
                candidate := before + "".join(lines[:start] + new + lines[end:]) + after
            )
            rest = {n: each for n, each in edited.front_matter.items() if n.lower() != key.lower()}
            if rest == others and (edited.get(key) is None) == (value is None):
                return candidate
    if head.syntax == "yaml":
        return before + "".join(_key_line(head, *each) for each in wanted.items()) + after
    raise BadValue(
        f'"{key}" cannot be set.', "Write it on one line, or remove it.", line=post.line_of(key)
    )


def _with_bare_field(text: str, head: Head, key: str, value: Any) -> str:
    """A key may be there twice, and its last line would overrule a change to its first."""
    lines = text[head.start : head.end].removesuffix("\n") + "\n"
    first, *rest = re.split(rf"(?im)^({re.escape(key)})[ \t]*:.*\n(?:[ \t].*\n)*", lines)
    new = "" if value is None else _key_line(head, rest[0] if rest else key, value)
    return first + new + "".join(rest[1::2])


def _spans(lines: list[str], head: Head, start: int) -> list[tuple[int, int]]:
    tables = [at for at, line in enumerate(lines) if head.syntax == "toml" and line.startswith("[")]
    added = [(at, at) for at in (*tables, len(lines))]
    if start < 0:
        return added
    indented = re.compile(r"[ \t]+\S|- " if head.syntax != "toml" else "(?!)")
    ends = range(start + 1, len(lines) + 1)
    whole = [
        end
        for end in ends
        if not indented.match(next((each for each in lines[end:] if each.strip()), ""))
    ]
    return [(start, end) for end in whole[:200]] + added


def _key_line(head: Head, key: str, value: Any) -> str:
    name = key if re.fullmatch(r"[\w-]+", key, re.ASCII) else yaml_value(key)
    if head.syntax == "bare":
        words = ", ".join(map(str, value)) if isinstance(value, list) else value
        return (
            f"{name}: {' '.join(words.split()) if isinstance(words, str) else yaml_value(words)}\n"
        )
    return f"{name}{' =' if head.syntax == 'toml' else ':'} {_format_value(head, key, value)}\n"


def _format_value(head: Head, key: str, value: Any) -> str:
    if isinstance(value, str) and _DATE.fullmatch(value) and key.lower() not in _TEXT_KEYS:
        return value  # Quoted, it would be text to a generator that demands a date.
    if isinstance(value, dict):
        sign = " =" if head.syntax == "toml" else ":"
        pairs = (
            f"{yaml_value(name)}{sign} {_format_value(head, name, each)}"
            for name, each in value.items()
        )
        return f"{{{', '.join(pairs)}}}"
    return yaml_value(value)
