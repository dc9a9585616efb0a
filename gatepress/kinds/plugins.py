"""Finds and loads kinds in a project's `jobs/` and `gates/`, and in installed packages.

A plug-in is loaded only when a step uses it.
"""

import functools
import hashlib
import os
import re
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gatepress import files
from gatepress.errors import Fault
from gatepress.kinds.base import Kind

_HOMES = {"setup": "jobs", "draft": "jobs", "checks": "gates", "deploy": "gates", "probes": "gates"}
_NAME = re.compile(r"[A-Za-z][\w-]*")
# Those folders also hold scripts, and importing one would run it.
_IMPORTS_US = re.compile(rb"(?m)^\W*(?:from|import)\s+gatepress\b")


def names(phase: str, project: Path) -> list[str]:
    stems = [
        name[:-3]
        for name in sorted(files.names_in(project / _HOMES[phase]))
        if name.endswith(".py")
    ]
    return [stem for stem in stems if _source(project, _HOMES[phase], stem)] + sorted(
        _entry_points(_HOMES[phase])
    )


def in_project(phase: str, name: str, project: Path) -> type[Kind] | None:
    if source := _source(project, _HOMES[phase], name):
        return _from_file(project, f"{_HOMES[phase]}/{name}.py", source)
    return None


@functools.cache
def installed(phase: str, name: str) -> type[Kind] | None:
    entry = _entry_points(_HOMES[phase]).get(name)
    if entry is None:
        return None
    origin = {"entry_point": entry.value, "package": f"{entry.dist.name} {entry.dist.version}"}
    return _loaded(f'"{name}" ({entry.value})', entry.load, origin)


def _source(project: Path, home: str, name: str) -> bytes | None:
    path = os.path.join(project, home, f"{name}.py")
    if not (_NAME.fullmatch(name) and os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    source = Path(path).read_bytes()
    return source if _IMPORTS_US.search(source.replace(b"\0", b"").replace(b"\r", b"\n")) else None


@functools.cache
def _entry_points(home: str) -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=f"gatepress.{home}")}


@functools.cache
def _from_file(project: Path, name: str, source: bytes) -> type[Kind]:
    def load() -> object:
        # Compiled here, so that no __pycache__ dirties a project that is kept in its site.
        module = types.ModuleType(f"gatepress_plugin_{files.short_hash(project, name)}")
        module.__file__ = str(project / name)
        sys.modules[module.__name__] = module
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
        own = [
            each
            for each in vars(module).values()
            if _is_kind(each) and each.__module__ == module.__name__
        ]
        last = {each for each in own if not any(each in other.__mro__[1:] for other in own)}
        if len(last) != 1:
            raise TypeError(f"it defines {len(last)} subclasses of Kind, and must define one")
        return last.pop()

    return _loaded(name, load, {"file": name, "sha256": hashlib.sha256(source).hexdigest()})


def _is_kind(found: object) -> bool:
    return isinstance(found, type) and issubclass(found, Kind)


def _loaded(label: str, load: Callable[[], Any], origin: dict[str, str]) -> type[Kind]:
    from gatepress.kinds import plugin_host

    try:
        with plugin_host.printing_to(lambda _: None):  # No secret is known yet, to be masked.
            kind = load()
        if not _is_kind(kind):
            raise TypeError("it is not a subclass of Kind")
        if kind.run is Kind.run:
            raise TypeError(f"{kind.__name__} has no `run` method")
        return plugin_host.guarded(kind, label, origin)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        load_error = Fault(
            f"The plug-in {label} cannot be loaded: {plugin_host.described(error)}",
            "Fix it, or install what it imports beside Gatepress.",
            point="dependency_install",
        )
        return type("Broken", (Kind,), {"load_error": load_error})
