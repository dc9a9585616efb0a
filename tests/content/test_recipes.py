"""The recipes publish to a real Hugo site, as the page has them."""

import json
import os
import re

import pytest
from harness.agent_models import AgentModel, Read, Shell, Write
from harness.command import ROOT
from harness.feeds import item, rss
from harness.hosts import BuildingHost, Reply
from harness.models import KEY, Model, messages_of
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
            text = re.search(rf"```yaml\n(workflows:[^`]*\n  {key}:[^`]*)```", PAGE)[1]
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


@pytest.mark.needs("srt", "claude-agent-acp")
def test_a_whole_night_with_an_agent(site, server, recipe):
    first = "---\ntitle: Commits\ndate: 2020-01-01\n---\n\nA commit is a saved state.\n"
    script(site.checkout / "scripts/check-format", "! grep -rn '\t' content")
    script(site.checkout / "scripts/lint", "! grep -rn TODO content")
    site.commit({"content/study/day1.md": first})
    body = " ".join(f"Branch {number} holds another ending." for number in range(70))
    post = "---\ntitle: Branches\ndate: 2020-01-02\ncover: /study/day2-cover.svg\n---\n\n"
    post += f"{body}\n\n![Two branches](/study/day2-fork.svg)\n"
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="160" height="90"><path d="M0 0 {}"/></svg>'
    )
    path = "content/study/day2.md"
    AgentModel(
        server,
        Read("content/study/day1.md"),
        Write("static/study/day2-cover.svg", svg.format("9 9")),
        Write("static/study/day2-fork.svg", svg.format("5 5")),
        *(Write(path, f"{post}TODO\n"), Shell("git push"), "Written.", Write(path, post), "Fixed."),
        root=lambda: next(site.root.glob("state/*/gatepress-*")),
    )
    server.routes["/chat"] = Reply("")
    env = {"ANTHROPIC_API_KEY": KEY, "TEAM_CHAT": f"json{server.url.removeprefix('http')}/chat"}
    changes = [("agent: claude", f"agent: claude\n        base_url: {server.url}")]
    changes += [("max: 30", "max: 2")]
    run = recipe("night", *changes, env=env).ended("success")

    trace = run.trace
    assert "Read content/study/day1.md first" in messages_of(run)[0]["content"]
    assert {"name": "file", "value": "content/study/day1.md"} in trace["sources"]
    assert (len(trace["scope"]["files"]), len(run.artifacts("image"))) == (3, 4)
    assert set(run.verification.values()) == {"pass"}
    assert run.verification.keys() >= {"format", "lint", "build", "visual", "deploy", "page"}
    assert [each["step"] for each in trace["recovered"]] == ["lint"]
    assert run.attempts("page")[0]["state_change"]["before"].endswith("a reader can open it.")

    def briefed():
        recipe("briefing", *changes, env=env).ended("success")
        return json.loads(server.requests[-1].body)["message"]

    assert re.search(r"(?s)Published.*It cost \$0\.\d.*Repaired: .*" + trace["run_id"], briefed())
    assert briefed().strip() == "No run has ended since the last briefing."
    assert "complete" in recipe("night", *changes, env=env).ended("skipped").trace["summary"]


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
