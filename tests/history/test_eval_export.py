"""`eval --export`."""

import json
import random
import re
import shutil
import string

import pytest
from harness.command import ROOT
from harness.models import ENV, KEY, Model
from harness.nights import LINT, SAY, ids, night, nightly
from harness.sites import NEXT_DAY, git, write

RELEASES = sorted((ROOT / "tests/promises/releases").iterdir())


def exported(site, *args, key="post", **options):
    """Oldest first."""
    done = site.gatepress("eval", key, "--export", "-", *args, **options)
    assert done.code == 0, done
    return [json.loads(line) for line in done.out.splitlines()][::-1]


def test_a_line_has_the_whole_night_and_the_manual_has_each_field(site, server):
    model = Model(server, "# BAD", "# Long\u2028one", "# 짧은 글")
    write(site.project, {"prompt.j2": "Write on {{ vars.topic }}.", "bad.md": "BAD\n"})
    write(site.project, {"good.md": "# Edited\n"})
    draft = [NEXT_DAY[0], model.step(to="{{ steps.day.path }}")]
    nightly(site, draft=draft, repair=1, review="manual")
    site.gatepress("memory", "add", "No clichés.", "--category", "prohibition")
    run_id = site.run("--var", "topic=tides", env=ENV).ended("waiting", 4).json["run_id"]
    site.gatepress("reject", run_id, "--feedback", "Shorter, please.", env=ENV)
    for name in ("good.md", "bad.md"):
        site.gatepress("edit", run_id, "--from", name, env=ENV)
    assert site.gatepress("approve", run_id, env=ENV).code == 0

    [line] = exported(site)
    assert (line["run_id"], line["outcome"]) == (run_id, "success")
    assert (line["variables"], line["rules"][0]["text"]) == ({"topic": "tides"}, "No clichés.")
    assert line["messages"] == [
        *model.asked[-1]["messages"],
        {"role": "assistant", "content": "# 짧은 글"},
    ]
    assert [(d["cause"], d["verdict"], d["files"][0]["content"]) for d in line["drafts"]] == [
        ("first", "fail", "# BAD\n"),
        ("repair", "pass", "# Long\u2028one\n"),
        ("feedback", "pass", "# 짧은 글\n"),
        ("edit", "pass", "# Edited\n"),
        ("edit", "fail", "BAD\n"),
    ]
    [failed] = [gate for gate in line["drafts"][0]["gates"] if gate["result"] == "fail"]
    assert (failed["name"], "no bad words" in failed["message"]) == ("lint", True)
    assert line["files"] == [{"path": "content/day1.md", "content": "# Edited\n"}]
    git(site.checkout, "checkout", "-q", line["base"])
    git(site.checkout, "apply", input=line["patch"])
    assert (site.checkout / "content/day1.md").read_text() == "# Edited\n"
    gates = {gate["name"]: gate["result"] for gate in line["gates"]}
    assert gates == site.traces()[-1]["verification"]
    assert [each["check"] for each in line["repairs"]] == ["lint", None]
    assert [(each["approved"], each["feedback"]) for each in line["reviews"]] == [
        (False, "Shorter, please."),
        (True, None),
    ]
    assert [bool(each["refused"]) for each in line["edits"]] == [False, True]
    assert line["usage"] == {"input_tokens": 33, "output_tokens": 21, "cost": None}

    named = re.findall(r"`(\w+)`", (ROOT / "docs/eval.md").read_text())
    lists = ("conversations", "drafts", "files", "gates", "repairs", "reviews", "edits")
    assert {*line, *(key for each in lists for key in line[each][0])} <= {*named}


def test_secrets_stay_masked_also_one_that_was_declared_later_or_never(site, server):
    token = "ghp_" + "".join(random.Random(7).choices(string.ascii_letters + string.digits, k=36))
    model = Model(server, f"# Keys\n\n{KEY} and opensesame42", f"# Keys\n\nUse {token} today.")
    write(site.project, {"prompt.j2": "Write."})
    site.workflow(draft=[model.step()])
    for _ in range(2):
        site.run(env=ENV).failed_at("secrets")
    site.workflow(draft=[model.step()], secrets=["LATER"])
    text = json.dumps(exported(site, env={"LATER": "opensesame42"}))
    assert "***MODEL_KEY*** and ***LATER***" in text
    assert [each for each in (KEY, "opensesame42", token) if each in text] == []


def test_damaged_runs_are_named_and_a_bad_path_loses_nothing(site):
    write(site.project, {"task.j2": "Say something.", "empty/.keep": ""})
    nightly(site, draft=[NEXT_DAY[0], SAY | {"prompt": "task.j2"}], checks=[LINT])
    assert site.gatepress("eval", "post", "--export", "out.jsonl").code == 1
    runs = [night(site, words) for words in ("BAD", "One", "Two", "Three", "Four")]
    night(site, "Five", "--dry-run").ended("dry_run")
    runs[1].artifacts("patch")[0].write_text("Changed")
    for run, damage in ((runs[2], lambda lines: lines[1:]), (runs[3], lambda lines: lines[:-9])):
        file = run.folder / "events.jsonl"
        file.write_text("".join(damage(file.read_text().splitlines(keepends=True))))
    done = site.gatepress("eval", "post", "--export", "out.jsonl", "--json")
    assert (done.code, done.json["nights"]) == (0, 2)
    assert [each["run_id"] for each in done.json["left_out"]] == ids(runs)[3:0:-1]
    assert all(run_id in done.err for run_id in ids(runs)[1:4])
    newest, oldest = map(json.loads, (site.project / "out.jsonl").read_text().splitlines())
    assert (oldest["failure"]["step"], oldest["drafts"][0]["verdict"]) == ("lint", "fail")
    assert newest["messages"] == [{"role": "user", "content": "Say something."}]

    def everything():
        return {p: p.read_bytes() for p in site.project.rglob("*") if p.is_file()}

    before = everything()
    for path in ("workflows.yaml", "empty", "no/out.jsonl", runs[0].folder / "x.jsonl"):
        assert site.gatepress("eval", "post", "--export", path).code == 2
    assert site.gatepress("eval", "psot", "--export", "out.jsonl").code == 2
    assert site.gatepress("eval", "post", "--export", "out.jsonl", "--redraft").code == 2
    assert everything() == before
    assert site.gatepress("eval", "post", "--export", "out.jsonl", "--limit", "1").code == 0
    assert json.loads((site.project / "out.jsonl").read_text()) == newest


@pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)
def test_the_runs_of_a_release_export(site, release):
    shutil.copytree(release / "files/project", site.project, dirs_exist_ok=True)
    [finished] = [e for e in exported(site, key="finished") if e["outcome"] == "success"]
    [post] = finished["files"]
    assert post["content"].splitlines()[-1] in finished["patch"]
    assert [each["verdict"] for each in finished["drafts"]] == ["pass"]
    failed = exported(site, key="failed")[0]
    assert [each["role"] for each in failed["messages"]] == ["system", "user", "assistant"]
    assert (failed["usage"]["input_tokens"], failed["gates"][0]["result"]) == (11, "fail")
    failed_folder = site.project / "traces/failed" / failed["run_id"]
    (failed_folder / "messages.jsonl").write_text("")
    done = site.gatepress("eval", "failed", "--export", "-")
    assert (failed["run_id"] in done.out, "messages.jsonl is missing" in done.err) == (False, True)


def test_a_credential_that_a_person_typed_is_masked_and_a_revert_is_named(site):
    letters = string.ascii_letters + string.digits
    tokens = ["ghp_" + "".join(random.Random(n).choices(letters, k=36)) for n in (1, 2, 3)]
    write(site.project, {"edited.md": f"Use {tokens[1]} today.\n"})
    nightly(site, review="manual", repair=1)
    run_id = night(site, "One", "--var", f"topic={tokens[0]}").ended("waiting", 4).json["run_id"]
    site.gatepress("edit", run_id, "--from", "edited.md")
    site.gatepress("reject", run_id, "--feedback", f"Mine is {tokens[2]}", env={"SAY": "Two"})
    assert site.gatepress("approve", run_id).code == 0
    revert = site.gatepress("revert", run_id, "--json").json["run_id"]
    [line], report = exported(site), site.gatepress("show", run_id, "--markdown").out
    assert (line["outcome"], line["reverted_by"]) == ("success", revert)
    assert line["edits"][0]["text"].startswith("Use ***GITHUB_PAT")
    assert "Mine is `***GITHUB_PAT" in report
    assert [each for each in tokens if each in f"{line}{report}"] == []
