"""One look at a page through Playwright, in a process of its own that can be ended whole."""

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from gatepress import __version__
from gatepress.net.client import BODY_LIMIT, is_same_origin

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page

ORDER = "GATEPRESS_BROWSER_ORDER"
ANSWER_FOLLOWS = b"\n--gatepress-answer--\n"
_WIDTH, _HEIGHT, _TALLEST = 1280, 800, 8000
_MOST_SCRIPT_ERRORS = 5


class Order(Struct):
    program: str
    url: str
    headers: dict[str, str]
    seconds: float
    settling: float


class Seen(Struct):
    url: str = ""
    status: int = 0
    headers: dict[str, str] = {}
    body: bytes = b""
    text: str | None = None
    screenshot: bytes | None = None
    script_errors: list[str] = []
    error: str | None = None
    lasting: bool = False


def _look(browser: "Browser", order: Order) -> Seen:
    from playwright.sync_api import Error

    # Hosts turn a headless Chrome's own user agent away.
    agent = f"Mozilla/5.0 AppleWebKit/537.36 Chrome/{browser.version} Gatepress/{__version__}"
    page = browser.new_page(viewport={"width": _WIDTH, "height": _HEIGHT}, user_agent=agent)
    page.set_default_timeout(order.seconds * 1000)
    seen, documents = Seen(), []
    page.on("pageerror", lambda error: seen.script_errors.append(error.message[:300]))
    page.on("response", lambda answer: documents.append(answer))
    if order.headers:
        _send_headers(page, order)
    try:
        page.goto(order.url, wait_until="domcontentloaded")
    except Error as error:
        # Chromium shows its own page for an error status with an empty body.
        if not (documents and "ERR_HTTP_RESPONSE_CODE_FAILURE" in error.message):
            raise
        last = documents[-1]
        return Seen(last.url, last.status, last.headers)
    with suppress(Error):  # Some pages never fall quiet.
        page.wait_for_load_state("networkidle", timeout=5000)
    page.wait_for_timeout(order.settling * 1000)
    last = [
        d for d in documents if d.request.is_navigation_request() and d.frame == page.main_frame
    ][-1]
    seen.url, seen.status, seen.headers = page.url, last.status, last.headers
    if "html" in seen.headers.get("content-type", "html"):
        seen.body = page.content().encode(errors="replace")
        text = page.evaluate("document.body ? document.body.innerText : ''")
        seen.text = str(text).encode(errors="replace").decode()
        seen.headers["content-type"] = "text/html; charset=utf-8"
    else:
        seen.body = last.body()
    if len(seen.body) > BODY_LIMIT:
        return Seen(error="the page is larger than the limit of 20 MiB", lasting=True)
    seen.screenshot = page.screenshot(
        full_page=True, clip={"x": 0, "y": 0, "width": _WIDTH, "height": _TALLEST}
    )
    del seen.script_errors[_MOST_SCRIPT_ERRORS:]
    return seen


def _send_headers(page: "Page", order: Order) -> None:
    """Playwright's own routing would carry them along a redirect to another origin."""
    session = page.context.new_cdp_session(page)

    def paused(event: dict[str, Any]) -> None:
        go_on, request = {"requestId": event["requestId"]}, event["request"]
        if is_same_origin(order.url, request["url"]):
            both = {k.lower(): v for k, v in (*request["headers"].items(), *order.headers.items())}
            go_on["headers"] = [{"name": name, "value": value} for name, value in both.items()]
        session.send("Fetch.continueRequest", go_on)

    session.on("Fetch.requestPaused", paused)
    session.send("Fetch.enable")


def _main() -> None:
    from playwright.sync_api import Error, sync_playwright

    order = msgspec.json.decode(os.environ.pop(ORDER), type=Order)
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(
                executable_path=order.program, args=["--disable-quic"]
            )
        except Error as error:
            seen = Seen(error=f"Chromium does not start: {error.message[:300]}", lasting=True)
        else:
            try:
                seen = _look(browser, order)
            except Error as error:
                seen = Seen(error=error.message.partition("\n")[0])
            finally:
                browser.close()
    sys.stdout.buffer.write(ANSWER_FOLLOWS + msgspec.json.encode(seen))


if __name__ == "__main__":
    _main()
