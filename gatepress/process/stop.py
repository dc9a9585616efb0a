"""A request to stop, which every wait in a run looks at."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from gatepress.errors import Stopped

POLL_INTERVAL = 0.05
T = TypeVar("T")


class Stop:
    """A plain flag: a signal handler that took a lock could deadlock the thread it interrupts.

    A signal stops the process's work. `cancel_file`, once it exists, stops the current run.
    """

    def __init__(self) -> None:
        self.signal: int | None = None
        self.cancel_file: Path | None = None

    def request(self, number: int, _frame: object = None) -> None:
        self.signal = self.signal or number

    @property
    def cancelled(self) -> bool:
        return self.cancel_file is not None and os.path.exists(self.cancel_file)

    @property
    def requested(self) -> bool:
        return bool(self.signal) or self.cancelled

    def check(self) -> None:
        if self.requested:
            raise Stopped(self.signal)

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.check()
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, POLL_INTERVAL))
            self.check()

    def call(self, work: Callable[[], T], seconds: float) -> T:
        """Do work that cannot be interrupted in a thread, which we can walk away from."""
        deadline = time.monotonic() + seconds
        results: list[T] = []
        errors: list[BaseException] = []

        def do() -> None:
            try:
                results.append(work())
            except (Exception, Stopped) as error:
                errors.append(error)

        thread = threading.Thread(target=do, daemon=True)
        thread.start()
        while thread.is_alive() and time.monotonic() < deadline:
            self.check()
            thread.join(POLL_INTERVAL)
        if results:
            return results[0]
        raise errors[0] if errors else TimeoutError


class GracePeriod(Stop):
    """Heeds another's signal only some seconds after it first sees it."""

    def __init__(self, other: Stop, seconds: float) -> None:
        super().__init__()
        self._other, self._seconds = other, seconds
        self._deadline: float | None = None

    @property
    def requested(self) -> bool:
        if self._other.signal:
            self.signal = self._other.signal
            self._deadline = self._deadline or time.monotonic() + self._seconds
        return self._deadline is not None and time.monotonic() > self._deadline


@contextmanager
def stop_on_signals() -> Iterator[Stop]:
    stop = Stop()
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, stop.request) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
