"""Asking again until there is an answer or no more time."""

import time
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

from gatepress.process.stopping import Stop

T = TypeVar("T")

_GROWTH = 1.5
_LONGEST_PAUSE = 15.0


class Pace(Struct):
    """How a look bends the pause after it. `least` is a service's demand, and outranks the rest."""

    factor: float = 1
    least: float = 0
    most: float | None = None


def pause_after(attempt: int, interval: float) -> float:
    """Pauses grow from `interval` to ten times it, but not past 15 s unless it starts there."""
    longest = max(interval, min(interval * 10, _LONGEST_PAUSE))
    return min(interval * _GROWTH ** min(attempt - 1, 50), longest)


def poll(
    look: Callable[[], T],
    done: Callable[[T], bool],
    *,
    deadline: float,
    interval: float,
    stop: Stop,
    pace: Pace | None = None,
) -> T:
    """The first answer that is `done`, or the last one before the (monotonic) deadline."""
    first = [look()]
    if done(first[0]):  # Most often so, and then tenacity need not be loaded.
        return first[0]
    import tenacity

    def pause(state: tenacity.RetryCallState) -> float:
        bent = pace or Pace()
        usual = pause_after(state.attempt_number, interval) * bent.factor
        # The pause shrinks near the end, so that the last look is close to the deadline.
        most = min((deadline - time.monotonic()) / 2, usual if bent.most is None else bent.most)
        return max(min(usual, most), min(interval, 0.5), bent.least)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda answer: not done(answer)),
        stop=tenacity.stop_before_delay(deadline - time.monotonic()),
        wait=pause,
        sleep=stop.sleep,
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )
    return retrying(lambda: first.pop() if first else look())
