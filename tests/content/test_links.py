import threading

import pytest
from harness.hosts import Reply, Server
from harness.judging import assert_found, findings, judged, posts
from harness.sites import step

SITE = {
    "content/posts/old.md": (
        "---\ntitle: Old\n---\n## What's *new* in `v1.2`?\n## 두 번째\n## "
        "Twice\n## Twice\n## Own {#mine}\n"
    ),
    "content/posts/2020-01-05-dated.md": "---\nslug: renamed\n---\nText\n",
    "content/posts/trip/index.md": "# Trip\n",
    "static/files/a b.pdf": "x",
    "content/index.md": None,
}
GOOD = {
    "routes": (
        "[a](/posts/old/) [b](old.md) [c](../trip/) [d](/) [e](</files/a b.pdf>) "
        "[f](/files/a%20b.pdf#page=2) [g](/posts/old/?q=1)"
    ),
    "anchors": (
        "## Here\n[a](#here) [b](old.md#whats-new-in-v12) [c](/posts/old/#두-번째) "
        "[d](old.md#twice-1) [e](old.md#mine) [f](#) x[^1] [g](#fn:1)\n\n[^1]: Note"
    ),
    "code": (
        "`[a](/no)`\n\n```\n[b](/no)\n```\n\n    [c](/no)\n\n<!-- [d](/no) "
        "-->\n$$f[x](y)$$ $g[x](y)$ \\(a[i](t)\\)"
    ),
    "elsewhere": '[a](https://example.invalid/) [b](mailto:a@example.com) <a href="tel:1">c</a> [d](https://blog.example/posts/old/)',
}
BAD = {
    "page": ("Text\nand [a](/posts/nope/)", '2: the link "/posts/nope/" leads to nothing'),
    "file": ("---\ntitle: A\n---\n\n[a](nope.md)", "5: the link"),
    "image": ("![a](/nope.png)", "the image"),
    "html": ('<p><img src="nope.png"></p>', "the image"),
    "reference": ("[a][1]\n\n[1]: /nope/", "/nope/"),
    "table": ("| a |\n|---|\n| [b](/nope/) |", "3: the link"),
    "own": ("## Here\n[a](#there)", "names an anchor"),
    "case": ("## Here\n[a](#Here)", "names an anchor"),
    "other": ("[a](old.md#gone)", "content/posts/old.md lacks"),
    "outside": ("[a](../../../../../../../../../etc/passwd)", "leads to nothing"),
    "bare": ("[a](www.example.com)", "leads to nothing"),
    "absolute": ("[a](https://blog.example/nope/)", "leads to nothing"),
}
EVERY = posts(GOOD | {name: text for name, (text, _) in BAD.items()})
WANTED = {name: words for name, (_, words) in BAD.items()}


def test_by_the_sources_a_route_that_needs_a_build_only_warns(site):
    site.commit(SITE)
    unsure = {
        "dated": "[a](/2020/01/renamed/) [b](/tags/x/)",
        "computed": '[a]({{< ref "x" >}}) [b]({{site.url}}/x) [c](/app/x)',
    }
    run = judged(
        site, EVERY | posts(unsure), "links", base_url="https://blog.example", ignore="/app/*"
    )
    assert_found(findings(run.failed_at("gate")), WANTED)
    assert_found(findings(run, "warnings"), {"dated": "/tags/x/"})


@pytest.mark.needs("hugo")
def test_after_a_real_build_its_pages_decide(site):
    layouts = {
        "hugo.toml": "",
        "layouts/single.html": "{{ .Content }}",
        "layouts/home.html": "Home",
    }
    layouts["hugo.toml"] = "[markup.goldmark.renderHooks.link]\nuseEmbedded = 'always'\n"
    site.commit(SITE | layouts | posts({"unready": "---\ndraft: true\n---\n"}))
    more = {
        "slug": "[a](/posts/renamed/) [b](../renamed/)",
        "early": "[a](/posts/unready/)",
        "guess": "[a](/2020/01/renamed/)",
    }
    run = judged(
        site,
        EVERY | posts(more),
        "links",
        before=[step("build", "hugo")],
        base_url="https://blog.example",
    )
    assert run.evidence("gate")["built"] == "public"
    wanted = WANTED | {"early": "leads to nothing", "guess": "leads to nothing"}
    del wanted["html"]  # Hugo leaves it out of the page.
    wanted["code"] = 'the link "y"'  # And without `passthrough`, it finds a link in mathematics.
    assert_found(findings(run), wanted | {"other": "posts/old/index.html lacks"})
    assert findings(run, "warnings") == {}


def test_external_links_are_asked_together_and_a_refusal_only_warns(site, server):
    together = threading.Barrier(4, timeout=20)
    server.routes = {f"/slow{n}": lambda _: Reply(str(together.wait())) for n in range(4)}
    server.routes |= {f"/{status}": Reply("", status) for status in (403, 429, 500, 410)}
    server.routes |= {
        "/flaky": [Reply("", 502), Reply()],
        "/moved": Reply("", 301, {"location": "/huge"}),
    }
    server.routes["/huge"] = lambda _: Reply(b"x" * 2**20 for _ in range(30))
    names = [path[1:] for path in server.routes] + ["404"]
    files = posts({name: f"[a]({server.url}/{name}) <{server.url}/{name}#again>" for name in names})
    assert (judged(site, files, "links").verification["gate"], server.requests) == ("pass", [])
    run = judged(site, files, "links", external=True, interval="10ms").failed_at("gate")
    assert findings(run).keys() == {"404", "410"}
    assert findings(run, "warnings").keys() == {"403", "429", "500"}
    assert server.paths.count("/404") == 1


def test_a_host_that_cannot_be_reached_is_inconclusive(site):
    with Server() as closed:
        pass
    run = judged(site, posts({"a": f"<{closed.url}/>"}), "links", external=True, interval="10ms")
    assert run.verification["gate"] == "inconclusive"


@pytest.mark.needs("hugo")
def test_a_source_or_an_earlier_build_does_not_vouch_for_a_link(site):
    layouts = {
        "hugo.toml": "",
        "layouts/single.html": "{{ .Content }}",
        "layouts/home.html": "Home",
    }
    site.commit(SITE | layouts | {"content/posts/pic.png": "x", "assets/a.png": "x"})
    build = [step("build", "hugo --minify")]
    judged(site, posts({"stale": "[a](/posts/old/)"}), "links", before=build).ended("dry_run")
    site.commit({"content/posts/old.md": None})
    wrong = {
        "beside": "![a](pic.png)",
        "asset": "![a](/a.png)",
        "source": "[a](trip/index.md)",
        "level": "[a](trip/)",
        "config": "[a](/hugo.toml)",
    }
    run = judged(site, posts(wrong | {"right": "[a](../trip/)"}), "links", before=build)
    assert findings(run).keys() == {*wrong, "stale"}


@pytest.mark.needs("mkdocs")
def test_a_site_below_its_hosts_root(site):
    site.commit(
        {"mkdocs.yml": "site_name: A\ndocs_dir: content\n", "content/posts/one.md": "# One"}
    )
    files = posts(
        {
            "right": "[a](one.md) [b](/sub/posts/one/)",
            "root": "[a](/posts/one/)",
            "other": "[a](/shop/)",
        }
    )
    run = judged(
        site,
        files,
        "links",
        before=[step("build", "mkdocs build")],
        base_url="https://a.example/sub/",
    )
    assert (findings(run).keys(), findings(run, "warnings").keys()) == ({"root"}, {"other"})


def test_by_the_sources_a_site_may_lie_in_any_folder(site):
    site.commit(
        {
            "website/static/files/map.pdf": "x",
            "website/content/blog/first.md": "# First\n",
            "apps/web/public/img/a.png": "x",
            ".gitignore": "",
            "assets/there.pdf": "x",
        }
    )
    bodies = {
        "right": "[a](/files/map.pdf) [b](@/blog/first.md) ![c](/img/a.png) [sic] `[a][b]` m[i][j] "
        "[1][2] \\[a\\]\\[b\\] [d]({{ site.baseurl }}/assets/there.pdf)",
        "file": "[a](/files/gone.pdf)",
        "zola": "[a](@/blog/gone.md)",
        "liquid": "[Map]({{ site.baseurl }}/assets/gone.pdf)",
        "label": "See [the first day][one].",
        "space": "![A heron](my heron.png)",
    }
    run = judged(site, {f"website/content/posts/{n}.md": b for n, b in bodies.items()}, "links")
    assert_found(findings(run), dict.fromkeys(("file", "zola", "liquid"), "gone"))
    assert findings(run, "warnings").keys() == {"label", "space"}
