"""Lessons and rules, through the API and through the pages."""

from concurrent.futures import ThreadPoolExecutor
from pprint import pformat
from urllib.parse import quote

import pytest
from harness.browsing import PHONE, axe_source, press, serious_faults, sign_in, small_targets, tab
from harness.nights import night, nightly
from harness.serving import TOKEN, Served, words
from harness.sites import write
from playwright.sync_api import expect

BY_HAND = """---
category: prohibition
# The sponsor asked for this.
forbid: ["game-changer", "<b>wow</b>"]
source: "광고 같은 말은 <i>절대</i> 쓰지 마"
expires: 2099-03-01T10:30:00+09:00
---

No hype.
"""
ODD_NAME = "tone/100% plain?"
BEARER = {"authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def served(site):
    write(site.project, {"memory/hype.md": BY_HAND})
    return Served(nightly(site, timezone="Asia/Seoul"))


def with_a_lesson(site):
    for _ in range(3):
        night(site, "BAD").failed_at("lint")


def stored(served, name="hype"):
    found = served.get("/api/rules").json
    return next(each for each in found["rules"] + found["expired"] if each["id"] == name)


def test_what_the_api_does_to_a_rule_is_what_the_next_run_keeps_to(site, served):
    with_a_lesson(site)
    [lesson] = served.get("/api/lessons?workflow=post").json
    promote = f"/api/lessons/{lesson['id']}/promote"
    made = served.post(promote, {"text": "Be kind.", "forbid": ["dull"]}).json["rule"]
    assert (made["runs"], lesson["promoted_as"]) == (lesson["runs"], None)
    assert served.get("/api/lessons").json[0]["promoted_as"] == made["id"]
    assert served.post(promote).json["rule"] == made
    assert served.post(promote, {"text": "Other words."}).status == 409
    night(site, "A dull day").failed_at("rules")

    edit = f"/api/rules/{made['id']}/edit"
    assert served.post(edit, {"expires": "now", "version": made["version"]}).json["rule"][
        "has_expired"
    ]
    night(site, "A dull day").ended("success")
    assert "It was a rule" in words(served.page("/workflows/post").css_first("#lessons"))
    assert not served.post(edit, {"expires": "never"}).json["rule"]["has_expired"]
    night(site, "A dull night").failed_at("rules")
    file = site.project / made["file"]
    file.write_text(file.read_text().replace("post", "other"))
    assert "does not load" in words(served.page("/workflows/post").css_first("#lessons"))
    assert served.post(f"/api/rules/{made['id']}/remove").json["removed"] == made["file"]
    night(site, "A dull night").ended("success")


def test_a_refusal_changes_nothing(site, served):
    write(site.project, {"memory/broken.md": "---\ncategory: prohibiton\n---\nNever."})
    for path, body, status, said in (
        ("rules/hype/edit", {"expires": "2020-01-01"}, 400, "has passed"),
        ("rules/hype/edit", {"expires": "soon"}, 400, "expires: "),
        ("rules/hype/edit", {"text": " "}, 400, "text"),
        ("rules/hype/edit", {"category": "wish"}, 400, "category"),
        ("rules/hype/edit", {"workflow": "psot"}, 404, '"post"'),
        ("rules/hype/edit", {"text": "Mine.", "version": "old"}, 409, "has changed"),
        ("rules/hype/remove", {"version": "old"}, 409, "has changed"),
        ("rules/hyp/remove", {}, 404, "no rule"),
        ("rules/..%2Fworkflows/remove", {}, 404, "no rule"),
        ("rules/broken/edit", {"text": "Mine."}, 409, "memory/broken.md:2"),
        ("lessons/failure-0/promote", {}, 404, "no lesson"),
        ("rules", {"text": "Mine."}, 400, "category"),
    ):
        answer = served.post(f"/api/{path}", body)
        assert (answer.status, said in answer.json["error"]) == (status, True), answer.json

    form = {"version": stored(served)["version"], "text": "Mine.", "category": "context"}
    cookie = served.submit("/sign-in", {"token": TOKEN}).headers["set-cookie"].partition(";")[0]
    for path in (
        "rules/hype/edit",
        "rules/hype/remove",
        "rules/hype/expire",
        "add-rule",
        "lessons/a/promote",
    ):
        assert served.submit(f"/{path}", form).status == 401
        assert served.submit(f"/{path}", form, cookie=cookie).status == 403
        assert (
            served.submit(f"/{path}", form, origin="http://other.example", **BEARER).status == 403
        )
    assert served.post("/api/rules/hype/remove", authorization="", cookie=cookie).status == 401
    assert served.submit("/rules/hype/edit", {"text": "No version."}, **BEARER).status == 409
    assert {each.name for each in (site.project / "memory").iterdir()} == {"broken.md", "hype.md"}
    assert (site.project / "memory/hype.md").read_text() == BY_HAND

    [unreadable] = served.get("/api/rules").json["unreadable"]
    assert (unreadable["file"], unreadable["stops_runs"]) == ("memory/broken.md", True)
    for path in ("/rules", "/workflows/post", "/rules/hype"):
        page = served.page(path)
        assert page.css("#rules fieldset") == page.css("#rules fieldset[disabled]") != []
        assert ("memory/broken.md:2" in page.text()) == (path != "/rules/hype")


def test_of_editors_who_read_the_same_version_one_wins(served):
    def save(number):
        return served.post("/api/rules/hype/edit", {"text": f"By {number}.", "version": version})

    version = stored(served)["version"]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(save, range(8)))
    assert sorted(each.status for each in answers) == [200] + [409] * 7
    assert [each.json["rule"] for each in answers if each.status == 200] == [stored(served)]


def test_a_rule_is_told_whole_as_text_whatever_its_name(site, served):
    orphan = "---\ncategory: routine\nworkflow: gone\nexpires: soon\n---\n<script>1</script>"
    write(site.project, {f"memory/{ODD_NAME}.md": orphan})
    page = served.page("/rules")
    told = words(page.css_first("#rules"))
    for part in (
        "No hype. prohibition For every workflow · Expires Sun 01 Mar 2099, 10:30 KST",
        "Forbids game-changer, <b>wow</b>",
        "From your words in a chat: 광고 같은 말은 <i>절대</i>",
        "<script>1</script> routine Only for gone There is no workflow “gone”",
        f"{ODD_NAME}.md: expires:",
    ):
        assert part in told
    own = served.page(page.css("#rules .actions a")[-1].attributes["href"])
    assert own.css_first("[name=workflow] [selected]").text() == "gone"
    assert served.post(f"/api/rules/{quote(ODD_NAME, safe='')}/remove").status == 200


def test_the_rules_that_are_marked_are_those_that_a_run_leaves_out(site, served):
    def marked():
        entries = served.page("/workflows/post").css("#in-force li")
        return {words(e.css_first(".words")) for e in entries if "leave it out" in e.text()}

    texts = {"Name each lighthouse.", "Give prices in euros.", "Thank the sponsors."}
    for text in texts:
        served.post("/api/rules", {"text": text, "category": "preference"})
    assert marked() == set()
    nightly(site, intent="A lighthouse a night", memory={"budget": 90})
    loaded = {each["text"] for each in night(site, "Calm").trace["rules"]}
    assert marked() == texts - loaded == texts - {"Name each lighthouse."}
    nightly(site, memory={"budget": 90, "search": "embeddings", "model": "./absent"})
    assert (marked(), "may leave some rules out" in served.get("/rules").text) == (set(), True)


def test_a_cluster_is_told_that_the_change_is_only_here(site, database):
    served = Served(nightly(site), env=database.env)
    answer = served.post("/api/rules", {"text": "Be brief.", "category": "preference"}).json
    assert "each machine has its own memory/" in answer["warnings"][0]
    for path in ("/workflows/post", f"/rules/{answer['rule']['id']}"):
        assert words(served.page(path).css_first("#caveat")) == answer["warnings"][0]


@pytest.mark.needs("chromium")
def test_on_a_phone_typed_words_outlive_a_refresh_a_refusal_and_another_editor(site, served, phone):
    def judge():
        found = serious_faults(phone) + small_targets(phone)
        found += ["too wide"] * (phone.evaluate("document.documentElement.scrollWidth") > 360)
        assert not found, pformat(found)

    axe_source()
    with_a_lesson(site)
    sign_in(phone, served, "/workflows/post")
    phone.get_by_label("The rule, in these words").fill("나쁜 말은 쓰지 않는다.")
    served.post("/api/rules/hype/edit", {"expires": "now"})
    phone.evaluate("dispatchEvent(new Event('online'))")
    phone.get_by_text("1 expired rule").click()
    judge()
    press(phone, "Make it a rule")
    phone.get_by_role("link", name="See the rule").click()
    expect(phone.locator("#standing .words")).to_have_text("나쁜 말은 쓰지 않는다.")

    phone.goto(f"{served.url}/rules/hype")
    phone.get_by_label("Its words").fill("No hype, in titles too.")
    served.post("/api/rules/hype/edit", {"category": "routine", "expires": "never"})
    press(phone, "Save")
    expect(phone.locator(".answer.refused")).to_contain_text("Someone has changed this rule")
    phone.reload()
    expect(phone.get_by_text("This is what you typed earlier")).to_be_visible()
    judge()
    press(phone, "Save")
    expect(phone.locator("#done")).to_have_text("It is saved.")
    rule = stored(served)
    assert (rule["text"], rule["category"], rule["expires"]) == (
        "No hype, in titles too.",
        "routine",
        None,
    )


@pytest.mark.needs("chromium")
def test_without_a_script(site, served, browser):
    with tab(browser, java_script_enabled=False, **PHONE) as page:
        sign_in(page, served, "/rules/hype")
        page.get_by_label("Its words").fill("No hype.\nNone.")
        press(page, "Save")
        expect(page.locator("#done")).to_be_visible()
        assert (site.project / "memory/hype.md").read_text() == f"{BY_HAND}None.\n"

        page.get_by_label("Forbidden phrases").fill("one, whole\n\n other ")
        page.get_by_label("Last day").fill("2020-01-01")
        press(page, "Save")
        expect(page.locator("#refusal")).to_contain_text("has passed")
        page.get_by_label("Last day").fill("2098-05-05")
        served.post("/api/rules/hype/edit", {"text": "Theirs."})
        press(page, "Save")
        expect(page.locator("#refusal")).to_contain_text("saving them replaces theirs")
        expect(page.locator("#standing .words")).to_have_text("Theirs.")
        press(page, "Save")
        expect(page.locator("#standing")).to_contain_text("Its last day is Mon 05 May 2098")
        rule = stored(served)
        assert (rule["forbid"], rule["expires"]) == (
            ["one, whole", "other"],
            "2098-05-06T00:00:00+09:00",
        )

        press(page, "Expire now")
        press(page, "Bring back")
        expect(page.get_by_role("button", name="Expire now")).to_be_visible()
        press(page, "Remove")
        assert (site.project / "memory/hype.md").exists()
        press(page, "Remove the rule")
        expect(page.locator("#in-force")).to_have_text("None is in force.")
        page.get_by_role("link", name="Add a rule").click()
        page.get_by_label("Its words").fill("Be brief.")
        press(page, "Save")
        expect(page.locator("#standing")).to_contain_text("For every workflow")


def test_what_is_shown_as_holding_is_what_each_workflow_loads(site, clock):
    def rule(text, **keys):
        head = "".join(f"{key}: {value}\n" for key, value in keys.items())
        return f"---\ncategory: routine\n{head}---\n{text}\n"

    def held(path):
        return {words(each) for each in served.page(path).css("#in-force .words")}

    files = {
        "seoul.md": rule("Seoul.", workflow="post", expires="2027-03-01"),
        "lima.md": rule("Lima.", workflow="other", expires="2027-03-01T15:00"),
        "emoji.md": rule("Emoji."),
        "none.md": rule("No emoji.", workflow="post", overrides="[emoji]", expires="soon"),
        "twin.md": rule("One."),
        "twin.txt": rule("Two."),
    }
    write(site.project, {f"memory/{name}": text for name, text in files.items()})
    zones = {"post": "Asia/Seoul", "other": "America/Lima"}
    site.workflows(**{key: site.definition(timezone=zone) for key, zone in zones.items()})
    served = Served(site, env=(env := clock.set("2027-03-01T16:00Z") | {"TZ": "UTC"}))
    loaded = {each["text"] for each in site.run(env=env).trace["rules"]}
    assert held("/workflows/post") == loaded == {"No emoji.", "One.", "Two."}
    assert held("/rules") == loaded | {"Lima.", "Emoji."}
    assert "While it holds, post does not load Emoji." in words(served.page("/rules").body)

    form = {"version": stored(served, "none")["version"], "workflow": "", "expires": ""}
    assert served.submit("/rules/none/edit", form, **BEARER).status == 303
    assert stored(served, "none")["expires"] is None
    assert "a run does not load Emoji." in words(served.page("/rules/none").body)
    refused = served.post("/api/rules/twin/remove")
    assert (refused.status, "twin.md, memory/twin.txt" in refused.json["error"]) == (409, True)
