"""Which of an agent's calls are refused."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, get_args
from urllib.parse import urlsplit

from msgspec import Struct

from gatepress.errors import BadValue, suggest
from gatepress.kinds.options import doc, formatted
from gatepress.text import globs
from gatepress.text.wording import quoted
from gatepress.trace.model import ToolKind

# Each agent has its own name for the same thing.
_PATH_KEY = re.compile(
    "(?i)(?:(?:file|notebook|absolute|dir|old|new|move)_?)?path|source|destination"
)
_SEPARATOR = re.compile(r"[;&|\n`(){}]+")
_REDIRECT = re.compile(r"\d*>&\d")
_PREFIX = re.compile(r"^(?:(?:\w+=\S*|env|command|exec|time|nohup|sudo|then|do|else|if|!)\s+)+")


def _rule(text: str) -> str:
    kind, _, pattern = " ".join(text.split()).partition(" ")
    if kind not in get_args(ToolKind):
        raise BadValue(f"{quoted(kind)} is not a kind of call.", suggest(kind, get_args(ToolKind)))
    if kind == "fetch" and "/" in pattern:
        raise BadValue(f"{quoted(pattern)} is not a host.", "Write one such as *.example.com.")
    return f"{kind} {pattern}".strip()


Rule = Annotated[str, formatted("`KIND` or `KIND PATTERN`", _rule)]


class Targets(Struct):
    """What a call acts on. A path inside the worktree is given from its root."""

    paths: list[str] = []
    command: str | None = None
    url: str | None = None

    def add(self, given: Any, locations: list[str], root: Path) -> None:
        given = given if isinstance(given, dict) else {}
        named = [v for k, v in given.items() if isinstance(v, str) and _PATH_KEY.fullmatch(k)]
        paths = (_from_root(each, root) for each in (*locations, *named) if each)
        self.paths = list(dict.fromkeys([*self.paths, *paths]))
        if isinstance(command := given.get("command") or given.get("cmd"), list):
            command = shlex.join(map(str, command))
        self.command = _without_shell(command) if isinstance(command, str) else self.command
        self.url = given["url"] if isinstance(given.get("url"), str) else self.url


class Policy(Struct, kw_only=True):
    """Each entry is a kind of call (`read`, `edit`, `delete`, `move`, `search`, `execute`, `fetch`
    or `other`), and perhaps a glob on its path, command or host."""

    allow: Annotated[list[Rule] | None, doc("If given, nothing else is allowed.")] = None
    deny: Annotated[list[Rule], doc("Refused, even if `allow` has it.")] = []

    def why_not(self, kind: ToolKind, targets: Targets, title: str) -> str | None:
        parts = _parts(kind, targets, title)
        for rule, pattern in _rules_for(kind, self.deny):
            whole = [targets.command or title] * (kind == "execute")
            if not pattern or any(_matches(kind, each, pattern) for each in parts + whole):
                return f'The policy denies "{rule}".'
        patterns = [pattern for _, pattern in _rules_for(kind, self.allow or [])]
        if self.allow is None or "" in patterns:
            return None
        for part in parts or [""]:
            if not (part and any(_matches(kind, part, each) for each in patterns)):
                return f"The policy does not allow {quoted(f'{kind} {part}')}."
        return None

    @property
    def denied_programs(self) -> list[str]:
        found = (re.match(r"[\w.+-]+", each) for _, each in _rules_for("execute", self.deny))
        return list(dict.fromkeys(each[0] for each in found if each))

    @property
    def in_words(self) -> str:
        lines = [f"You may only use tools to: {'; '.join(self.allow or ['nothing'])}."]
        lines *= self.allow is not None
        lines += [f"These uses of tools will be refused: {'; '.join(self.deny)}."] * bool(self.deny)
        return " ".join(lines)


def _rules_for(kind: ToolKind, rules: list[str]) -> Iterator[tuple[str, str]]:
    return ((rule, rule.partition(" ")[2]) for rule in rules if rule.partition(" ")[0] == kind)


def _parts(kind: ToolKind, targets: Targets, title: str) -> list[str]:
    if kind == "execute":
        return _commands_in(targets.command or title.strip("`"))
    if kind == "fetch":
        with suppress(ValueError):
            return [host.rstrip(".")] if (host := urlsplit(targets.url or "").hostname) else []
        return []
    return [title] if kind == "other" else targets.paths


def _matches(kind: ToolKind, part: str, pattern: str) -> bool:
    if kind in ("execute", "fetch", "other"):
        return fnmatchcase(part, pattern.lower() if kind == "fetch" else pattern)
    # As in .gitignore, a pattern with no slash is for a name in any folder.
    anywhere = [f"**/{pattern}"] * ("/" not in pattern)
    return globs.matches(part, [os.path.expanduser(pattern).removeprefix("./"), *anywhere])


def _commands_in(script: str) -> list[str]:
    """Each of `a && b | c`. Only double quotes can hide one more, and they are looked into."""

    def blank(found: re.Match[str]) -> str:
        is_inert = found[0][0] == "'" or not re.search(r"`|\$\(", found[0])
        return _SEPARATOR.sub(" ", found[0]) if is_inert else found[0]

    plain = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", blank, _REDIRECT.sub("", script))
    parts = (_PREFIX.sub("", " ".join(each.split())) for each in _SEPARATOR.split(plain))
    return [re.sub(r"^/\S*/bin/|^/bin/", "", each) for each in parts if re.search(r"\w", each)]


def _without_shell(command: str) -> str:
    with suppress(ValueError):
        match shlex.split(command):
            case [shell, "-c" | "-lc", script] if shell.endswith("sh"):
                return script
    return command


def _from_root(path: str, root: Path) -> str:
    real = Path(os.path.realpath(root / re.sub("[\0\ud800-\udfff]", "", path)))
    return real.relative_to(root).as_posix() if real.is_relative_to(root) else str(real)
