"""Dry runs of a first workflow, in a project that is then thrown away."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from gatepress.engine.notices import Listener
from gatepress.gates.site.build import Build
from gatepress.gates.site.own_page import Match, Source, find_page
from gatepress.git.command import standalone_git
from gatepress.process.stop import Stop
from gatepress.service import commands
from gatepress.starter import layout
from gatepress.starter.drafters import Drafter
from gatepress.starter.findings import Findings, public_url
from gatepress.starter.posts import find_posts
from gatepress.trace.model import Trace
from gatepress.workflow import loader

_USUAL_PREFIXES = ("docs: ", "chore: ", "feat(blog): ")
_PREFIX = re.compile(r"(?m)^(?:[\w-]+(?:\([^()\n]+\))?: |\[[^\[\]\n]+\] )")
_NO_OUTPUT = re.compile(r"(?:^|/)(?:node_modules|\.venv|vendor|\.next|\.cache|\.quarto)/")


class Trial:
    """It works offline on the checkout's HEAD, and changes `found` by what it sees."""

    def __init__(
        self, found: Findings, drafter: Drafter, url: str | None, stop: Stop, listener: Listener
    ) -> None:
        self._found, self._drafter, self._stop, self._listener = found, drafter, stop, listener
        self._given_url = url

    def prove(self) -> Trace:
        """Gives the last dry run, which passed only if the sample post went through every gate."""
        found = self._found
        if "build" in found.tools.checks:
            with self._project("trial.yaml.j2") as file:
                if (trace := self._dry_run(file)).failure:
                    return trace
            self._learn(trace)
        trace = self._with_sample()
        if trace.failure and trace.failure.step == "commit" and self._find_prefix(trace):
            return self._with_sample()
        return trace

    def _with_sample(self, skip: Sequence[str] = ()) -> Trace:
        with self._project("workflows.yaml.j2") as file:
            return self._dry_run(file, ["post", *skip])

    def _find_prefix(self, refused: Trace) -> bool:
        """Asks the site's hook about the prefixes of its last commits, and then usual ones."""
        found = self._found
        with standalone_git(found.site.root, self._stop) as git:
            log = git.run("log", "-50", "--format=%s", "--", f":(literal){found.folder}").text
        own = [prefix for prefix, _ in Counter(_PREFIX.findall(log)).most_common(2)]
        checks = [each.name for each in refused.steps if each.name in found.tools.checks]
        for found.prefix in dict.fromkeys([*own, *_USUAL_PREFIXES]):
            if not self._with_sample([*checks, *layout.gates_of_the_build(found)]).failure:
                return True
        found.prefix = None
        return False

    def _learn(self, trace: Trace) -> None:
        found, worktree = self._found, Path(str(trace.scope.worktree))
        found.failing = {s.name: s.state_change.after for s in trace.steps if s.result == "warn"}
        guessed, found.output = found.output, None
        for folder in dict.fromkeys(filter(None, [guessed, *self._folders_with_pages(worktree)])):
            build = Build(worktree / folder)
            posts = find_posts(found.site, found.generator, partial(self._page_of, build))
            if build.pages and (posts.example or not found.posts.example):
                found.output, found.posts = folder, posts
                own = posts.example and self._page_of(build, posts.example)
                found.has_titles = not own or bool(build.page(own.file).title)
                found.url = self._given_url or public_url("".join(build.address or ())) or found.url
                return

    def _page_of(self, build: Build, path: str) -> Match | None:
        return find_page(build, Source(path, self._found.site.text(path)), build.pages)

    def _folders_with_pages(self, worktree: Path) -> list[str]:
        """The outermost of those that the build made, with an `index.html`."""
        with standalone_git(worktree, self._stop) as git:
            made = git.run("ls-files", "-z", "--others", "--", ":(glob)**/index.html").fields
        folders = sorted({os.path.dirname(p) for p in made if not _NO_OUTPUT.search(p)} - {""})
        outermost: list[str] = []
        for folder in folders:
            outermost += [folder] * (not folder.startswith(tuple(f"{f}/" for f in outermost)))
        return outermost[:5]

    @contextmanager
    def _project(self, template: str) -> Iterator[Path]:
        with TemporaryDirectory(prefix="gatepress-init-") as folder:
            file = Path(folder) / "workflows.yaml"
            layout.create_project(file, self._found, self._drafter, template)
            yield file

    def _dry_run(self, file: Path, skip: Sequence[str] = ()) -> Trace:
        [run] = commands.runs(loader.load(file), ["publish"], dry_run=True, base="HEAD", skip=skip)
        trace = run.execute(self._stop, self._listener)[-1]
        self._stop.check()
        return trace
