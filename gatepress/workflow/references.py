"""Checks expressions and templates without running them: their syntax, and the names in them."""

import functools
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import jinja2
from jinja2 import nodes
from msgspec import Struct

from gatepress.errors import BadValue, suggest
from gatepress.kinds.options import EXPRESSION, PROJECT_FILE
from gatepress.text.decoding import read_text_file
from gatepress.text.wording import sentence
from gatepress.workflow.convert import Mention
from gatepress.workflow.expressions import RAW_HINT, environment
from gatepress.workflow.loader import Problem

RUN_KEYS = (
    "id",
    "date",
    "time",
    "dry_run",
    "project",
    "commit",
    "files",
    "posts",
    "added_lines",
    "removed_lines",
    "warnings",
    "trace_url",
)
_ROOTS = ("run", "vars", "steps", "env", "rules")
_JINJA_OWN = {"loop", "self", "super", "caller", "varargs", "kwargs"}
_OPTIONAL = ("default", "d", "defined", "undefined")


class Visible(Struct, frozen=True):
    """What an expression can refer to at its place in the workflow."""

    steps: Collection[str]
    every_step: Collection[str]
    env: Collection[str]
    also: str | None = None


class _Use(Struct, frozen=True):
    line: int
    root: str
    key: str | None
    output: str | None = None


def check(mention: Mention, visible: Visible, project: Path) -> Iterator[Problem]:
    file = mention.text if mention.role == PROJECT_FILE else None
    try:
        source = read_text_file(project / file) if file else _as_template(mention)
        faults = [fault for use in _uses(source) if (fault := _judge(use, visible, bool(file)))]
    except BadValue as error:
        faults = [error]
    for fault in faults:
        where = f"{file}:{fault.line}: " if fault.line else f"{file}: "
        yield Problem(
            mention.line, mention.key, (where if file else "") + fault.message, fault.remedy
        )


def late_problems(
    mention: Mention, outputs: Mapping[str, Collection[str]], project: Path, included: set[str]
) -> Iterator[Problem]:
    """What would fail only the step that met it, and so does not keep the file from loading.

    `outputs` has the steps whose outputs are known. `included` gains the templates that exist.
    """
    file = mention.text if mention.role == PROJECT_FILE else None
    with suppress(BadValue):  # `check` reports it.
        source = read_text_file(project / file) if file else _as_template(mention)
        for use in _uses(source):
            known = outputs.get(use.key or "")
            if use.output and known is not None and use.output not in known:
                where = f"{file}:{use.line}: " if file else ""
                cause = f'{where}the step "{use.key}" has no output "{use.output}".'
                yield Problem(mention.line, mention.key, cause, suggest(use.output, known))
        for cause in _missing_includes(file, project, included) if file else ():
            remedy = "Create it, or correct the path, which is relative to the workflow file."
            yield Problem(mention.line, mention.key, cause, remedy)


def _missing_includes(file: str, project: Path, included: set[str]) -> Iterator[str]:
    kinds = (nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)
    with suppress(BadValue, jinja2.TemplateSyntaxError):
        for node in environment().parse(read_text_file(project / file)).find_all(kinds):
            name = getattr(node.template, "value", None)  # type: ignore[attr-defined]
            if not isinstance(name, str) or name in included:
                continue
            if os.path.isfile(project / name):
                included.add(name)
                yield from _missing_includes(name, project, included)
            elif not getattr(node, "ignore_missing", False):
                yield f'{file}:{node.lineno}: the template "{name}" does not exist.'


def _as_template(mention: Mention) -> str:
    if mention.role != EXPRESSION:  # Many differ only in the text before their first expression.
        return mention.text[mention.text.index("{") :]
    if mention.text.lstrip().startswith("{{"):
        raise BadValue("this key takes an expression without braces.", "Remove {{ and }}.")
    return f"{{{{ {mention.text} }}}}"


def _key_of(node: nodes.Node) -> str | None:
    if isinstance(node, nodes.Getitem):
        return key if isinstance(key := getattr(node.arg, "value", None), str) else None
    return node.attr if isinstance(node, nodes.Getattr) else None


@functools.lru_cache(maxsize=1024)
def _uses(source: str) -> tuple[_Use, ...]:
    sandbox = environment()
    try:
        tree = sandbox.parse(source)
        everything = list(tree.find_all(nodes.Node))
    except jinja2.TemplateSyntaxError as error:
        message = sentence(f"the expression is not valid: {error.message}")
        raise BadValue(message, f"Correct it. {RAW_HINT}", line=error.lineno) from None
    except RecursionError:
        raise BadValue("the expression nests too deeply.", "Simplify it.") from None
    except (ValueError, SyntaxError):  # Jinja leaves it to Python to read a number.
        raise BadValue("the expression has a number that cannot be read.", "Correct it.") from None
    own = _JINJA_OWN | set(sandbox.globals)
    excused: set[int] = set()
    uses = []
    for node in everything:
        if (isinstance(node, nodes.Name) and node.ctx != "load") or isinstance(node, nodes.Macro):
            own.add(node.name)
        elif isinstance(node, nodes.Import):
            own.add(node.target)
        elif isinstance(node, nodes.FromImport):
            own.update(name if isinstance(name, str) else name[1] for name in node.names)
        elif isinstance(node, nodes.Call):
            excused.add(id(node.node))
        elif isinstance(node, nodes.Filter | nodes.Test):
            known = sandbox.filters if isinstance(node, nodes.Filter) else sandbox.tests
            if node.name not in known:
                remedy = f"{suggest(node.name, known)} {RAW_HINT}"
                raise BadValue(
                    f'there is no filter or test "{node.name}".', remedy, line=node.lineno
                )
            if node.name in _OPTIONAL:
                excused.add(id(node.node))
    for node in everything:
        if id(node) in excused:
            continue
        if isinstance(node, nodes.Name):
            uses.append(_Use(node.lineno, node.name, None))
        elif isinstance(node, nodes.Getattr | nodes.Getitem) and (key := _key_of(node)):
            inner = node.node
            if isinstance(inner, nodes.Name) and inner.name in _ROOTS:
                uses.append(_Use(node.lineno, inner.name, key))
            elif getattr(getattr(inner, "node", None), "name", None) == "steps":
                uses.append(_Use(node.lineno, "steps", _key_of(inner), key))
    return tuple(use for use in uses if use.root not in own)


def _judge(use: _Use, visible: Visible, in_file: bool) -> BadValue | None:
    root, key = use.root, use.key
    if key is None:
        if root in _ROOTS or root == visible.also:
            return None
        if any(root in name.split("-")[1:] for name in visible.every_step):
            return None  # The tail of `steps.my-step`, which is reported by its head.
        remedy = "Add `for_each` to the step." if root == "item" else suggest(root, _ROOTS)
        remedy += f" {RAW_HINT}" if in_file else ""
        return BadValue(f'"{root}" is not defined here.', remedy, line=use.line)
    if root == "run" and key not in RUN_KEYS:
        return BadValue(f'`run` has no "{key}".', suggest(key, RUN_KEYS), line=use.line)
    if root == "env" and key not in visible.env:
        remedy = "Declare it in the workflow's `env`, or in `secrets`."
        return BadValue(f"env.{key} is not declared.", remedy, line=use.line)
    if root != "steps" or key in visible.steps or use.output:
        return None
    if key in visible.every_step:
        return BadValue(f'the step "{key}" has not run by then.', "Move it earlier.", line=use.line)
    if hyphenated := [name for name in visible.every_step if key in name.split("-")[:-1]]:
        remedy = f"Write steps['{hyphenated[0]}']."
        return BadValue(f"steps.{hyphenated[0]} is a subtraction.", remedy, line=use.line)
    return BadValue(f'there is no step "{key}".', suggest(key, visible.every_step), line=use.line)
