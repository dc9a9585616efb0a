"""A page that is left open. The browser's clock is moved, so that nothing here waits for it."""

import pytest
from harness.browsing import Wire
from harness.nights import night, nightly
from harness.serving import Served
from harness.sites import Hold, step
from playwright.sync_api import expect

pytestmark = pytest.mark.needs("chromium")
SELECT = "(element) => getSelection().selectAllChildren(element)"
# Chromium never hides a headless tab.
HIDE = """(hidden) => {
  Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
  document.dispatchEvent(new Event("visibilitychange"));
  return document.querySelector("h1").textContent;
}"""


def test_all_is_well_only_while_the_news_is_fresh(site, phone):
    night(nightly(site), "Good")
    page, wire = phone, Wire(Served(site).port)
    heading, banner = page.locator("h1"), page.locator("#connection")
    page.clock.install()
    page.goto(wire.url)
    expect(heading).to_contain_text("All is well")
    assert "well" not in page.title()

    wire.flowing.clear()
    page.clock.fast_forward("03:00")
    assert "well" not in heading.inner_text()
    expect(heading).to_contain_text("No news for 3 minutes")
    expect(banner).to_contain_text("does not answer. What you see is 3 minutes old")
    assert page.title() == "No news for 3 minutes · Gatepress"
    wire.flowing.set()
    page.clock.fast_forward("00:06")
    expect(heading).to_contain_text("All is well")
    expect(banner).to_be_hidden()

    assert "Checking" in page.evaluate(HIDE, True)
    wire.cut()
    page.clock.fast_forward("08:00:00")
    assert "well" not in page.evaluate(HIDE, False)
    expect(heading).to_contain_text("No news for 8 hours")
    wire.is_up = True
    page.clock.fast_forward("00:06")
    expect(heading).to_contain_text("All is well")

    page.evaluate(HIDE, True)
    night(site, "BAD")
    page.clock.fast_forward("01:01")
    expect(page).to_have_title("1 thing needs you · Gatepress")


def test_selected_text_holds_nothing_up_and_stays_selected(site, desktop):
    page, hold = desktop, Hold(site)
    site.workflow().run()
    served = Served(site)
    page.clock.install()
    page.goto(served.url)
    page.locator("h1").evaluate(SELECT)
    site.workflow(checks=[step("build", "exit 1")], draft=[step("w", "date > content/b.md")]).run()
    page.clock.fast_forward("00:06")
    expect(page.locator("h1")).to_contain_text("1 thing needs you")

    draft = [step("write", "date > content/c.md")]
    started = site.workflow(draft=draft, checks=[step("build", hold.shell)]).start("run", "post")
    hold.reached()
    page.goto(f"{served.url}/runs/last")
    page.locator("h1").evaluate(SELECT)
    hold.release()
    expect(page.locator("#outcome")).to_contain_text("success")
    assert (page.evaluate("getSelection().toString()"), started.finish().code) == ("post", 0)
