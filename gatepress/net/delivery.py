"""One POST that is never repeated, and what is known of its fate when it goes wrong."""

import json
import threading
import time
from collections.abc import Mapping
from typing import Any

from gatepress.files import MIB
from gatepress.net import client
from gatepress.net.api import check_credentials
from gatepress.net.client import Response, Unreachable
from gatepress.process.stop import Stop
from gatepress.text.durations import format_duration

_TIMEOUT = 60.0
_BODY_LIMIT = MIB
_HEADERS = {
    "user-agent": client.USER_AGENT,
    "accept": "application/json, */*;q=0.8",
    "accept-encoding": "identity",
    "content-type": "application/json; charset=utf-8",
}
# 302 and 303 may follow the work, and so may a 503: routers give it for an app that is too slow.
# 52x are Cloudflare's, for an origin that it could not connect to.
_NOT_HANDLED = (301, 307, 308, 501, 505, 511, 521, 523, 525, 526)


class NoAnswer(Unreachable):
    def __init__(self, message: str, *, may_have_arrived: bool) -> None:
        super().__init__(message)
        self.may_have_arrived = may_have_arrived


def is_refusal(status: int) -> bool:
    """Whether the status shows that the request had no effect."""
    return 400 <= status < 500 or status in _NOT_HANDLED


class _Progress:
    """The request's thread outlives a timeout, and must not send what was reported as unsent."""

    def __init__(self) -> None:
        self.response: Response | None = None
        self._lock = threading.Lock()
        self._has_begun = self._is_abandoned = False

    def begin(self) -> None:
        with self._lock:
            if self._is_abandoned:
                raise TimeoutError
            self._has_begun = True

    def abandon(self) -> bool:
        """Whether any of the request may have gone out."""
        with self._lock:
            self._is_abandoned = True
            return self._has_begun


def post(
    url: str, headers: Mapping[str, str], document: Any, *, deadline: float, stop: Stop
) -> Response:
    """Follows no redirect. A status is an answer, even if its body then breaks off."""
    check_credentials({name: value.replace("\t", " ") for name, value in headers.items()})
    client.load_libraries()
    whole = _HEADERS | {name.lower(): value for name, value in headers.items()}
    encoded = {name.encode(): value.encode(errors="replace") for name, value in whole.items()}
    body = json.dumps(document, ensure_ascii=False).encode(errors="replace")
    allowed, progress = min(max(deadline - time.monotonic(), 0.5), _TIMEOUT), _Progress()

    def send() -> None:
        with client.streamed("POST", url, encoded, body, allowed + 1, progress.begin) as answer:
            response, pieces = answer
            progress.response = response
            while len(response.body) < _BODY_LIMIT and (piece := next(pieces, None)):
                response.body += piece

    cause = ""
    try:
        stop.call(send, allowed)
    except TimeoutError:
        cause = f"timed out after {format_duration(round(allowed, 1))}"
    except (Unreachable, OSError, ValueError, ImportError) as error:  # Also a bad proxy setting.
        cause = str(error) or type(error).__name__
    finally:
        has_begun = progress.abandon()
    if progress.response:
        return progress.response
    raise NoAnswer(cause, may_have_arrived=has_begun)
