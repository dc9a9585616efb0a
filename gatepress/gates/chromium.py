"""One look at a page through Playwright, in a process of its own that can be ended whole."""

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from gatepress import __version__
from gatepress.net.client import BODY_LIMIT, is_same_origin
from gatepress.text.wording import shortened

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page, Request

ORDER = "GATEPRESS_BROWSER_ORDER"
ANSWER_FOLLOWS = b"\n--gatepress-answer--\n"
_WIDTH, _HEIGHT, _TALLEST = 1280, 800, 8000
_MOST_SCRIPT_ERRORS = 5
# Chromium shows its own page for an error status with an empty body, or a demand for a password.
_ANSWERED = ("ERR_HTTP_RESPONSE_CODE_FAILURE", "ERR_INVALID_AUTH_CREDENTIALS")
# The body's shown text, then that of each open shadow root, in the case that it was written in.
_READ_TEXT = """() => {
  const roots = document.body ? [document.documentElement] : [], inShadow = [];
  for (const root of roots) {
    for (const element of root.querySelectorAll("*")) {
      element.style?.setProperty("text-transform", "none", "important");
      if (element.shadowRoot) roots.push(element.shadowRoot);
    }
  }
  for (const node of roots.slice(1).flatMap(root => [...root.childNodes])) {
    if (node.nodeType === Node.TEXT_NODE) inShadow.push(node.data);
    else if (node.getClientRects?.().length) inShadow.push(node.innerText ?? "");
  }
  return [document.body?.innerText ?? "", ...inShadow];
}"""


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
    shadow_text: str = ""
    lost_parts: list[str] = []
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
    page.on("pageerror", lambda error: seen.script_errors.append(shortened(error.message, 300)))
    page.on("response", lambda answer: documents.append(answer))

    def failed(request: "Request") -> None:
        if _is_own_code(request, order) and "ERR_ABORTED" not in (request.failure or ""):
            seen.lost_parts.append(f"{request.url} could not be loaded")

    page.on("requestfailed", failed)
    if order.headers:
        _send_headers(page, order)
    try:
        page.goto(order.url, wait_until="domcontentloaded")
    except Error as error:
        if not (documents and any(name in error.message for name in _ANSWERED)):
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
        seen.headers["content-type"] = "text/html; charset=utf-8"
    else:
        seen.body = last.body()
    if len(seen.body) > BODY_LIMIT:
        return Seen(error="the page is larger than the limit of 20 MiB", lasting=True)
    seen.screenshot = page.screenshot(
        full_page=True, clip={"x": 0, "y": 0, "width": _WIDTH, "height": _TALLEST}
    )
    if "html" in seen.headers.get("content-type", ""):  # After the picture, which it would alter.
        shown = [str(each).encode(errors="replace").decode() for each in page.evaluate(_READ_TEXT)]
        seen.text, seen.shadow_text = " ".join(shown), " ".join(shown[1:])
    seen.lost_parts += [
        f"{each.url} answered {each.status}"
        for each in documents
        if (each.status >= 500 or each.status == 429) and _is_own_code(each.request, order)
    ]
    del seen.script_errors[_MOST_SCRIPT_ERRORS:]
    return seen


def _is_own_code(request: "Request", order: Order) -> bool:
    draws = request.resource_type in ("script", "xhr", "fetch")
    return draws and request.url.startswith("http") and is_same_origin(order.url, request.url)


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
            seen = Seen(
                error=f"Chromium does not start: {shortened(error.message, 300)}", lasting=True
            )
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
