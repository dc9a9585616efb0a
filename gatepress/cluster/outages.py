"""Lets a daemon or a worker outlast its database, and says once that it went and came back."""

from collections.abc import Iterator
from contextlib import contextmanager

from gatepress.errors import DatabaseDown, RecordError
from gatepress.schedule.log import Log


class Outages:
    def __init__(self, log: Log) -> None:
        self._log = log
        self.is_on = False

    @contextmanager
    def outlasted(self) -> Iterator[None]:
        try:
            yield
        except (DatabaseDown, RecordError) as error:
            if not self.is_on:
                self._log.write("database_away", f"{error.message} Waiting for it.", "error")
            self.is_on = True
        else:
            if self.is_on:
                self._log.write("database_back", "The database is back.")
            self.is_on = False
