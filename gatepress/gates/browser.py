"""Reads a page back as Chromium draws it."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Mapping

import msgspec

from gatepress.errors import Fault
from gatepress.gates import chromium
from gatepress.gates.page import PageProbe, Sight
from gatepress.kinds.context import NetworkContext, PreflightContext
from gatepress.net.client import Response, Unreachable
from gatepress.text.pages import Page, normalise
from gatepress.text.wording import shortened

SETTING = "GATEPRESS_CHROMIUM"
_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_ON_MACOS = (
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_LONGEST_LOAD = 60.0
_LONGEST_SETTLING = 16.0
# Chromium's start is not the page's fault, so a look always gets this long.
_SHORTEST_LOOK = 20.0


class BrowserProbe(PageProbe):
    """The same as `page`, but for pages drawn by script: it loads the page in Chromium, judges
    what is then shown, and keeps a screenshot. It needs the `browser` extra, and a Chromium or
    Chrome on `PATH` or in `GATEPRESS_CHROMIUM`."""

    def require(self, where: PreflightContext) -> None:
        _find_chromium(where.env)

    def diagnose(self, where: PreflightContext) -> str:
        return f"Playwright is installed, and Chromium is {_find_chromium(where.env)}."

    def see(self, step: NetworkContext, looks: int) -> Sight:
        """Each look gives scripts longer to draw than the one before."""
        allowed = min(max(step.time_left, _SHORTEST_LOOK), _LONGEST_LOAD)
        settling = min(0.5 * 2 ** min(looks, 10), _LONGEST_SETTLING, max(step.time_left / 2, 0.5))
        order = chromium.Order(_find_chromium(step.env), self.url, self.headers, allowed, settling)
        # In the environment and through a pipe, so that no secret reaches a file or a command line.
        env = {**step.env, chromium.ORDER: msgspec.json.encode(order).decode()}
        argv, output = [sys.executable, "-P", "-m", chromium.__name__], bytearray()
        timeout = allowed + settling + 15
        code = step.children.run(
            argv, cwd=step.scratch, env=env, timeout=timeout, sink=output.extend
        )
        if code is None:
            raise Unreachable("the page kept Chromium busy", timed_out=True)
        said, _, answer = bytes(output).rpartition(chromium.ANSWER_FOLLOWS)
        if code or not answer:
            raise Unreachable(f"Chromium failed: {_last_words(said or answer)}", lasting=True)
        return _sight(msgspec.json.decode(answer, type=chromium.Seen))


def _sight(seen: chromium.Seen) -> Sight:
    if seen.error:
        raise Unreachable(seen.error, lasting=seen.lasting)
    page = Page(seen.body, seen.headers.get("content-type", ""))
    if seen.text is not None:
        page.visible_text = normalise(seen.text)
        page.delivered_text += f" {normalise(seen.shadow_text)}"
    response = Response(seen.url, seen.status, seen.headers, seen.body)
    return Sight(
        response, page, seen.screenshot, {"script_errors": seen.script_errors}, seen.lost_parts
    )


def _last_words(output: bytes) -> str:
    return shortened(" ".join(output.decode(errors="replace").strip().splitlines()[-3:]), 300)


def _find_chromium(env: Mapping[str, str]) -> str:
    if importlib.util.find_spec("playwright") is None:
        remedy = "Run: pip install 'gatepress[browser]'"
        raise Fault("Playwright is not installed.", remedy, point="dependency_install")
    path, chosen = env.get("PATH", os.defpath), env.get(SETTING)
    for name in [chosen] if chosen else [*_NAMES, *_ON_MACOS]:
        if found := shutil.which(name, path=path):
            return os.path.abspath(found)
    raise Fault(
        f"{SETTING} names {chosen}, which is not a program."
        if chosen
        else f"No Chromium or Chrome was found on PATH ({path}).",
        f"Install Chromium, or set {SETTING} to its program.",
        point="dependency_install",
    )
