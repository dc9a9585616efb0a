import shutil
import socket
import threading
from contextlib import suppress

import pytest
from harness.agents import WRITES, drafting
from harness.command import PATIENCE
from harness.nights import night, nightly
from harness.serving import TOKEN, Served
from harness.sites import PROSE, Hold, step
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.needs("chromium")
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console", lambda said: "Content Security" in said.text and errors.append(said.text)
        )
        yield page
        browser.close()
    assert errors == []


class Wire:
    """Passes bytes on to the server, and can be cut."""

    def __init__(self, port):
        self._port, self._ends, self.heard, self.is_up = int(port), [], b"", True
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            near = self._listener.accept()[0]
            if not self.is_up:
                near.close()
                continue
            self._ends += [near, far := socket.create_connection(("127.0.0.1", self._port))]
            for pair in ((near, far), (far, near)):
                threading.Thread(target=self._pass, args=pair, daemon=True).start()

    def _pass(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                self.heard += data if data.startswith(b"GET") else b""
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def cut(self):
        self.is_up = False
        for end in self._ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def test_a_live_run_is_followed_to_its_end_through_a_lost_connection(site, page):
    holds = [Hold(site) for _ in range(4)]
    checks = [
        step("build", f"echo first line; {holds[0].shell}; echo second line; {holds[1].shell}"),
        step("lint", holds[2].shell),
        step("links", holds[3].shell),
    ]
    started = site.workflow(checks=checks).start("run", "post", "--json")
    wire = Wire(Served(site).port)
    holds[0].reached()
    page.goto(f"{wire.url}/runs/last")
    expect(page.locator("pre.log")).to_have_text("first line")
    holds[0].release()
    expect(page.locator("pre.log")).to_contain_text("second line")
    holds[1].release()
    expect(page.locator("#journal li").last).to_contain_text("call_started lint")
    wire.cut()
    expect(page.locator("#connection")).to_be_visible()
    holds[2].release()
    holds[3].reached()
    wire.is_up = True
    expect(page.locator("#journal li").last).to_contain_text("call_started links")
    holds[3].release()
    expect(page.locator("#outcome")).to_contain_text("success")
    count = len((started.finish().folder / "events.jsonl").read_bytes().splitlines())
    expect(page.locator("#journal li").last).to_contain_text("run_finished")
    assert page.locator("#journal li").evaluate_all("all => all.map(li => li.value)") == list(
        range(1, count + 1)
    )
    assert (b"last-event-id" in wire.heard.lower(), page.locator("#connection").is_hidden()) == (
        True,
        True,
    )


def test_a_waiting_run_is_approved_from_the_keyboard(site, page):
    site.workflow(review="manual").run().ended("waiting", 4)
    served = Served(site)
    page.goto(served.url)
    expect(page.locator("h1")).to_contain_text("1 thing needs you")
    page.locator(".needs a").press("Enter")
    expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    expect(page.locator(".diff .added").last).to_contain_text(PROSE)
    page.get_by_role("link", name="Sign in").first.press("Enter")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()
    while page.evaluate("document.activeElement.textContent") != "Approve":
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text("success")
    assert site.subjects == ["Add a post"]


def test_a_verdicts_proof_is_two_clicks_away_and_every_page_fits_a_phone(site, page):
    night(nightly(site), "BAD")
    night(nightly(site, intent="Changed " + "x" * 200), "Good")
    served = Served(site)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(served.url)
    page.get_by_role("link", name="Published").click()
    page.locator(".verdicts a", has_text="lint").click()
    expect(page.get_by_text("grep -Hn BAD").last).to_be_in_viewport()
    expect(page.locator("#changes .added")).to_contain_text("intent: Changed")
    for path in ("/", "/workflows/post", "/runs/last", "/sign-in"):
        page.goto(served.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_an_agents_plan_and_calls_appear_as_it_works(site, page):
    first, second = Hold(site), Hold(site)
    plan = [{"content": "Read <i>up</i>", "priority": "low", "status": "in_progress"}]
    turn = f"""sh({first.shell!r}); update('plan', entries={plan}); call('fetch', 'Look it up')
sh({second.shell!r}); {WRITES}; say('Done')"""
    started = drafting(site, turn, policy={"deny": ["fetch"]}).start("run", "post", "--json")
    first.reached()
    page.goto(f"{Served(site).url}/runs/last")
    first.release()
    expect(page.locator(".plan")).to_contain_text("Read <i>up</i>")
    expect(page.locator(".tools summary")).to_contain_text('The policy denies "fetch"')
    second.release()
    started.finish().ended("success")
    expect(page.locator(".tools summary")).to_have_count(2)
