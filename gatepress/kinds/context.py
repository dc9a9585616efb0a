"""Everything that a kind may use while it runs."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from gatepress.errors import BadValue
from gatepress.kinds.options import site_path
from gatepress.kinds.site import Site
from gatepress.kinds.surroundings import Surroundings
from gatepress.net import client, polling
from gatepress.process.children import Children
from gatepress.trace.calls import Call

T = TypeVar("T")


def inside(folder: Path, relative: str) -> Path:
    """A place in the site. Links are followed, to see that none leads out of it."""
    root = os.path.realpath(folder)
    real = os.path.realpath(os.path.join(root, site_path(relative)))
    try:
        site_path(os.path.relpath(real, root))
    except BadValue:
        raise BadValue(
            f'"{relative}" leads out of the site through a link, to {real}.',
            "Give a path that stays inside the site.",
        ) from None
    return Path(real)


class StepContext(Struct):
    """`root` is the worktree, or the project's folder in a workflow without `repo`."""

    call: Call
    root: Path
    project: Path
    scratch: Path
    env: Mapping[str, str]
    children: Children
    deadline: float
    timeout: float
    interval: float
    render_file: Callable[[str], str]
    written_in_this_attempt: Callable[[Path], bool]
    site: Site | None

    @property
    def time_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def surroundings(self) -> Surroundings:
        where = Surroundings(self.env, self.children.stop, self.deadline)
        if self.site and (remote := self.site.remote):
            where.remote_url, where.branch, where.tip = (
                remote.url,
                remote.branch,
                self.site.draft.base,
            )
            where.tip_of = remote.tip
        return where

    def path(self, relative: str) -> Path:
        return inside(self.root, relative)

    def get(self, url: str, headers: Mapping[str, str]) -> client.Response:
        return client.request(url, headers, deadline=self.deadline, stop=self.children.stop)

    def poll(
        self, look: Callable[[], T], done: Callable[[T], Any], pace: polling.Pace | None = None
    ) -> T:
        return polling.poll(
            look,
            lambda answer: bool(done(answer)),
            deadline=self.deadline,
            interval=self.interval,
            stop=self.children.stop,
            pace=pace,
        )
