"""Every page of a real Hugo site's project: for axe, for a finger, and for a phone's width."""

from pprint import pformat

import pytest
from harness.browsing import axe_source, press, serious_faults, sign_in, small_targets
from harness.magazine import fill, magazine
from harness.serving import Served
from harness.sites import write
from playwright.sync_api import expect

pytestmark = pytest.mark.needs("chromium", "hugo")
OPEN_ALL = "() => document.querySelectorAll('details').forEach((each) => (each.open = true))"


def test_axe_finds_no_serious_fault_and_every_target_fits_a_finger(site, clock, phone, desktop):
    axe_source()
    with magazine(site) as host:
        runs = {name: f"/runs/{run_id}" for name, run_id in fill(site, host, clock).items()}
    site.gatepress("skip", "post")
    site.gatepress("pause", "digest", "--reason", "Away")
    served, faults = Served(site, "--allow-host", "press.example"), {}

    def judge(page):
        found = serious_faults(page)
        if page is phone:
            found += small_targets(page)
            found += ["too wide"] * (page.evaluate("document.documentElement.scrollWidth") > 360)
        faults.update({(page.url, page is phone): found} if found else {})

    def visit(page, path):
        page.goto(served.url + path)
        expect(page.locator('main[data-refresh="1"]')).to_have_count(0)
        page.evaluate(OPEN_ALL)
        judge(page)

    visit(phone, "/")
    for page in (phone, desktop):
        sign_in(page, served)
        for path in ("/", "/calendar", "/workflows/post", runs["waiting"]):
            visit(page, path)
    picture = phone.frame_locator("#preview").get_by_alt_text("The sea")
    expect(picture).to_have_js_property("naturalWidth", 760)
    assert picture.evaluate("() => origin") == "null"
    press(phone, "Reject")
    judge(phone)
    for name in ("published", "rejected", "failed"):
        visit(phone, runs[name])
    expect(phone.locator("#cause .lead")).to_contain_text('failed: "content/posts/2-fog/index.md:7')
    visit(phone, phone.get_by_role("link", name="The whole log").get_attribute("href"))
    write(site.project, {"workflows.yaml": "broken: ["})
    for rest in ("/edit", "/change?path=content/posts/3-ships/index.md", "/artifacts/nothing"):
        visit(phone, runs["waiting"] + rest)
    assert not faults, pformat(faults)
