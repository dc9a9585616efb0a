"""The recipes publish to a real Hugo site, as the page has them."""

import os
import re

import pytest
from harness.command import ROOT
from harness.feeds import item, rss
from harness.hosts import BuildingHost
from harness.models import KEY, Model
from harness.pictures import picture
from harness.sites import script, write

pytestmark = pytest.mark.needs("hugo")
PAGE = (ROOT / "docs/recipes.md").read_text()
LAYOUTS = {
    "hugo.toml": "[markup.goldmark.renderer]\nunsafe = true\n",
    "layouts/single.html": "<meta charset=utf-8><title>{{ .Title }}</title>{{ .Content }}",
    "layouts/home.html": (
        "<meta charset=utf-8>{{ range .Site.RegularPages }}<p>{{ .Title }}{{ end }}"
    ),
    "content/index.md": None,
}


@pytest.fixture
def recipe(site, server):
    site.commit(LAYOUTS)
    write(site.project, dict(re.findall(r"(?s)`(jobs/[\w.]+)`:\s+```jinja\n(.*?)```", PAGE)))
    with BuildingHost(site, "hugo", "public", polls=0) as host:

        def run(key, *changes, **options):
            text = re.search(rf"(?s)```yaml\n(workflows:\n  {key}:.*?)```", PAGE)[1]
            text = re.sub(r"https://(?:\w+\.example\.org|api\.openai\.com)", server.url, text)
            for old, new in (("https://example.com", host.url), *changes):
                text = text.replace(old, new)
            write(site.project, {"workflows.yaml": text})
            return site.gatepress("run", key, "--json", **options)

        yield run


def proved(run):
    assert set(run.ended("success").verification.values()) == {"pass"}
    return run


def test_a_scheduled_queue(site, recipe):
    post = "---\ntitle: {}\ndate: {}\ndraft: true\n---\n\nA day by the sea. ![Waves](waves.png)\n"
    site.commit(
        {
            "_queue/trip/index.md": post.format("Trip", "March 1, 2020"),
            "_queue/trip/waves.png": picture(),
            "_queue/later.md": post.format("Later", "2099-01-01"),
        }
    )
    assert proved(recipe("queue")).evidence("images")["inline"]["count"] == 1
    recipe("queue").ended("skipped")


def test_a_feed_digest(site, server, recipe):
    hostile = "{{< boom >}} [x](javascript:alert(1)) 1 < 2"
    server.routes = {
        "/rss.xml": rss(item(1, title=hostile, description="&lt;script&gt;x&lt;/script&gt;")),
        "/atom.xml": rss(item(2, link=None, description=None)),
    }
    run = proved(recipe("digest"))
    page = (run.folder / run.evidence("page")["body"]).read_text()
    assert ("{{&lt; boom &gt;}} [x](javascript" in page, "<script>" in page) == (True, False)
    recipe("digest").ended("skipped")


def test_a_model_written_series_with_a_cap(site, server, recipe):
    first = "---\ntitle: Commits\n---\n\nA commit is a saved state of your whole manuscript.\n"
    drafts = [
        first,
        first,
        "---\ntitle: Branches\n---\n\nTry another ending, as in [one](/git/lesson-1/). \n",
    ]
    Model(
        server, lambda said: '{"verdict": "pass"}' if said[0]["role"] == "system" else drafts.pop(0)
    )
    runs = [recipe("series", ("max: 30", "max: 2"), env={"OPENAI_API_KEY": KEY}) for _ in range(3)]
    assert [each["step"] for each in proved(runs[1]).trace["recovered"]] == ["duplicate"]
    assert ("complete" in runs[2].ended("skipped").trace["summary"], len(site.subjects)) == (
        True,
        3,
    )


def test_an_agents_cli(site, recipe):
    agent = """task=$(cat); mkdir -p content/posts; title=Owls; link=/nowhere/
    case "$task" in *nowhere*) link=/;; *Shorter*) link=/; title=Owl;; esac
    printf -- '---\\ntitle: %s\\ndate: 2020-01-01\\n---\\n\\nBy ear. [More](%s)\\n' \\
      $title $link > content/posts/owls.md"""
    script(site.root / "bin/your-agent", agent)
    env = {"PATH": f"{site.root}/bin:{os.environ['PATH']}", "AGENT_API_KEY": KEY}
    assert recipe("agent", env=env).ended("waiting", 4).results("links") == ["fail", "pass"]
    site.gatepress("reject", "last", "--feedback", "Shorter, please", "--json", env=env).ended(
        "waiting", 4
    )
    proved(site.gatepress("approve", "last", "--json", env=env))
    assert "title: Owl\n" in site.published("content/posts/owls.md")
