"""Asks other sites whether a link still leads somewhere."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from gatepress.kinds.context import StepContext
from gatepress.net import client
from gatepress.process.polling import retry
from gatepress.text.wording import sentence
from gatepress.trace.model import Result

Sight = tuple[Result, str]

_AT_ONCE = 24
_AT_ONCE_PER_HOST = 6
_PATIENCE = 20.0
# Sites say these to programs, and not only about pages that are gone. 999 is LinkedIn's.
_TURNED_AWAY = (402, 405, 406, 408, 412, 418, 425, 999)
_NO_SUCH_HOST = ("Name or service not known", "nodename nor servname", "No address associated")


def look_at(step: StepContext, urls: list[str]) -> dict[str, Sight]:
    turns = {_host(url): threading.Semaphore(_AT_ONCE_PER_HOST) for url in urls}

    def look(url: str) -> Sight:
        def attempt(number: int) -> tuple[Sight, float | None]:
            sight, is_transient = _look(step, url)
            again = is_transient and number == 1 and step.time_left > 2
            return sight, min(step.interval, 1) if again else None

        with turns[_host(url)]:
            return retry(attempt, step.children.stop)

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return dict(zip(urls, pool.map(look, urls), strict=True))


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _look(step: StepContext, url: str) -> tuple[Sight, bool]:
    """What was seen, and whether a second look might see otherwise."""
    if step.time_left <= 0:
        return ("inconclusive", "was not reached within the step's `timeout`."), False
    deadline = min(step.deadline, time.monotonic() + _PATIENCE)
    try:
        response = client.request(
            url, {}, deadline=deadline, stop=step.children.stop, wants_body=False
        )
    except client.Unreachable as error:
        if error.timed_out:
            return ("warn", sentence(f"gave {error.message}")), False
        broken = error.lasting or any(words in error.message for words in _NO_SUCH_HOST)
        return (
            "fail" if broken else "inconclusive",
            sentence(f"could not be read: {error.message}"),
        ), not broken
    if response.blocked or response.status in _TURNED_AWAY:
        return ("warn", f"turned the check away with status {response.status}."), False
    result: Result = (
        "warn" if response.status >= 500 else "fail" if response.status >= 400 else "pass"
    )
    return (result, f"answered {response.status}."), result == "warn"
