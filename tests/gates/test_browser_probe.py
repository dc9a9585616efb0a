import shutil

import pytest
from harness.hosts import Reply, Server, page
from harness.sites import PROSE, script

pytestmark = pytest.mark.needs("chromium")

DRAWN = """<!doctype html><title>Loading</title><style>.draft { display: none }</style>
<main></main><p class=draft>Draft</p>
<script>
fetch("/data").then(answer => answer.text()).then(text => setTimeout(() => {
  document.title = "A new post";
  document.querySelector("main").innerHTML = "<h1>A new post</h1><p>" + text;
}, DELAY));
</script>"""


def probe(server, uses, **options):
    return {"name": uses, "uses": uses, "url": f"{server.url}/post", "timeout": "1ms", **options}


def test_a_page_that_only_script_can_draw(site, server):
    server.routes = {"/post": Reply(DRAWN.replace("DELAY", "0")), "/data": Reply(PROSE)}
    wanted = {"title": "A new post", "selector": "main h1", "absent": "Draft", "fresh": True}
    probes = [probe(server, "page", optional=True, **wanted), probe(server, "browser", **wanted)]
    run = site.workflow(probes=probes).run().ended("success")
    assert (run.verification["page"], run.verification["browser"]) == ("warn", "pass")
    assert PROSE in (run.folder / run.evidence("browser")["body"]).read_text()
    [screenshot] = run.artifacts("image")
    assert screenshot.read_bytes().startswith(b"\x89PNG")
    assert screenshot == run.folder / run.evidence("browser")["screenshot"]
    assert "Headless" not in server.requests[-1].headers["user-agent"]


def test_a_page_that_is_slow_to_draw_gets_longer_each_time(site, server):
    server.routes = {"/post": Reply(DRAWN.replace("DELAY", "1800")), "/data": Reply(PROSE)}
    slow = probe(server, "browser", contains=PROSE, timeout="1m", interval="1ms")
    site.workflows(post={"probes": [slow]}).run().ended("success")


@pytest.mark.parametrize(
    ("reply", "result", "said"),
    [
        (page("<script>broken()</script>"), "fail", "does not show"),
        (Reply("", 404), "fail", "answered 404"),
        (Reply("Go away", 403), "inconclusive", "blocked"),
        (Reply("", 302, {"location": "/post"}), "inconclusive", "REDIRECTS"),
    ],
)
def test_it_judges_as_the_page_probe_does(site, server, reply, result, said):
    server.routes["/post"] = reply
    run = site.workflows(post={"probes": [probe(server, "browser", contains="Hello")]}).run()
    assert (run.verification["browser"], said in run.failure["message"]) == (result, True)
    if said == "does not show":
        assert run.evidence("browser")["script_errors"] == ["broken is not defined"]


def test_headers_stay_with_their_origin_and_a_shown_secret_is_not_pictured(site, server):
    key = "sk-8f3b2a91"
    with Server() as other:
        server.routes["/post"] = page(f'{key}<img src="{other.url}/a"><img src="/moved">')
        server.routes["/moved"] = Reply("", 302, {"location": f"{other.url}/b"})
        secret = probe(server, "browser", headers={"x-key": "{{ env.KEY }}"}, secrets=["KEY"])
        run = site.workflows(post={"probes": [secret]}).run(env={"KEY": key}).ended("success")
    assert {r.headers["x-key"] for r in server.requests if r.path != "/favicon.ico"} == {key}
    assert sorted((r.path, "x-key" in r.headers) for r in other.requests) == [
        ("/a", False),
        ("/b", False),
    ]
    assert run.artifacts("image") == []


def test_chromium_comes_from_a_setting_and_its_lack_stops_the_run_before_the_push(site, server):
    server.routes["/post"] = page("")
    site.workflow(probes=[probe(server, "browser")])
    run = site.run(env={"GATEPRESS_CHROMIUM": "/absent/chrome"}).failed_at("browser", 1)
    assert (run.classes[0], site.subjects) == ("dependency_install", [])
    mine = script(
        site.root / "mine", f'touch {site.root}/used; exec {shutil.which("chromium")} "$@"'
    )
    site.run(env={"GATEPRESS_CHROMIUM": str(mine)}).ended("success")
    assert (site.root / "used").exists()


def test_text_is_read_as_written_and_in_shadow_roots(site, server):
    server.routes["/post"] = page(
        '<h1 style="text-transform: uppercase">Title here</h1><div id=a></div>'
        '<script>a.attachShadow({mode: "open"}).innerHTML = "<p>In the shadow"</script>'
    )
    shown = probe(server, "browser", contains=["Title here", "In the shadow"])
    site.workflows(post={"probes": [shown]}).run().ended("success")


def test_a_page_whose_own_script_is_down_is_inconclusive(site, server):
    server.routes = {"/post": page('<script src="/app.js"></script>'), "/app.js": Reply("", 503)}
    run = site.workflows(post={"probes": [probe(server, "browser", contains="Hello")]}).run()
    assert (run.verification["browser"], "app.js" in run.failure["message"]) == (
        "inconclusive",
        True,
    )


def test_a_refresh_that_outlasts_the_first_look_is_followed(site, server):
    forward = page('<meta http-equiv="refresh" content="10; url=/moved">', "Redirecting")
    server.routes = {"/post": forward, "/moved": page("")}
    look = probe(server, "browser", title="A new post")
    run = site.workflows(post={"probes": [look]}).run().ended("success")
    assert run.evidence("browser")["final_url"] == f"{server.url}/moved"
