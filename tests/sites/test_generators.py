"""Real generators build, a host serves what the remote holds, and the probe reads the real page."""

import pytest
from harness.hosts import BuildingHost
from harness.sites import step, write

TITLE = 'Don\'t "push" & pray -- 하루 🎉'
BODY = """\
It's the *first* night... "Quoted" words -- and [a link](https://example.com/a_b), with `code`.
A line break  \nfollows, then 1/2 of AT&T (c) 2027 :smile: and a note.[^1]

## A heading {#own-id}

1. First item
2. 두 번째 항목입니다

| Tool | Verdict |
|---|---|
| cron | publishes twice |

> A quotation, with <kbd>Ctrl</kbd> in it.

<div class="note">Hugo leaves this block out.</div>

```sh
echo "not prose"
```

![A chart](https://example.com/chart.png)

[^1]: The footnote.
"""


def publishing(site, host, build, page, route, **keys):
    return site.workflow(
        timezone="Asia/Seoul",
        vars={"title": TITLE},
        draft=[
            {"name": "day", "uses": "series", "pattern": keys.pop("pattern")},
            {
                "name": "post",
                "uses": "template",
                "template": "post.j2",
                "to": "{{ steps.day.path }}",
            },
        ],
        checks=[
            step("build", build),
            {"name": "built", "uses": "output", "path": page, "contains": "{{ steps.post.title }}"},
        ],
        deploy={"uses": "version_url", "url": f"{host.url}/version.txt", "interval": "20ms"},
        probes=[
            {
                "name": "page",
                "url": host.url + route,
                "title": "{{ steps.post.title }}",
                "fresh": True,
                "timeout": "1s",
            }
        ],
        **keys,
    )


@pytest.fixture
def hugo(site):
    layout = "<!doctype html><meta charset=utf-8><title>{{ .Title }} | Blog</title>{{ .Content }}"
    config = 'baseURL = "/"\nenableEmoji = true\ndisableKinds = ["taxonomy", "term"]\n'
    site.commit(
        {"hugo.toml": config, "layouts/_default/single.html": layout, "content/index.md": None}
    )
    with BuildingHost(site, "hugo --minify", "public") as host:

        def dated(date):
            head = f"---\ntitle: {{{{ vars.title | yaml }}}}\ndate: {date}\n---\n"
            write(site.project, {"post.j2": head + BODY})
            route = "/posts/day{{ steps.day.next }}/"
            pattern = "content/posts/day{n}.md"
            return publishing(site, host, "hugo --minify", f"public{route}", route, pattern=pattern)

        yield dated


@pytest.mark.needs("hugo")
def test_publishing_to_hugo(hugo):
    site = hugo("{{ run.time }}")
    for day in (1, 2):
        run = site.run().ended("success")
        assert run.evidence("page")["final_url"].endswith(f"/posts/day{day}/")
        assert [each["state"] for each in run.evidence("deploy")["states"]] == ["running", "done"]
        assert "두 번째 항목입니다" in (run.folder / run.evidence("page")["body"]).read_text()
    assert set(run.verification.values()) == {"pass"}


@pytest.mark.needs("hugo")
def test_a_post_that_hugo_leaves_out_for_its_date_stops_at_output(hugo):
    site = hugo("{{ run.time[:19] }}")  # Seoul's time, which Hugo takes for UTC.
    tip = site.tip
    run = site.run().failed_at("built")
    assert (run.verification["build"], site.tip) == ("pass", tip)
    assert "dated after the builder's clock" in run.failure["next"]


@pytest.mark.needs("mkdocs")
def test_publishing_to_mkdocs(site):
    config = "site_name: Notes\ndocs_dir: content\nsite_dir: public\n"
    config += "markdown_extensions: [smarty, attr_list, footnotes]\n"
    site.commit({"mkdocs.yml": config})
    write(site.project, {"post.j2": "# {{ vars.title }}\n\n" + BODY})
    with BuildingHost(site, "mkdocs build", "public") as host:
        build, pattern = "mkdocs build --strict", "content/day{n}.md"
        publishing(site, host, build, "public/day1/index.html", "/day1/", pattern=pattern)
        run = site.run().ended("success")
    assert set(run.verification.values()) == {"pass"}
    assert run.evidence("page")["assertions"][-1]["file"] == "content/day1.md"
    assert host.paths.count("/day1/") == 1
