"""The workflow file of a daemon or a worker, read again in another process when it changes."""

import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from gatepress import clock
from gatepress.errors import UsageError
from gatepress.process import helpers
from gatepress.schedule.log import Log
from gatepress.schedule.messages import Survey

# A file that is still being written may be valid, and lack its checks.
_SETTLED = 0.4


class WorkflowFile:
    def __init__(self, path: Path, survey_module: str, log: Log) -> None:
        self.path, self._module, self._log = path, survey_module, log
        self._loaded = self._seen = self._version()
        self._seen_at = 0.0
        self._reader: threading.Thread | None = None
        self._read: Survey | None = None

    @property
    def has_changed(self) -> bool:
        return bool(self._reader) or self._version() != self._loaded

    def doubt(self) -> None:
        self._loaded = ()

    def read_first(self) -> Survey:
        if (survey := self._survey()).error:
            raise UsageError(survey.error)
        return survey

    def glance(self) -> Survey | None:
        """Called often. Gives a new version of the file once it is read, if it is good."""
        if (version := self._version()) != self._seen:
            self._seen, self._seen_at = version, time.monotonic()
        if self._reader and self._read:
            survey, self._reader, self._read = self._read, None, None
            if version == self._loaded and survey.error:
                message = "The workflow file has errors; keeping the last good one."
                self._log.write("reload_failed", f"{message}\n{survey.error}", "error")
            elif version == self._loaded:
                return survey
        is_settled = time.monotonic() - self._seen_at > _SETTLED
        if version != self._loaded and is_settled and not self._reader:
            self._loaded, self._reader = version, threading.Thread(target=self._reread, daemon=True)
            self._reader.start()
        return None

    def _reread(self) -> None:
        self._read = self._survey()

    def _version(self) -> tuple[int, ...]:
        with suppress(OSError):
            found = self.path.stat()
            return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        return (0,)

    def _survey(self) -> Survey:
        if answer := helpers.output_of(self._module, str(self.path)):
            return msgspec.json.decode(answer, type=Survey)
        return Survey(clock.now(), error=f"The process that reads {self.path} failed.")
