"""A request to stop, which every wait in a run looks at."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gatepress.errors import Stopped

GLANCE = 0.05


class Stop:
    """A plain flag: a signal handler that took a lock could deadlock the thread it interrupts."""

    def __init__(self) -> None:
        self.signal: int | None = None

    def request(self, number: int, _frame: object = None) -> None:
        self.signal = self.signal or number

    def check(self) -> None:
        if self.signal:
            raise Stopped(self.signal)

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.check()
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, GLANCE))
            self.check()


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
