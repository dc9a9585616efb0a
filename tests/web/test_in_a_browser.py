import pytest
from harness.agents import WRITES, drafting
from harness.browsing import Wire, fill_sign_in
from harness.nights import night, nightly
from harness.serving import Served
from harness.sites import PROSE, Hold, step
from playwright.sync_api import expect

pytestmark = pytest.mark.needs("chromium")


def test_a_live_run_is_followed_to_its_end_through_a_lost_connection(site, desktop):
    page = desktop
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


def test_a_waiting_run_is_approved_from_the_keyboard(site, desktop):
    page = desktop
    site.workflow(review="manual").run().ended("waiting", 4)
    served = Served(site)
    page.goto(served.url)
    expect(page.locator("h1")).to_contain_text("1 thing needs you")
    page.locator(".needs a").press("Enter")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    expect(page.locator(".diff .added").last).to_contain_text(PROSE)
    page.get_by_role("link", name="Sign in").first.press("Enter")
    fill_sign_in(page)
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()
    while page.evaluate("document.activeElement.textContent") != "Approve":
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text("success")
    assert site.subjects == ["Add a post"]


def test_a_verdicts_proof_is_two_clicks_away_and_every_page_fits_a_phone(site, phone):
    page = phone
    night(nightly(site), "BAD")
    night(nightly(site, intent="Changed " + "x" * 200), "Good")
    served = Served(site)
    page.goto(served.url)
    page.get_by_role("link", name="Published").click()
    page.locator(".verdicts a", has_text="lint").click()
    expect(page.get_by_text("grep -Hn BAD").last).to_be_in_viewport()
    expect(page.locator("#changes .added")).to_contain_text("intent: Changed")
    for path in ("/", "/workflows/post", "/runs/last", "/sign-in"):
        page.goto(served.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_an_agents_plan_and_calls_appear_as_it_works(site, desktop):
    page = desktop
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
