"""`series` and `template`."""

import codecs
from datetime import datetime

import pytest
from harness.sites import POST, step, write

from gatepress import clock
from gatepress.engine.plan import make_plan
from gatepress.workflow.loader import load

TEMPLATE = {"name": "post", "uses": "template", "template": "post.j2", "to": POST}


def series(**keys):
    return {"name": "day", "uses": "series", "pattern": "content/day{n}.md", **keys}


def numbered(site, **keys):
    write(
        site.project, {"post.j2": "After {{ steps.day.previous }}: {{ steps.day.previous_text }}."}
    )
    return site.workflow(draft=[series(**keys), TEMPLATE | {"to": "{{ steps.day.path }}"}])


def test_a_series_counts_by_number_and_gives_the_previous_post(site):
    site.commit({"content/day9.md": "Nine", "content/day13.md": "Last", "content/day20b.md": ""})
    run = numbered(site).run().ended("success")
    assert site.published("content/day14.md") == "After content/day13.md: Last."
    assert {"name": "latest post", "value": "content/day13.md"} in run.trace["sources"]


@pytest.mark.parametrize(
    ("keys", "path"),
    [
        ({"start": 7, "width": 3}, "content/day007.md"),
        ({"pattern": "content/[a]/{n}/part{n}.md"}, "content/[a]/1/part1.md"),
    ],
)
def test_a_series_starts_as_told(site, keys, path):
    assert numbered(site, **keys).run().ended("success").trace["scope"]["files"] == [path]


def test_a_series_stops_at_its_cap(site):
    site.commit({"content/day1.md": "One"})
    numbered(site, max=2).run().ended("success")
    assert "max" in site.run().ended("skipped").trace["summary"]
    assert "content/day3.md" not in site.files


def test_on_empty_continue_skips_only_the_series(site):
    site.workflow(draft=[series(max=0, on_empty="continue"), step("other", f"echo x > {POST}")])
    assert site.run().ended("success").results("day") == ["skipped"]


def test_a_template_overwrites_only_when_told(site):
    site.commit({POST: "Old\n"})
    write(site.project, {"post.j2": "New\n"})
    run = site.workflow(draft=[TEMPLATE]).run().failed_at("post")
    assert "overwrite: true" in run.failure["next"]
    site.workflow(draft=[TEMPLATE | {"overwrite": True}]).run().ended("success")
    assert site.published(POST) == "New"


@pytest.mark.parametrize("to", ["../outside.md", "/tmp/x.md", ".git/hooks/x", "content/out/x.md"])
def test_a_rendered_path_cannot_leave_the_site(site, to):
    (site.checkout / "content/out").symlink_to(site.project)
    site.commit({})
    write(site.project, {"post.j2": "x"})
    site.workflow(draft=[TEMPLATE | {"to": "{{ vars.to }}"}])
    assert to in site.run("--var", f"to={to}").failed_at("post").failure["message"]
    assert not (site.project / "x.md").exists()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    ],
)
def test_a_template_means_the_same_however_it_was_saved(site, save):
    write(site.project, {"post.j2": save("---\ntitle: 하루 {{ 1 + 1 }}\n---\n\nCafé\n")})
    run = site.workflow(draft=[TEMPLATE]).run().ended("success")
    assert run.artifacts("draft")[0].read_bytes() == "---\ntitle: 하루 2\n---\n\nCafé\n".encode()
    assert run.evidence("post")["title"] == "하루 2"


def test_a_mistake_met_while_rendering_names_the_templates_line(site):
    write(site.project, {"post.j2": "Fine\n{{ vars.topci }}\n"})
    run = site.workflow(vars={"topic": "x"}, draft=[TEMPLATE]).run().failed_at("post")
    assert run.failure["message"] == 'post.j2:2: there is no "topci" (the keys are: topic).'


def test_four_in_seoul_has_seouls_date_and_offset(site, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: datetime.fromisoformat("2027-03-01T19:00:00+00:00"))
    project = load(site.workflow(timezone="Asia/Seoul").project / "workflows.yaml")
    assert make_plan(project, "post").time == "2027-03-02T04:00:00+09:00"


def test_run_date_and_time_are_in_the_workflows_zone(site):
    write(site.project, {"post.j2": "{{ run.date }} {{ run.time }}"})
    site.workflow(timezone="Pacific/Kiritimati", draft=[TEMPLATE]).run(env={"TZ": "UTC"})
    date, time = site.published(POST).split()
    assert (time[:10], time[-6:]) == (date, "+14:00")


def test_a_template_that_never_ends_meets_its_timeout(site):
    write(site.project, {"post.j2": "{% for a in range(99999) %}" * 2 + "{% endfor %}" * 2})
    run = site.workflow(draft=[TEMPLATE | {"timeout": "200ms"}]).run().failed_at("post")
    assert "not rendered within 200ms" in run.failure["message"]
