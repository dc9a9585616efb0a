import os
import pty
import re
import subprocess
from contextlib import suppress
from xml.etree import ElementTree

import pytest
from harness.command import BIN, Started, gatepress
from harness.sites import step, write

from gatepress import __version__

OK = {"checks": [step("ok", "true")]}


def test_run_workflow_is_run(site):
    site.workflow()
    Started([BIN / "run-workflow", "post", "--json"], site.project).finish().ended("success")


@pytest.mark.parametrize("program", ["gatepress", "run-workflow"])
def test_version(site, program):
    assert (
        Started([BIN / program, "--version"], site.root).finish().out
        == f"gatepress {__version__}\n"
    )


def test_the_file_comes_from_a_flag_or_the_environment(site):
    file = site.workflow(repo={"path": "../site"}).project / "workflows.yaml"
    assert gatepress("run", "post", "-f", file, cwd="/").code == 0
    assert len(gatepress("list", "--json", cwd="/", env={"GATEPRESS_FILE": str(file)}).json) == 1


def test_every_error_comes_at_once_and_nothing_runs(site):
    text = "workflows:\n  post:\n    titel: x\n    checks:\n"
    text += "    - {name: a, run: touch ran, timeout: 9}\n"
    write(site.project, {"workflows.yaml": text})
    for command in (["validate"], ["run", "post"]):
        done = site.gatepress(*command)
        assert (done.code, done.out) == (2, "")
        assert done.err.splitlines() == [
            'workflows.yaml:3: workflows.post.titel: unknown key. Did you mean "title"?',
            'workflows.yaml:5: workflows.post.checks[0].timeout: "9" is not a duration. '
            'Try "9s"; units are ms, s, m, h and d.',
            "2 errors; nothing was run.",
        ]
    assert [each["line"] for each in site.gatepress("validate", "--json").json["errors"]] == [3, 5]
    assert os.listdir(site.project) == ["workflows.yaml"]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["run"], "has: post"),
        (["run", "post", "--all"], "Name one workflow"),
        (["run", "psot"], 'Did you mean "post"?'),
        (["run", "post", "--var", "x"], "NAME=VALUE"),
        (["run", "post", "--skip", "write"], "Add --dry-run"),
        (["run", "post", "--base", "HEAD"], "Add --dry-run"),
        (["run", "post", "--dry-run", "--skip", "wirte"], 'Did you mean "write"?'),
        (["run", "post", "--junit", "workflows.yaml/x"], "--junit"),
        (["run", "post", "--nope"], "--nope"),
        (["run", "post", "-f", "absent.yaml"], "absent.yaml does not exist"),
        (["validate", "-f", "."], "cannot be read"),
        (["show", "last"], "no runs"),
        (["nope"], "No such command"),
    ],
)
def test_bad_usage_exits_2(site, args, said):
    done = site.workflow().gatepress(*args, "--json")
    assert (done.code, site.subjects) == (2, [])
    assert said in done.err
    assert said in done.json["error"]


def test_all_runs_every_workflow_and_gives_the_worst_code(site):
    late = site.definition(probes=[step("no", "false")])
    site.workflows(a={"checks": [step("no", "false")]}, b=late, c=OK)
    done = site.gatepress("run", "--all", "--json")
    assert ([trace["outcome"] for trace in done.json], done.code) == (
        ["failed", "failed", "success"],
        3,
    )


def test_var_overrides_the_files_value(site):
    site.workflows(post={"vars": {"a": "1"}, "checks": [step("echo", ["echo", "{{ vars.a }}"])]})
    run = site.run("--var", "a=x=y")
    assert (run.evidence("echo")["output_tail"], run.trace["intent"]["inputs"]) == (
        "x=y",
        {"a": "x=y"},
    )


def test_junit_has_a_case_for_each_step(site):
    noisy = step("lint", r"printf '\033[31m<bad> & \001\n'; exit 1")
    site.workflow(checks=[noisy, step("build", "true")]).run("--junit", "out/report.xml")
    [suite] = ElementTree.parse(site.project / "out/report.xml").getroot()
    assert (suite.get("failures"), suite.get("skipped")) == ("1", "2")
    assert "<bad> &" in suite.find("testcase[@name='lint']/failure").get("message")


def test_without_a_terminal_progress_is_plain_lines_on_stderr(site):
    site.workflow(title="하루", checks=[step("lint", r"printf '\033[31mred\n한글\n'; exit 1")])
    done = site.gatepress("run", "post", env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    assert not re.search("[\x1b\r]", done.out + done.err)
    assert re.search(r"^  fail +lint +\S+  `printf", done.err, re.MULTILINE)
    assert [line.partition(":")[0] for line in done.out.splitlines()] == ["failed", "next", "trace"]


def test_a_terminal_shows_what_the_run_waits_for(site):
    seen = site.root / "seen"
    site.workflow(deploy={"run": f"test -e {seen} || exit 75", "interval": "20ms"})
    terminal, device = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process = subprocess.Popen(
        [BIN / "run-workflow", "post"], cwd=site.project, stdout=device, stderr=device, env=env
    )
    os.close(device)
    screen = b""
    with suppress(OSError):
        while chunk := os.read(terminal, 4096):
            screen += chunk
            if len(set(re.findall(rb"deploy +(\S+)  Waiting for \w{7}", screen))) > 1:
                seen.touch()
    os.close(terminal)
    assert process.wait() == 0
    assert b"\x1b[32msuccess" in screen


def test_a_closed_pipe_does_not_stop_a_publish(site):
    site.workflow()
    subprocess.run(f"{BIN}/run-workflow post 2>&1 | true", shell=True, cwd=site.project, check=True)
    assert site.gatepress("list", "--json").json[0]["outcome"] == "success"


def test_a_state_folder_that_cannot_be_made_is_named(site):
    done = site.workflow().run(env={"GATEPRESS_HOME": str(site.project / "workflows.yaml/x")})
    assert (done.code, "GATEPRESS_HOME" in done.err) == (1, True)


def test_the_state_folder_defaults_to_the_users_own(site, home):
    run = site.workflow().run(env={"GATEPRESS_HOME": None})
    assert run.trace["scope"]["worktree"].startswith(str(home))


@pytest.mark.parametrize("what", ["workflow", "trace"])
def test_schemas_need_no_project(site, what):
    assert what in gatepress("schema", what, cwd=site.root).json["title"].lower()
