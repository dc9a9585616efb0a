"""Pages that stand between a probe and the post, and which of them may cause a revert."""

import pytest
from harness.hosts import Reply, Server, page
from harness.sites import POST, PROSE, step

from gatepress.gates import walls
from gatepress.net.client import Response
from gatepress.text.pages import Page, refresh_target

pytestmark = pytest.mark.files_only
MENU = '<a href="/">Home</a> <a href="/about/">About</a>'
NOINDEX = '<meta name="robots" content="noindex,nofollow">'
CHALLENGE = page(f"{NOINDEX}<script>window._cf_chl_opt = {{}}</script>", "Just a moment...")


def probe(site, server, reply, **options):
    """The probe's result, and whether the post was taken back."""
    server.routes["/post"] = reply
    look = {"name": "page", "url": f"{server.url}/post", "title": "A new post", "timeout": "1ms"}
    run = site.workflow(on_failure="revert", probes=[look | options]).run()
    assert (run.outcome == "reverted") == site.subjects[0].startswith("Revert")
    return run.results("page")[-1], run.outcome == "reverted"


def refresh(to):
    return page(f'<meta http-equiv="Refresh" content="0; url={to}">', "Redirecting")


@pytest.mark.parametrize(
    ("reply", "result", "reverted"),
    [
        (CHALLENGE, "inconclusive", False),
        (page(f'{NOINDEX}<script src="/x.js"></script>', "Un instant"), "inconclusive", False),
        (page('<form><input type="password"></form>', "Sign in"), "inconclusive", False),
        (page(f"{MENU} Please confirm that you are a human.", "Blog"), "fail", False),
        (page("It works!", "Welcome"), "fail", False),
        (Reply("Internal error", 500), "fail", False),
        (Reply("<title>Site not found</title>", 404), "fail", False),
        (Reply(f"{NOINDEX}<script></script>No such page", 404), "fail", True),
        (page(f"{MENU} Latest posts", "Blog"), "fail", True),
        (page(f"<h1>A new post</h1>{PROSE}", "undefined"), "fail", True),
    ],
)
def test_only_the_sites_own_page_causes_a_revert(site, server, reply, result, reverted):
    assert probe(site, server, reply) == (result, reverted)


def test_a_challenge_does_not_pass_a_probe_that_names_no_words(site, server):
    assert probe(site, server, CHALLENGE, title=None, selector="body") == ("inconclusive", False)


def test_a_post_about_challenges_is_no_challenge(site, server):
    assert probe(site, server, page(f"{NOINDEX}Look for _cf_chl_opt.")) == ("pass", False)


def test_a_cached_copy_with_the_old_title_is_not_reverted(site, server):
    site.commit({POST: f"# The old title\n\n{PROSE}\n"})
    server.routes["/post"] = page(f"{MENU}<h1>The old title</h1>{PROSE}", "The old title")
    look = {"name": "page", "url": f"{server.url}/post", "title": "Newer", "timeout": "1ms"}
    edit = step("edit", f"printf '# Newer\\n\\n{PROSE}\\n' > {POST}")
    run = site.workflow(on_failure="revert", draft=[edit], probes=[look]).run()
    assert "from before this commit" in run.failed_at("page", 3).failure["next"]


@pytest.mark.parametrize(
    ("markup", "vendor"),
    [
        ('<div id="sec-if-cpt-container"></div>', "Akamai"),
        ("<script>window.gokuProps = {}</script>", "AWS WAF"),
        (f'{NOINDEX}\n<script src="/_Incapsula_Resource?SWJIYLWA=1"></script>', "Imperva"),
        ('<script src="https://ct.captcha-delivery.com/c.js"></script>', "DataDome"),
        ('<div id="px-captcha"></div>', "HUMAN"),
        ("The requested URL was rejected. Your support ID is 1", "F5"),
        ("<script>var sucuri_cloudproxy_js = ''</script>", "Sucuri"),
        ('<meta http-equiv="refresh" content="0;/.well-known/sgcaptcha/?r=%2F">', "SiteGround"),
        ('<script id="anubis_challenge" type="application/json">{}</script>', "Anubis"),
        ("<title>Vercel Security Checkpoint</title>", "Vercel"),
        # These come with every page of a site that is behind the vendor.
        ('<script src="/cdn-cgi/challenge-platform/scripts/jsd/main.js"></script>', None),
        ('<p>Hello<script src="/_Incapsula_Resource?SWJIYLWA=1"></script>', None),
    ],
)
def test_the_common_vendors_walls_are_known(markup, vendor):
    response = Response("https://blog.example/post", 200, {}, markup.encode())
    wall = walls.known_wall(response, Page(response.body, "text/html"))
    assert vendor in wall if vendor else wall is None


@pytest.mark.parametrize(
    ("target", "options", "result", "reverted"),
    [
        (page(PROSE), {}, "pass", False),
        (Reply("", 404), {"title": None}, "fail", True),
        (Reply("", 404), {"title": "Redirecting"}, "pass", False),
        (refresh("/post"), {}, "inconclusive", False),
    ],
)
def test_a_meta_refresh_is_a_redirect(site, server, target, options, result, reverted):
    server.routes["/posts/day2"] = target
    assert probe(site, server, refresh("/posts/day2"), **options) == (result, reverted)


def test_a_refresh_takes_no_header_to_another_origin(site, server):
    with Server() as other:
        other.routes["*"], server.routes["/next"] = page(PROSE), refresh(other.url)
        first = Reply("", headers={"refresh": "0; url=next"})
        assert probe(site, server, first, headers={"x-key": "abc"}) == ("pass", False)
    sent = ["x-key" in each.headers for each in server.requests + other.requests]
    assert sent == [True, True, False]


@pytest.mark.parametrize(
    ("content", "target"),
    [
        ("0;URL='/b?c=1'", "https://blog.example/b?c=1"),
        ("2.5, b", "https://blog.example/b"),
        ("600; url=/b", None),
        ("0; url=#top", None),
        ("5", None),
        ("0; url=mailto:ann@blog.example", None),
        ("0; url=http://[", None),
    ],
)
def test_which_refreshes_are_redirects(content, target):
    assert refresh_target("https://blog.example/a", content) == target


def test_a_refresh_for_browsers_without_script_is_not_followed():
    markup = b'<head><noscript><meta http-equiv="refresh" content="0; url=/b"></noscript>'
    assert Page(markup, "text/html").refresh is None


def test_a_linked_image_and_a_declared_charset_do_not_fail_a_fresh_page(site, server):
    text = "[![A heron](/img/small.png)](/img/large.png) 朱镕基 saw it."
    body = '<meta charset="gb2312"><a href="/img/large.png"><img></a> 朱镕基 saw it.'
    server.routes["/post"] = Reply(body.encode("gbk"), headers={"content-type": "text/html"})
    look = {"name": "page", "url": f"{server.url}/post", "fresh": True, "timeout": "1ms"}
    run = site.workflow(draft=[step("write", f"echo '{text}' > {POST}")], probes=[look]).run()
    assert run.ended("success").evidence("page")["assertions"][-1]["expected"] == ["朱镕基 saw it."]
