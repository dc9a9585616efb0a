"""git for a command that is not a run, and so has no lock and no place in the state folder."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gatepress.git.command import LOCATING_VARIABLES, NO_PROMPTS, Git
from gatepress.process.children import Children
from gatepress.process.ledger import Ledger
from gatepress.process.stopping import Stop

_TIMEOUT = 60.0


@contextmanager
def lone_children(stop: Stop) -> Iterator[tuple[Children, Path]]:
    """With a scratch folder, which holds their ledger."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Ledger(Path(scratch, "children"))) as ledger,
    ):
        yield Children(stop, ledger), Path(scratch)


@contextmanager
def lone_git(folder: Path, stop: Stop) -> Iterator[Git]:
    env = {k: v for k, v in os.environ.items() if k not in LOCATING_VARIABLES} | NO_PROMPTS
    with lone_children(stop) as (children, _):
        yield Git(children, folder, env, _TIMEOUT, {"safe.bareRepository": "all"})
