import json
import os
import signal

import pytest
from harness.command import wait_for
from harness.sites import POST, WRITE_POST, is_alive, step, worktree_of, write

from gatepress.files import MIB
from gatepress.text.output import error_line


def reporting(name, document, **keys):
    return step(name, 'printf %s "$SAYS" > "$GATEPRESS_OUTPUT"', env={"SAYS": document}, **keys)


def says(name, **document):
    return reporting(name, json.dumps(document, indent=1))


def test_the_evidence_is_the_command_and_its_output(site):
    site.workflow(checks=[step("lint", "pwd; echo warning >&2", cwd="content", reason="Style")])
    run = site.run().ended("success")
    evidence = run.evidence("lint")
    assert evidence == {
        "command": "pwd; echo warning >&2",
        "cwd": "content",
        "exit_code": 0,
        "tree": run.trace["scope"]["tree"],
        "output_tail": f"{worktree_of(run)}/content\nwarning",
        "log": evidence["log"],
    }
    assert (run.folder / evidence["log"]).read_text() == evidence["output_tail"] + "\n"
    assert run.attempts("lint")[0]["reason"] == "Style"


def test_a_question_on_stdin_does_not_hang(site):
    site.workflow(setup=[step("install", "printf 'Continue? '; read answer || read a </dev/tty")])
    run = site.run().failed_at("install")
    assert run.classes == ("dependency_install", "requires_change", "no_file_changed")
    assert "Continue?" in run.evidence("install")["output_tail"]


@pytest.mark.parametrize("command", ["pnpm-absent build", ["pnpm-absent"], "env pnpm-absent"])
def test_a_missing_tool_is_named_with_the_path(site, command):
    run = site.workflow(checks=[step("build", command)]).run(env={"PATH": "/usr/bin:/bin"})
    message = run.failed_at("build").failure["message"]
    assert message == 'The tool "pnpm-absent" was not found on PATH (/usr/bin:/bin).'


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"run": ["./content/index.md"]}, "Permission denied"),
        ({"run": ["./tools/absent.sh"]}, "was not found"),
        ({"run": "true", "cwd": "absent"}, 'The folder "absent" does not exist'),
        ({"run": "kill -9 $$"}, "was killed"),
    ],
)
def test_a_command_that_cannot_run_says_why(site, keys, named):
    run = site.workflow(checks=[{"name": "check", **keys}]).run().failed_at("check")
    assert named in run.failure["message"]


def test_a_timeout_ends_the_whole_group(site):
    stubborn = f"(trap '' TERM; exec sleep 600) & echo $! > {site.root}/pid; echo Stuck; wait"
    run = site.workflow(checks=[step("slow", stubborn, timeout="1s")]).run().failed_at("slow")
    assert "timed out after 1s" in run.failure["message"]
    assert run.evidence("slow")["output_tail"] == "Stuck"
    assert not is_alive(int((site.root / "pid").read_text()))


def test_a_background_process_serves_later_steps_and_ends_with_the_run(site):
    site.workflow(
        setup=[step("serve", f"sleep 600 & echo $! > {site.root}/pid")],
        checks=[step("use", f"kill -0 $(cat {site.root}/pid)")],
    )
    site.run().ended("success")
    assert not is_alive(int((site.root / "pid").read_text()))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_step_and_the_run_as_interrupted(site, number):
    pid = site.root / "pid"
    site.workflow(checks=[step("slow", f"echo $$ > {pid}.new; mv {pid}.new {pid}; sleep 600")])
    started = site.start("run", "post", "--json")
    wait_for(pid.exists)
    run = started.signal(number).finish().ended("interrupted", 128 + number)
    assert not is_alive(int(pid.read_text()))
    assert (site.subjects, run.failure["step"]) == ([], "slow")


def test_a_command_sees_the_runs_variables_and_its_prompt(site):
    write(site.project, {"jobs/prompt.j2": "Write about {{ vars.topic }}."})
    shown = 'echo "$GATEPRESS_RUN_ID|$GATEPRESS_PROJECT|$GATEPRESS_DRY_RUN|$GATEPRESS_DATE"'
    agent = f'cat "$GATEPRESS_PROMPT" "$GATEPRESS_FEEDBACK" > {POST}; {shown}'
    site.workflow(vars={"topic": "owls"}, draft=[step("agent", agent, prompt="jobs/prompt.j2")])
    run = site.run().ended("success")
    trace = run.trace
    assert site.published(POST) == "Write about owls."
    expected = f"{trace['run_id']}|{site.project}||{trace['started_at'][:10]}"
    assert run.evidence("agent")["output_tail"] == expected


def test_a_list_in_an_argument_is_spread(site):
    site.workflow(
        draft=[step("write", "touch 'content/a b.md' content/-c.md content/한글.md")],
        checks=[step("each", ["printf", "[%s]", "{{ run.files }}"])],
    )
    shown = site.run().ended("success").evidence("each")["output_tail"]
    assert shown == "[content/-c.md][content/a b.md][content/한글.md]"


def test_an_agent_gives_its_own_account(site):
    account = says(
        "agent",
        slug="owls",
        items=[1, 2],
        sources=[{"name": "paper", "value": "arXiv"}],
        decisions=[{"what": "Owls", "reason": "Not yet covered"}],
        artifacts=[{"path": POST, "kind": "draft", "safe_to_share": True}],
        skills=["blog-writing"],
        usage={"input_tokens": 12},
    )
    echo = step("echo", ["echo", "{{ steps.agent.slug }}", "{{ steps.agent.items }}"])
    run = site.workflow(draft=[step("write", WRITE_POST), account, echo]).run().ended("success")
    assert run.evidence("echo")["output_tail"] == "owls 1 2"
    assert {"name": "paper", "value": "arXiv"} in run.trace["sources"]
    assert "Owls: Not yet covered" in run.decisions
    assert run.trace["skills"] == ["blog-writing"]
    assert run.evidence("agent")["usage"] == {"input_tokens": 12}
    assert [a["created_by"] for a in run.trace["artifacts"] if a["safe_to_share"]] == ["agent"]


def test_an_agent_can_skip_the_night(site):
    site.workflow(draft=[step("write", WRITE_POST), says("agent", skip="No news today")])
    assert "No news today" in site.run().ended("skipped").trace["summary"]
    assert (site.subjects, site.drafts) == ([], "")


@pytest.mark.parametrize(
    ("result", "outcome"), [("fail", "failed"), ("inconclusive", "failed"), ("warn", "success")]
)
def test_a_command_that_exits_0_can_set_its_verdict(site, result, outcome):
    run = site.workflow(checks=[says("judge", result=result, reason="Too thin")]).run()
    assert (run.outcome, run.verification["judge"]) == (outcome, result)
    assert run.attempts("judge")[0]["state_change"]["after"] == "Too thin"


def test_a_command_that_fails_cannot_report_a_pass(site):
    claim = """echo '{"result": "pass"}' > "$GATEPRESS_OUTPUT"; exit 1"""
    site.workflow(checks=[step("judge", claim)]).run().failed_at("judge")


@pytest.mark.parametrize(
    ("document", "named"),
    [
        ("{oops", "not valid JSON"),
        ("[1]", "not a JSON object"),
        ('{"result": "great"}', "$.result"),
        ('{"sources": 3}', "$.sources"),
        ('{"artifacts": ["../../etc/passwd"]}', "leaves the site"),
        ('{"artifacts": ["absent.png"]}', "absent.png"),
        ('{"a":' + "[" * 60 + "]" * 60 + "}", "limit of 50"),
    ],
)
def test_bad_output_is_named(site, document, named):
    run = site.workflow(draft=[reporting("agent", document)]).run().failed_at("agent")
    assert named in run.failure["message"]
    assert run.evidence("agent")["exit_code"] == 0


def test_output_past_the_limit_is_refused(site):
    site.workflow(draft=[step("agent", f'head -c {5 * MIB + 1} /dev/zero > "$GATEPRESS_OUTPUT"')])
    assert "limit of 5 MiB" in site.run().failed_at("agent").failure["message"]


def test_a_long_log_keeps_its_first_and_last_five_mebibytes(site):
    noisy = f"echo FIRST; yes a line of output | head -c {14 * MIB}; printf '\\377LAST'"
    run = site.workflow(checks=[step("noisy", noisy)]).run().ended("success")
    log = (run.folder / run.evidence("noisy")["log"]).read_bytes()
    note = f"\n[{4 * MIB + 11:,} bytes left out: a log keeps its first and last 5 MiB]\n".encode()
    assert (log[:6], log[-5:], len(log)) == (b"FIRST\n", b"\xffLAST", 10 * MIB + len(note))
    assert note in log


def test_a_daemon_that_a_step_starts_cannot_write_into_a_later_draft(site):
    pid = site.root / "pid"
    loop = f"echo $$ > {pid}; while sleep 0.02; do echo Late >> content/index.md; done"
    start = f"setsid sh -c '{loop}' >/dev/null 2>&1 & until test -s {pid}; do :; done"
    site.workflow(checks=[step("start", start)]).run().ended("success")
    assert not is_alive(int(pid.read_text()))
    site.workflow(draft=[step("idle", "sleep 0.2")]).run().ended("no_change")


def test_a_server_that_a_deploy_step_starts_is_left_running(site):
    start = f"setsid sh -c 'echo $$ > {site.root}/pid; exec sleep 60' >/dev/null 2>&1 &"
    site.workflow(deploy={"run": f"{start} until test -s {site.root}/pid; do :; done"})
    site.run().ended("success")
    pid = int((site.root / "pid").read_text())
    assert is_alive(pid)
    os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (
            "Building\nERROR render of page failed\n" + "Copied a file\n" * 300,
            "render of page failed",
        ),
        (
            "\x1b[31merror\x1b[0m: no layout\nFound 1 error\nnpm ERR! exit 1\nDone in 2s",
            "no layout",
        ),
        ("wrote posts/error-handling.html\na.md:3:1 MD013 Line length\nBye", "MD013"),
        ("warning: failed to cache\nOne\nTwo", "Two"),
    ],
    ids=["far up", "among summaries", "a place", "none"],
)
def test_the_summary_has_the_error_and_not_only_the_last_line(site, output, cause):
    write(site.root, {"output": output})
    run = site.workflow(
        checks=[step("build", "cat $OUT; exit 1", env={"OUT": f"{site.root}/output"})]
    ).run()
    assert cause in run.failed_at("build").trace["summary"]


def test_a_tracebacks_error_is_its_last():
    output = "Traceback (most recent call last):\nOSError: a\nDuring it:\nKeyError: 'a'\nBye"
    assert error_line(output) == "KeyError: 'a'"
