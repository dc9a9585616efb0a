"""The project as the server has it: its workflows, its runs, and a way to act on them."""

import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from gatepress import clock, files
from gatepress.errors import UsageError, suggest
from gatepress.history.index import Index
from gatepress.history.status import WorkflowStatus, statuses
from gatepress.process import helpers
from gatepress.text.wording import quoted
from gatepress.trace import backend
from gatepress.trace.store import Store, is_run_id
from gatepress.web.orders import Answer, Order
from gatepress.web.refusals import Refusal
from gatepress.workflow import loader
from gatepress.workflow.model import Workflow

T = TypeVar("T")


class Project:
    """With a broken workflow file, `trouble` says why, and the last good one stands."""

    def __init__(self, file: Path) -> None:
        self.file, self.folder, self.store = file, file.parent, Store(file.parent)
        self.trouble: str | None = None
        self.damage: list[str] = []
        self._workflows: dict[str, Workflow] = {}
        self._version: object = None
        self._loading, self._indexing = threading.Lock(), threading.Lock()

    @property
    def workflows(self) -> dict[str, Workflow]:
        with self._loading:
            version = None
            with suppress(OSError):
                found = self.file.stat()
                version = (found.st_ino, found.st_size, found.st_ctime_ns)
            if version != self._version or self.trouble or version is None:
                try:
                    self._workflows, self.trouble = loader.load(self.file).workflows, None
                except UsageError as error:
                    self.trouble = str(error)
                self._version = version
            return self._workflows

    def keys(self) -> list[str]:
        """Those of the file, and then those that only traces are left of."""
        backend.current.refresh()
        return list(dict.fromkeys([*self.workflows, *self.store.workflow_keys()]))

    def statuses(self, *only: str) -> list[WorkflowStatus]:
        keys, workflows, written = list(only) or self.keys(), self.workflows, clock.now()
        with suppress(OSError):
            written = datetime.fromtimestamp(self.file.stat().st_mtime, UTC)
        return self.ask(partial(statuses, keys, workflows, written))

    def require_key(self, key: str, *, defined: bool = False) -> None:
        known = list(self.workflows) if defined else self.keys()
        if defined and self.trouble:
            raise Refusal(409, self.trouble)
        if key not in known:
            raise Refusal(404, f"There is no workflow {quoted(key)}.", suggest(key, known))

    def folder_of(self, run_id: str) -> Path:
        with suppress(UsageError):
            if is_run_id(run_id) or run_id == "last":
                return self.store.find(run_id)
        raise Refusal(404, f"There is no run {quoted(run_id)}.", "It may have been pruned.")

    def ask(self, question: Callable[[sqlite3.Connection], T]) -> T:
        with self._indexing:
            answer = (index := Index(self.folder)).ask(question)
            self.damage = index.damage
            return answer

    def order(self, order: Order) -> str:
        """Gives the id of the run that is now at work."""
        try:
            said = helpers.Detached("gatepress.web.errand", msgspec.json.encode(order)).answer
        except OSError as error:
            raise Refusal(503, f"No run can start: {files.describe(error)}.") from None
        if not said:
            raise Refusal(503, "The run's process died as it started.", "See the server's log.")
        answer = msgspec.json.decode(said, type=Answer)
        if answer.error:
            raise Refusal(answer.status, answer.error)
        return answer.run_id
