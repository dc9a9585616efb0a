"""Looking ahead and steering, through the API and on the pages."""

import os
import re
import shutil

from harness.command import wait_for
from harness.daemons import Daemon
from harness.forges import GitHub
from harness.hosts import Reply
from harness.nights import night, nightly
from harness.queues import COMMIT, NIGHTLY, QUEUE, draft, hosting, queued
from harness.services import TOKEN as FORGE_TOKEN
from harness.serving import TOKEN, Served, words
from harness.sites import NEXT_DAY, POST, Hold, script, step
from icalendar import Calendar

SIGNED_IN = {"authorization": f"Bearer {TOKEN}"}


def settled(served, path, **headers):
    """Once the site has been read."""

    def page():
        found = served.page(path, **headers)
        return found if found.css_first("main").attributes["data-refresh"] != "1" else None

    return wait_for(page)


def test_the_api_looks_ahead_and_steers_as_the_commands_do(site, clock):
    site.env = clock.set("2026-03-02T03:00Z")
    served = Served(queued(site, draft("a") | draft("b")))
    path, who = "/api/workflows/post", {"gatepress_requester": "Editor"}
    first, again = (served.post(f"{path}/skip", {"slot": "2026-03-03"}, **who) for _ in range(2))
    assert (first.status, first.json["changed"], again.json["changed"]) == (200, True, False)
    ahead = served.get("/api/calendar?days=4&workflow=post").json
    assert ahead["slots"] == site.gatepress("calendar", "--days", "4", "--json").json
    assert [each["title"] or each["state"] for each in ahead["slots"]] == [
        *("skipped", "On a", "On b", "empty")
    ]
    assert "queue is empty" in ahead["workflows"][0]["warnings"][0]
    paused = served.post(f"{path}/pause", {"until": "7d", "reason": "Away"}, **who).json["pause"]
    status = served.get("/api/status").json
    assert (status["workflows"][0]["pause"], paused["by"]) == (paused, "Editor")
    assert (status["needs_person"], status["needs"][0]["outcome"]) == (True, "down")
    assert served.post(f"{path}/unpause").json["pause"] is None
    run = served.ended(served.post(f"{path}/runs", {"pick": "b.md"}, **who).json["run_id"])
    assert (run["requester"], "content/b.md" in site.files) == ("Editor", True)
    revert = served.ended(served.post(f"/api/runs/{run['run_id']}/revert").json["run_id"])
    assert (revert["reverts"], "content/b.md" in site.files) == (run["run_id"], False)
    for answer, code in (
        (served.get("/api/calendar?days=0"), 400),
        (served.get("/api/calendar?workflow=psot"), 404),
        (served.post(f"{path}/pause", {"until": "soon"}), 400),
        (served.post(f"{path}/pause", authorization=None), 401),
        (served.post(f"{path}/runs", {"pick": "gone.md"}), 409),
        (served.post("/api/workflows/psot/skip"), 404),
        (served.submit("/workflows/post/unpause", {}, **SIGNED_IN), 409),
    ):
        assert answer.status == code, answer.text


def test_a_long_post_is_edited_whole(site):
    site.workflow(review="manual").run()
    served, text = Served(site), "    # 등대\r\n\r\n" + "등대지기가 배를 세었다.\r\n" * 8000
    done = served.submit("/runs/last/edit", {"text": text}, **SIGNED_IN)
    served.ended(run_id := done.headers["location"][6:])
    shown = served.page(f"/runs/{run_id}/edit?path={POST}").css_first("textarea").text()
    assert shown == text.replace("\r\n", "\n")
    assert served.get(f"/runs/{run_id}/edit?path=../../workflows.yaml").status == 404


def test_the_feed_and_a_preview_open_by_their_own_keys_which_open_nothing_else(site):
    run_id = queued(site, draft("a") | draft("b"), review="manual").run().trace["run_id"]
    served = Served(site, "--allow-host", "press.example")
    address = (
        served.page("/calendar", **SIGNED_IN).css_first("#subscribe input").attributes["value"]
    )
    feed = served.get(path := address.removeprefix(served.url))
    events = Calendar.from_ical(feed.body).walk("VEVENT")
    assert (feed.headers.get_content_type(), events[0]["summary"]) == (
        "text/calendar",
        "post: On b",
    )
    frame = served.page(f"/runs/{run_id}", **SIGNED_IN).css_first("iframe").attributes
    preview = served.get(frame["src"])
    assert ("On a" in preview.text, frame["sandbox"]) == (True, "allow-scripts")
    assert preview.headers["content-security-policy"].startswith("sandbox")
    feed_key, preview_key = (re.search("[0-9a-f]{64}", each)[0] for each in (path, frame["src"]))
    assert served.get(path.replace(feed_key, preview_key)).status == 404
    assert served.get(frame["src"].replace(preview_key, feed_key)).status == 404
    assert served.get(frame["src"].replace(run_id, "last")).status == 404
    for key in (feed_key, preview_key):
        assert served.get("/api/runs", authorization=f"Bearer {key}").status == 401
        assert served.get("/", cookie=f"gatepress-{served.port}={key}").status == 401
    served.post(f"/api/runs/{run_id}/edit", {"text": "---\ntitle: Next\n---\n\nOther words."})
    wait_for(lambda: served.get(frame["src"]).status == 404)


def test_a_page_neither_waits_for_a_remote_nor_says_that_all_is_well_meanwhile(site):
    drafts = {path: text for name in "abcdefghij" for path, text in draft(name).items()}
    queued(site, drafts, schedule=None).run().ended("success")
    hold, real = Hold(site), shutil.which("git")
    slow = f'case "$*" in *ls-remote*) {hold.shell};; esac; exec {real} "$@"'
    folder = script(site.root / "slow/git", slow).parent
    served = Served(site, env={"PATH": f"{folder}:{os.environ['PATH']}"})
    assert "Looking ahead" in words(served.page("/").css_first("h1"))
    hold.reached()
    assert [served.get(path).status for path in ("/calendar", "/workflows/post")] == [200, 200]
    assert "Looking ahead" in words(served.page("/").css_first("h1"))
    hold.release()
    assert "All is well" in words(settled(served, "/").css_first("h1"))


def test_a_failure_stands_when_another_workflow_is_edited(site):
    failing = site.definition(checks=[step("build", "exit 1")])
    site.workflows(post=failing, other=site.definition()).run()
    served = Served(site)
    site.workflows(post=failing, other=site.definition(title="Renamed"))
    page = served.page("/")
    assert ("Renamed" in words(page.body), words(page.css_first("h1"))) == (
        True,
        "! 1 thing needs you",
    )


def test_a_stopped_daemon_is_said_and_run_now_takes_its_overdue_slot(site, clock):
    site.env = clock.set("2026-03-01T04:00:01Z")
    site.workflow(draft=NEXT_DAY, schedule="0 4 * * *", catch_up="6h").run("--slot", "latest")
    served = Served(site)
    with Daemon(site):
        assert "All is well" in words(settled(served, "/").css_first("h1"))
    for path in ("/", "/calendar", "/workflows/post"):
        assert "The daemon is down" in words(served.page(path).css_first("#needs"))
    clock.set("2026-03-02T05:00Z")
    assert "Nothing ran for the slot of Mon 02 Mar" in served.get("/").text
    done = served.submit("/workflows/post/runs", {}, **SIGNED_IN)
    assert served.ended(done.headers["location"][6:])["trigger"]["slot"] == "2026-03-02T04:00:00Z"
    with Daemon(site) as daemon:
        clock.set("2026-03-03T04:00Z")
        daemon.wait_for("run_finished")
    assert [each["trigger"]["slot"][8:10] for each in site.traces()] == ["01", "02", "03"]


def test_each_missed_night_is_marked_and_a_new_schedule_owes_nothing(site, clock):
    site.env = clock.set("2026-03-01T14:00:01Z")
    keys = {"timezone": "Asia/Seoul", "catch_up": "6h"}
    night(nightly(site, schedule="0 23 * * *", **keys), "One", "--slot", "latest")
    clock.set("2026-03-05T17:00Z")  # It is past midnight there.
    night(site, "Two", "--slot", "latest").ended("success")
    served = Served(site)
    marks = [each.attributes["title"] for each in served.page("/workflows/post").css("a.cell")]
    assert sorted(marks, key=lambda mark: mark[4:]) == [
        "Sun 01 Mar: 1 success",
        *(f"{day} Mar: missed" for day in ("Mon 02", "Tue 03", "Wed 04")),
        "Thu 05 Mar: 1 success",
    ]
    nightly(site, schedule="0 1 * * *", **keys)
    os.utime(site.project / "workflows.yaml", (1772730000, 1772730000))  # By the test's clock.
    assert "overdue" not in served.get("/").text


def test_a_retry_is_promised_only_while_a_daemon_will_make_it(site, clock):
    site.env = clock.set("2026-03-01T03:59Z")
    away = step("api", "exit 75", inconclusive_on=[75])
    site.workflow(schedule="0 4 * * *", checks=[away], retry_later=["10m"])
    served = Served(site)
    with Daemon(site) as daemon:
        clock.set("2026-03-01T04:00Z")
        daemon.wait_for("run_finished")
        path = f"/runs/{site.traces()[0]['run_id']}"
        assert "tried again in 9 minutes" in words(served.page(path).css_first("#retry"))
        assert "Nothing needs you yet" in words(served.page("/").css_first("h1"))
        slot = words(served.page("/calendar").css_first(".slot"))
        assert re.match("04:10 ! retry of the slot of 04:00 Skip the retry", slot), slot
        skip = served.page(path, **SIGNED_IN).css_first('[action$="/skip"]')
        fields = {each.attributes["name"]: each.attributes["value"] for each in skip.css("input")}
        done = served.submit(skip.attributes["action"], fields, **SIGNED_IN)
        assert done.headers["location"] == path
        assert "None is awaited" in words(served.page(path).css_first("#retry"))
        for page, part in (("/", "#overview"), (path, "#head")):
            assert "tried again at" not in words(served.page(page).css_first(part))


def test_a_post_is_taken_back_only_when_its_revert_has_succeeded(site, server):
    run_id = queued(site, draft("a"), **hosting(site, server)).run().trace["run_id"]
    served, deploys = Served(site), server.routes["/version"]
    server.routes["/version"] = Reply(site.tip)
    revert = site.gatepress("revert", run_id, "--json").ended("failed", 3).json["run_id"]
    head = words(served.page(f"/runs/{run_id}").css_first("#head"))
    assert ("revert failed, so this may still be live" in head, "taken back" in head) == (
        True,
        False,
    )
    assert not served.page(f"/runs/{revert}").css("#to-preview")
    server.routes["/version"] = deploys
    site.gatepress("resume", revert, "--json").ended("success")
    assert "taken back" in words(served.page(f"/runs/{run_id}").css_first("#outcome"))


def test_a_merged_request_stays_live_while_its_revert_is_only_proposed(site, server):
    site.env, forge = {"TOKEN": FORGE_TOKEN}, GitHub(site, server)
    server.routes["/post"] = Reply("Up")
    site.workflow(commit=forge.commit(), probes=[{"name": "page", "url": f"{server.url}/post"}])
    run_id = site.run().ended("waiting", 4).json["run_id"]
    served, path = Served(site), f"/runs/{run_id}"
    assert not served.page(path).css('#live, #answers, [action$="/revert"]')
    forge.merge("squash")
    site.gatepress("resume", run_id, "--json").ended("success")
    assert len(served.page(path).css('#live, [action$="/revert"]')) == 2
    site.gatepress("revert", run_id, "--json").ended("waiting", 4)
    assert "waits for a merge" in words((page := served.page(path)).css_first("#taken-back"))
    assert page.css("#live")


def test_a_workflow_that_runs_every_minute_is_no_doubt_and_buries_no_post(site, clock):
    site.env = clock.set("2026-03-02T03:00:01Z")
    site.commit({path: text for name in "abcdefghij" for path, text in draft(name).items()})
    post = site.definition(draft=[QUEUE], commit=COMMIT, schedule=NIGHTLY["schedule"])
    site.workflows(post=post, watch={"schedule": "every 1m", "draft": [step("look", "true")]})
    served = Served(site)
    assert not settled(served, "/").css("#warnings")
    today = (page := settled(served, "/calendar")).css_first(".today")
    assert ("On a" in words(today), len(today.css(".slot"))) == (True, 4)
    assert "watch is listed only up to Mon 02 Mar, 19:40" in words(page.css_first("#about"))
    more = today.css_first(".more a")
    whole = settled(served, f"/calendar{more.attributes['href']}")
    assert (words(more), len(whole.css(".slot"))) == ("997 more", 1001)


def test_the_calendar_says_when_it_cannot_know(site):
    queued(site, draft("a"))
    site.remote.rename(site.root / "away")
    assert "is not known" in words(settled(Served(site), "/calendar").css_first(".slot"))
    (site.project / "workflows.yaml").write_text("workflows: [")
    assert words(Served(site).page("/calendar").css_first("#none")).endswith("is not known.")


def test_metrics_count_what_the_front_page_lists_and_tell_of_the_daemon(site):
    drafts = draft("a") | {"_queue/b.md": "---\ntitle: [\n---\n\nText\n"}
    served = Served(queued(site, drafts, {"on_failure": "hold"}))
    assert len(settled(served, "/").css('#needs [href="/workflows/post"]')) == 1
    lines = served.get("/metrics").text.splitlines()
    assert {'gatepress_needs_person{workflow="post"} 1.0', "gatepress_daemon_alive 0.0"} < {*lines}
    with Daemon(site):
        wait_for(lambda: "gatepress_daemon_alive 1.0" in served.get("/metrics").text)


def test_a_notification_links_to_the_page(site, server):
    server.routes["/"] = Reply("")
    site.env = {"CHAT": server.url.replace("http", "json")}
    site.workflow(review="manual", notify=[{"url_env": "CHAT"}])
    for command, options, base in (
        ("serve", ("--allow-host", "press.example"), "https://press.example"),
        ("daemon", (), None),
    ):
        served = Served(site, *options, command=command)
        run_id = served.post("/api/workflows/post/runs").json["run_id"]
        link = f"{base or served.url}/runs/{run_id}".encode()
        wait_for(lambda link=link: any(link in each.body for each in server.requests))
        site.gatepress("cancel", run_id)
