"""Sets keys in a post's front matter, and leaves its other lines as their author wrote them."""

import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gatepress.errors import BadValue
from gatepress.text import rst
from gatepress.text.front_matter import Head, Post, is_rst, parse_post

# JSON leaves these raw, and YAML would refuse them or take them for line ends.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_DATE = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:T[0-9]{2}:[0-9]{2}:[0-9]{2}(?:Z|[-+][0-9]{2}:[0-9]{2})?)?"
)
_PLAIN_WORDS = re.compile(
    "(?i)(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z]+(?:[ -][a-z]+)*", re.A
)
_TEXT_KEYS = ("title", "description", "summary", "slug")


def yaml_value(value: Any) -> str:
    """A front-matter value on one line. Unlike `tojson`, it keeps emoji whole."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def with_fields(text: str, typed: Mapping[str, Any], path: str = "") -> str:
    """`typed` is text, as in the workflow file. An empty value removes its key."""
    for key, given in typed.items():
        post = parse_post(text, path)
        value = (
            None
            if given in ("", "null", "~")
            else given
            if key.lower() in _TEXT_KEYS
            else _parse_value(given)
        )
        if post.head.syntax == "rst" if post.head else is_rst(path):
            text = _with_rst_field(text.removesuffix("\n") + "\n", key, value)
            continue
        if post.head is None:
            text = "---\n---\n\n" + text.lstrip("\n")
            post = parse_post(text)
        assert post.head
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


def _with_rst_field(text: str, key: str, value: Any) -> str:
    top = rst.read_top(text)
    new = "" if value is None else f":{key}: {_plain(value)}\n"
    if same := [each for each in top.fields if each.name == key.lower()]:
        for each in reversed(same):
            text = text[: each.start] + new * (each is same[0]) + text[each.end :]
        return text
    if not new:
        return text
    if key.lower() == "title" and top.title:
        old, title = text[top.title.start : top.title.end].splitlines(), _plain(value)
        width = sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in title)
        line = f"{old[-1][0] * width}\n"
        new = line * (len(old) > 2) + f"{title}\n{line}"
        return text[: top.title.start] + new + text[top.title.end :]
    if top.fields:
        return text[: top.fields[-1].end] + new + text[top.fields[-1].end :]
    return text[: top.end] + "\n" * bool(top.end) + f"{new}\n" + text[top.end :].lstrip("\n")


def _plain(value: Any) -> str:
    """For metadata that has neither quotes nor types."""
    words = ", ".join(map(str, value)) if isinstance(value, list) else value
    return " ".join(words.split()) if isinstance(words, str) else yaml_value(words)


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
        return f"{name}: {_plain(value)}\n"
    return f"{name}{' =' if head.syntax == 'toml' else ':'} {_format_value(head, key, value)}\n"


def _format_value(head: Head, key: str, value: Any) -> str:
    if isinstance(value, str) and _DATE.fullmatch(value) and key.lower() not in _TEXT_KEYS:
        return value  # Quoted, it would be text to a generator that demands a date.
    if head.syntax == "yaml" and isinstance(value, str) and _PLAIN_WORDS.fullmatch(value):
        return value  # Pelican reads such lines without YAML, and would keep the quotes.
    if isinstance(value, dict):
        sign = " =" if head.syntax == "toml" else ":"
        pairs = (
            f"{yaml_value(name)}{sign} {_format_value(head, name, each)}"
            for name, each in value.items()
        )
        return f"{{{', '.join(pairs)}}}"
    return yaml_value(value)
