"""Lays out the demo: the project's files, a bare remote, and a checkout with unfinished work."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from gatepress import files
from gatepress.engine.context import Environment
from gatepress.errors import GatepressError, UsageError
from gatepress.git.command import Git
from gatepress.process.children import Children
from gatepress.process.locks import LockedFolder
from gatepress.process.stop import Stop
from gatepress.workflow import loader
from gatepress.workflow.loader import Project

_HERE = Path(__file__).parent
_SITE = ".demo/site"
_PROJECT_FILES = ("workflows.yaml", "jobs", "gates")
# Kept in the demo's own repository, so that the user's signing and hooks do not come into it.
_SITE_CONFIG = {
    "user.name": "Gatepress demo",
    "user.email": "demo@localhost",
    "commit.gpgsign": "false",
    "core.autocrlf": "false",
    "core.hooksPath": os.devnull,
}


class Demo(Struct):
    project: Project
    workflow: str
    git: Git

    @property
    def site(self) -> Path:
        return self.project.folder / _SITE

    @property
    def remote(self) -> Path:
        return self.site.with_name("remote.git")


@contextmanager
def opened(folder: Path, stop: Stop, *, with_agent: bool) -> Iterator[Demo]:
    key = "agent" if with_agent else "study"
    try:
        project = _project_in(folder)
        if with_agent:
            _copy_missing(_HERE / "with_agent", ("agent.yaml", "jobs"), folder)
            project = _load(folder / "agent.yaml", key)
        lock = LockedFolder("demo", folder)
    except OSError as error:
        raise UsageError(
            f"The demo cannot be set up: {files.describe(error)}.",
            "Name a folder that you can write.",
        ) from None
    try:
        if lock.try_take("a demo") is None:
            raise GatepressError(f"{folder} is in use by {lock.holder()}.", "Stop that one first.")
        git = Git(Children(stop, lock.ledger), folder, Environment([]).whole([]), 60)
        demo = Demo(project, key, git)
        if not demo.site.exists():
            _build(demo)
        yield demo
    finally:
        lock.release()


def _project_in(folder: Path) -> Project:
    file = folder / "workflows.yaml"
    if not file.exists():
        packaged = _HERE / "project"
        source = packaged if packaged.exists() else _HERE.parents[1]  # An editable install.
        _copy_missing(source, _PROJECT_FILES, folder)
    return _load(file, "study")


def _copy_missing(source: Path, names: tuple[str, ...], folder: Path) -> None:
    for name in names:
        for path in [source / name, *sorted((source / name).rglob("*"))]:
            target = folder / path.relative_to(source)
            if path.is_file() and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)


def _load(file: Path, key: str) -> Project:
    project = loader.load(file)
    workflow = project.workflows.get(key)
    if not (workflow and workflow.repo and workflow.repo.path == _SITE):
        raise UsageError(
            f"{file} is not the demo's, and running it could publish to a real site.",
            "Name a new folder.",
        )
    return project


def _build(demo: Demo) -> None:
    files.make_ignored_folder(demo.site.parent)
    partial = demo.site.with_name("site.partial")
    files.remove(partial)
    files.remove(demo.remote)
    shutil.copytree(_HERE / "site", partial, ignore=shutil.ignore_patterns("__pycache__"))
    (partial / ".gitignore").write_text("public/\n__pycache__/\n")
    demo.git.check("init", "-q", "--bare", "--initial-branch=main", str(demo.remote))
    demo.git.check("init", "-q", "--initial-branch=main", str(partial))
    demo.git.at(demo.remote).check("--git-dir=.", "config", "core.hooksPath", "hooks")
    site = demo.git.at(partial)
    for key, value in _SITE_CONFIG.items():
        site.check("config", key, value)
    site.check("remote", "add", "origin", "../remote.git")
    site.check("add", "--all")
    site.check("commit", "-q", "-m", "Start the site")
    site.check("push", "-q", "-u", "origin", "main")
    with (partial / "content/index.md").open("a") as page:
        page.write("\nA half-written paragraph that must never be publi\n")
    (partial / "ideas.txt").write_text("Untracked notes, which stay where they are.\n")
    partial.rename(demo.site)
