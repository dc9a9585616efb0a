"""Sandboxed, strict Jinja over plain data. A value is never rendered twice."""

import functools
import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from gatepress.errors import BadValue
from gatepress.text.decoding import read_text_file
from gatepress.text.wording import quoted, sentence
from gatepress.workflow.filters import FILTERS

Names = Mapping[str, Any]
RAW_HINT = (
    "If the braces are meant for the site's generator, put them between {% raw %} and {% endraw %}."
)
_SINGLE = re.compile(r"\{\{-?((?:(?!\{\{).)*?)-?\}\}\n?", re.DOTALL)
_FALSE, _IS_TRUE = ("false", "no", "off", "0"), "is_true"
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"  # Non-characters, which fence a value inside a URL.


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Keys come first, or `steps.feed.items` would be the dict's method."""
        if isinstance(obj, dict):
            if attribute in obj or (hasattr(obj, "__missing__") and attribute != "get"):
                return obj[attribute]
            if not hasattr(obj, attribute):
                known = ", ".join(map(str, list(obj)[:20])) or "none"
                return self.undefined(f'there is no "{attribute}" (the keys are: {known})')
        return super().getattr(obj, attribute)


def _shown(value: Any) -> Any:
    value = _plain(value)
    if value is None:
        return ""
    return str(value).lower() if isinstance(value, bool) else value


def _fenced(value: Any) -> str:
    if value is None:
        raise BadValue("a part of the URL is null.", "Guard the step with `if`.")
    return _OPEN + re.sub(f"[{_OPEN}{_CLOSE}]", "", str(_shown(value))) + _CLOSE


def _plain(value: Any) -> Any:
    """Data alone. Anything undefined inside it raises here, and not far away."""
    if isinstance(value, jinja2.Undefined):
        value._fail_with_undefined_error()
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if callable(value):
        raise BadValue("the expression gives a function.", "Check the name, or call it with ().")
    if not hasattr(value, "__iter__"):
        raise BadValue("the expression gives an object, not data.", "Use one of its attributes.")
    return [_plain(item) for item in value]


@functools.cache
def environment(*, for_urls: bool = False) -> _Sandbox:
    # `{#id}` is common in Markdown, and would open a comment that swallows the text after it.
    sandbox = _Sandbox(
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        comment_start_string="{##",
        comment_end_string="##}",
        finalize=_fenced if for_urls else _shown,
    )
    sandbox.filters.update(FILTERS)
    return sandbox


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except BadValue as error:
        raise BadValue(f"{quoted(source)}: {error.message}", error.remedy) from None
    except Exception as error:
        raise BadValue(f"{quoted(source)}: {_cause(error)}", _remedy(error)) from None


def _cause(error: Exception) -> str:
    if isinstance(error, BadValue):
        return error.message
    return sentence(getattr(error, "message", None) or str(error) or type(error).__name__)


def _remedy(error: Exception) -> str:
    if isinstance(error, jinja2.TemplateNotFound):
        return "Includes are relative to the workflow file."
    if isinstance(error, jinja2.UndefinedError):
        return "Correct the name, or give a default with `| default(…)`."
    if "'NoneType'" in str(error):
        return "A skipped step's outputs are null: guard this with `if`, or add `or []`."
    return error.remedy if isinstance(error, BadValue) else "Correct the expression."


@functools.lru_cache(maxsize=1024)
def _expression(source: str) -> Any:
    return environment().compile_expression(source, undefined_to_none=False)


@functools.lru_cache(maxsize=1024)
def _template(source: str, for_urls: bool) -> jinja2.Template:
    return environment(for_urls=for_urls).from_string(source)


def evaluate(source: str, names: Names) -> Any:
    with _explained(source):
        return _plain(_expression(source)(names))


def holds(condition: str, names: Names) -> bool:
    with _explained(condition):
        return _condition(condition).render(names) == "true"


@functools.lru_cache(maxsize=1024)
def _condition(source: str) -> jinja2.Template:
    """Each operand of `not`, `and` and `or` is judged as the whole is."""

    def judged(node: nodes.Expr) -> nodes.Expr:
        if isinstance(node, nodes.Not):
            return nodes.Not(judged(node.node))
        if isinstance(node, nodes.And | nodes.Or):
            return type(node)(judged(node.left), judged(node.right))
        return nodes.Filter(node, _IS_TRUE, [], [], None, None)

    sandbox = environment().overlay()
    sandbox.filters = sandbox.filters | {_IS_TRUE: _is_true}
    parser = Parser(sandbox, source, state="variable")
    expression = parser.parse_expression()
    if not parser.stream.eos:
        parser.fail("chunk after expression")
    tree = nodes.Template([nodes.Output([judged(expression)])], lineno=1)
    return sandbox.from_string(tree.set_environment(sandbox).set_lineno(1))  # type: ignore[arg-type]


def _is_true(value: Any) -> bool:
    """Variables are text, and the text "false" would otherwise be true."""
    value = _plain(value)
    return bool(value) and not (isinstance(value, str) and value.lower() in _FALSE)


def render(source: str, names: Names) -> Any:
    """Text, unless `source` is exactly one expression, which keeps its type."""
    if (single := _SINGLE.fullmatch(source)) and "}}" not in single[1]:
        inner = single[1]
        if not (inner.endswith("}") and inner.count("}") > inner.count("{")):  # As in `{{ a }}}`.
            return evaluate(inner.strip(), names)
    with _explained(source):
        return _template(source, False).render(names)


def url_pieces(source: str, names: Names) -> list[str]:
    """Its own text and the values, by turns."""
    with _explained(source):
        return re.split(f"[{_OPEN}{_CLOSE}]", _template(source, True).render(names))


def render_file(project: Path, name: str, names: Names) -> str:
    """Render a template of the project's, which may include others."""
    loaded: set[str] = set()

    def load(path: str) -> tuple[str, str, None]:
        loaded.add(path)
        try:
            return read_text_file(project / path), path, None
        except BadValue as error:
            raise error.within(path) from None

    try:
        template = environment().overlay(loader=jinja2.FunctionLoader(load)).get_template(name)
        return template.render(names)
    except jinja2.TemplateSyntaxError as error:
        raise BadValue(f"{error.filename}:{error.lineno}: {_cause(error)}", RAW_HINT) from None
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in loaded]
        where = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
        raise BadValue(where + _cause(error), _remedy(error)) from None
