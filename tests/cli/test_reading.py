"""`list`, `show` and `logs`."""

import re

import pytest
from harness.sites import POST, step


@pytest.fixture
def runs(site):
    failing = site.definition(intent="Post nightly", checks=[step("lint", "seq 50; exit 1")])
    site.workflows(post=failing, watch={"checks": [step("ok", "true")]})
    return site.gatepress("run", "--all", "--json").json


def test_list_is_newest_first_and_can_be_narrowed(site, runs):
    def listed(*args):
        rows = site.gatepress("list", "--json", *args).json
        return [(row["workflow_key"], row["outcome"]) for row in rows]

    assert listed() == [("watch", "success"), ("post", "failed")]
    assert (listed("post"), listed("--limit", "1")) == (listed()[1:], listed()[:1])
    assert re.match(rf"{runs[1]['run_id']} .* watch +success ", site.gatepress("list").out)


def test_show_reads_as_an_argument(site, runs):
    (site.project / "workflows.yaml").write_text("broken: [")
    shown = site.gatepress("show", runs[0]["run_id"][:-2]).out
    sections = dict(re.findall(r"^(\w+)\n((?:  .*\n)+)", shown, re.MULTILINE))
    assert " ".join(sections) == "Asked Read Decided Did Changed Proved Failed Next Evidence"
    assert "Post nightly" in sections["Asked"]
    assert POST in sections["Changed"]
    assert re.search(r"fail +lint", sections["Proved"])
    assert "The draft is kept" in sections["Next"]


def test_show_gives_a_steps_evidence_and_the_whole_trace(site, runs):
    assert "exit_code: 1" in site.gatepress("show", runs[0]["run_id"], "lint").out
    assert site.gatepress("show", "last", "--json").json == runs[1]


def test_logs_give_the_whole_output(site, runs):
    expected = "".join(f"{number}\n" for number in range(1, 51))
    assert site.gatepress("logs", runs[0]["run_id"], "lint").out == expected
    assert site.gatepress("logs", runs[0]["run_id"]).out == f"== lint\n{expected}"
    assert site.gatepress("logs", runs[0]["run_id"], "lint", "--json").json[0]["text"] == expected


def test_a_wrong_run_or_step_is_named(site, runs):
    for args, said in ((["2"], "several runs"), (["../x"], "No run id"), (["last", "ko"], '"ok"')):
        done = site.gatepress("show", *args)
        assert (done.code, said in done.err) == (2, True)


def test_a_damaged_run_is_reported_and_the_others_are_listed(site, runs):
    folder = site.project / "traces/post" / runs[0]["run_id"]
    (folder / "events.jsonl").write_text("garbage\n")
    done = site.gatepress("list", "--json")
    assert [row["workflow_key"] for row in done.json] == ["watch"]
    assert "events.jsonl:1: the journal is damaged" in done.err


def test_the_last_run_is_the_one_that_began_last_whatever_a_clock_once_said(site, clock):
    site.workflows(post={"checks": [step("ok", "true")]})
    site.run(env=clock.set("2026-03-01T04:00Z"))
    for time in ("2036-03-01T04:00Z", "2026-03-02T04:00Z"):
        latest = site.run(env=clock.set(time)).trace
        assert (
            site.gatepress("show", "last", "--json", env=clock.set("2026-03-02T05:00Z")).json[
                "run_id"
            ]
            == latest["run_id"]
        )
