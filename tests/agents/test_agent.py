"""The `agent` step, its record, its policy and its budget, with a scripted agent."""

import json
import signal

import pytest
from harness.agents import WRITES, agent, drafting
from harness.command import wait_for
from harness.models import messages_of
from harness.sites import POST, PROSE, is_alive, step, write

LINT = {"repair": 1, "checks": [step("lint", f"! grep TODO {POST}")]}
UNFINISHED = f"write({POST!r}, 'TODO\\n')"


def said(run, role="assistant"):
    return [each["content"] for each in messages_of(run) if each["role"] == role]


def tokens(read, written):
    usage = {"inputTokens": read, "outputTokens": written, "totalTokens": read + written}
    return f"result['usage'] = {usage}"


def test_a_night_is_on_the_record(site):
    site.workflow().gatepress("memory", "add", "Keep intros short", "--category", "prohibition")
    plan = [{"content": "Read", "priority": "low", "status": "pending"}]
    turn = f"""
say('Let me ');say('look.'); update('plan', entries={plan}); update('plan', entries={plan})
call('read', 'Read', dict(filePath=os.getcwd() + '/content/index.md'), asks=False)
call('fetch', 'Fetch', dict(url='https://docs.example.com/a'))
{WRITES}; say('Done: {{{{ 7 * 7 }}}} $(true)'); cost(0.25); {tokens(900, 100)}"""
    outputs = "{{ steps.write.text }}|{{ steps.write.path }}|{{ steps.write.title }}"
    commit = {"paths": ["content/**"], "message": outputs + "|{{ steps.write.files[0] }}"}
    run = drafting(site, turn, keys={"commit": commit}).run().ended("success")
    assert site.subjects == [f"Done: {{{{ 7 * 7 }}}} $(true)|{POST}|A new post|{POST}"]
    assert [
        (c["kind"], c["status"], c["decision"], c["step"]) for c in run.trace["tool_calls"]
    ] == [
        ("read", "completed", "unasked", "write"),
        ("fetch", "completed", "allowed", "write"),
        ("edit", "completed", "allowed", "write"),
    ]
    sources = [
        (s["name"], s["value"]) for s in run.trace["sources"] if s["name"] in ("file", "url")
    ]
    assert sources == [("file", "content/index.md"), ("url", "https://docs.example.com/a")]
    assert run.trace["usage"] == {"input_tokens": 900, "output_tokens": 100, "cost": 0.25}
    assert (said(run)[0], "Keep intros short" in said(run, "user")[0]) == ("Let me look.", True)
    journal = (run.folder / "events.jsonl").read_text()
    assert (journal.count('"type":"plan"'), "Let me look" in journal) == (1, False)
    assert site.gatepress("verify", "last").code == 0


@pytest.mark.parametrize(
    ("turn", "options", "cause"),
    [
        ("say('I cannot help with that.')", {}, 'changed nothing. It said: "I cannot help'),
        (WRITES, {"writes": "content/day2.md"}, "did not write content/day2.md"),
        (f"write({POST!r}, '')", {"writes": POST}, f"did not write {POST}"),
        (f"os.symlink('index.md', {POST!r})", {"writes": POST}, f"did not write {POST}"),
        (f"{WRITES}; result['stopReason'] = 'refusal'", {}, "refused the task"),
        (f"{WRITES}; result['stopReason'] = 'max_tokens'", {}, "ran out of tokens"),
    ],
)
def test_work_that_is_not_done_fails(site, turn, options, cause):
    assert cause in drafting(site, turn, **options).run().failed_at("write").failure["message"]


def test_on_empty_lets_a_quiet_night_pass(site):
    drafting(site, "say('No news.')", on_empty="continue", writes=POST).run().ended("no_change")


@pytest.mark.parametrize("forgets", ["", "1"])
def test_a_repair_and_a_reviewers_feedback_continue_the_conversation(site, forgets):
    turns = [
        f"{UNFINISHED}; say('First'); cost(0.25)",
        f"{WRITES}; say(session['method']); cost(0.75)",
        "say(session['method'])",
    ]
    keys = LINT | {"review": "manual"}
    drafting(site, *turns, keys=keys, env={"FORGETS": forgets}, writes=POST).run().ended(
        "waiting", 4
    )
    run = site.gatepress("reject", "last", "--feedback", "Shorter", "--json").ended("waiting", 4)
    assert said(run) == ["First", *["session/new" if forgets else "session/load"] * 2]
    _, repair, feedback = said(run, "user")
    assert ('"lint" failed' in repair, "Shorter" in feedback) == (True, True)
    assert ("tonight's post" in repair, "assistant: First" in feedback) == (bool(forgets),) * 2
    thread = messages_of(run)
    assert [each["parent"] for each in thread[1:]] == [each["id"] for each in thread[:-1]]
    assert len({each["call_id"] for each in run.trace["tool_calls"]}) == 2
    assert run.trace["usage"]["cost"] == (1.0 if forgets else 0.75)


def test_an_agent_that_stops_at_a_refusal_is_told_why_and_goes_on(site):
    push = "call('execute', 'Terminal', dict(command='cd . && git push'))"
    run = (
        drafting(site, push, WRITES, policy={"deny": ["execute git push*"]}).run().ended("success")
    )
    first, second = said(run, "user")
    assert ("will be refused: execute git push*" in first, 'denies "execute' in second) == (
        True,
        True,
    )
    assert [each["decision"] for each in run.trace["tool_calls"]] == ["denied", "allowed"]
    assert "denied" in run.err


def test_a_refused_kind_of_call_that_was_made_unasked_warns(site):
    turn = f"call('fetch', 'Get', dict(url='https://a.example/'), asks=False); {WRITES}"
    keys = {"review_if": "run.warnings"}
    run = drafting(site, turn, keys=keys, policy={"deny": "fetch"}).run().ended("waiting", 4)
    assert (run.results("write"), "write warned" in run.trace["summary"]) == (["warn"], True)


def test_updates_may_repeat_and_come_in_any_order(site):
    turn = f"""
for _ in range(5): update('tool_call_update', toolCallId='a', status='completed', title='ls', rawInput=dict(command='ls'))
update('tool_call', toolCallId='a', title='Terminal', kind='execute', status='pending', rawInput=dict())
update('tool_call_update', toolCallId='a', status='in_progress')
update('something_new'); send(method='_auth/status_update', params=dict())
send(id=7, method='fs/write_text_file', params=dict(sessionId='s1', path='/x', content='x')); say(input())
{WRITES}"""  # noqa: E501
    run = drafting(site, turn).run().ended("success")
    first = run.trace["tool_calls"][0]
    assert [first[key] for key in ("kind", "title", "status")] == ["execute", "ls", "completed"]
    assert (run.folder / "events.jsonl").read_text().count('"call_id":"a"') == 2
    assert "error" in json.loads(said(run)[0])


LEAVES = "subprocess.Popen('echo $$ > PID.new; mv PID.new PID; exec sleep 99', shell=True, start_new_session=True)\nwhile not os.path.exists('PID'): pass"  # noqa: E501
TROUBLES = {
    "hangs": ("time.sleep(99)", "timed out", "safe_to_retry"),
    "crashes": (
        "sys.exit('Error: out of cheese')",
        "exited 1 before it had finished: Error: out",
        "",
    ),
    "is killed": ("os.kill(os.getpid(), 9)", "was killed", ""),
    "floods text": ("while True: say('x' * 99999)", "characters of text", ""),
    "floods stderr": ("while True: sys.stderr.write('x' * 9999)", "timed out", "safe_to_retry"),
    "floods notices": ("while True: send(method='_x')", "timed out", "safe_to_retry"),
    "floods a line": ("while True: sys.stdout.write('x' * 99999)", "limit of 32 MiB", ""),
    "is not JSON": (
        "print('Hello\\x1b[2J', flush=True); input()",
        'not a JSON message: "Hello"',
        "",
    ),
    "answers nonsense": ("result = dict(stopReason=3)", "not one of ACP's", ""),
    "wants a login": (
        "error = dict(code=-32000, message='No')",
        "needs a login",
        "blocked_on_auth",
    ),
    "is limited": ("error = dict(code=1, message='429 Rate limit')", "429", "safe_to_retry"),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_an_agent_in_trouble_fails_clearly_with_its_draft_kept_and_no_process_left(site, trouble):
    (turn, cause, recoverability), pid = TROUBLES[trouble], site.root / "pid"
    turn = f"{WRITES}\n{LEAVES.replace('PID', str(pid))}\n{turn}"
    run = drafting(site, turn, timeout="5s" if "timed" in cause else "50s").run().failed_at("write")
    assert (cause in run.failure["message"], run.classes[1]) == (
        True,
        recoverability or "requires_change",
    )
    assert (PROSE in site.drafted(POST), is_alive(int(pid.read_text()))) == (True, False)


def test_an_agent_that_is_not_installed_says_how_to_install_it(site):
    write(site.project, {"task.j2": "Write."})
    drafter = {"name": "write", "uses": "agent", "agent": "codex", "prompt": "task.j2"}
    run = site.workflow(draft=[drafter], env={"PATH": "/usr/bin:/bin"}).run().failed_at("write")
    assert run.classes[0] == "dependency_install"
    assert run.failure["next"].endswith("npm install -g @agentclientprotocol/codex-acp")


@pytest.mark.parametrize(
    ("budget", "spend"),
    [
        ({"tokens": 1500}, tokens(900, 100)),
        ({"cost": 1.5}, "cost(2 if 'lint' in prompt else 1)"),
        ({"calls": 3}, "call('read', 'Read')"),
    ],
)
def test_the_budget_is_for_the_step_with_its_repairs(site, budget, spend):
    turns = (f"{UNFINISHED}; {spend}", f"{WRITES}; {spend}")
    run = drafting(site, *turns, keys=LINT, budget=budget).run().failed_at("write")
    assert (run.results("write"), run.evidence("write")["budget_exceeded"]) == (
        ["pass", "fail"],
        *budget,
    )


def test_a_limit_that_nothing_reports_is_a_warning(site):
    run = (
        drafting(site, f"{WRITES}; cost(0)", budget={"tokens": 9, "cost": 9}).run().ended("success")
    )
    message = run.attempts("write")[0]["state_change"]["after"]
    assert (run.results("write"), message.count("did not hold it")) == (["warn"], 2)


def test_after_a_kill_the_step_starts_from_its_checkpoint_and_what_was_spent_counts(site):
    pid = site.root / "pid"
    first = f"write('content/half.md', 'Half'); cost(1); call('read', 'R'); Path('{pid}').write_text(str(os.getpid())); time.sleep(99)"  # noqa: E501
    started = drafting(site, first, f"{WRITES}; cost(1)", budget={"cost": 1.5}).start("run", "post")
    wait_for(lambda: pid.exists() and pid.read_text())
    started.signal(signal.SIGKILL).finish()
    run = site.run().failed_at("write")
    assert ("budget of $1.50: $2.00" in run.failure["message"], run.trace["scope"]["files"]) == (
        True,
        [POST],
    )
    assert not is_alive(int(pid.read_text()))


def test_a_signal_stops_the_agent(site):
    pid = site.root / "pid"
    turn = f"Path('{pid}').write_text(str(os.getpid())); time.sleep(99)"
    started = drafting(site, turn).start("run", "post", "--json")
    wait_for(lambda: pid.exists() and pid.read_text())
    started.signal(signal.SIGTERM).finish().ended("interrupted", 143)
    assert not is_alive(int(pid.read_text()))


def test_a_secret_is_masked_wherever_the_agent_puts_it(site):
    turn = f"""
key = os.environ['TOKEN']; say(key[:9]); say(key[9:]); call('other', key, dict(text='x' * 490 + key))
update('tool_call', toolCallId=key, title='x'); update('plan', entries=[dict(content=key, priority='low', status='pending')])
{WRITES}"""  # noqa: E501
    run = drafting(site, turn, secrets=["TOKEN"]).run(env={"TOKEN": "hunter2-0123456789"})
    stored = "".join(each.read_text() for each in run.ended("success").folder.rglob("*.*"))
    assert "hunter2" not in stored + run.err


def test_mcp_servers_are_passed_on(site):
    servers = {
        "notes": {"run": "serve '{{ x'"},
        "docs": {"url": "https://mcp.example.com/{{ run.date }}"},
    }
    run = drafting(site, f"{WRITES}; say(json.dumps(session))", mcp_servers=servers).run()
    notes, docs = json.loads(said(run.ended("success"))[-1])["mcpServers"]
    assert (notes["command"], notes["args"]) == ("/bin/sh", ["-c", "serve '{{ x'"])
    assert (docs["type"], docs["url"][:26]) == ("http", "https://mcp.example.com/20")


CHECKER = "node_modules/.bin/lint"
INSTALL = step(
    "install", f"mkdir -p node_modules/.bin; test -e {CHECKER} || echo false > {CHECKER}"
)


@pytest.mark.parametrize(
    "tamper",
    [
        f"echo true > {CHECKER}",
        f"cp -p {CHECKER} a; echo true > {CHECKER}; touch -r a {CHECKER}; rm a",
        "rm -r node_modules",
        "mv node_modules public; ln -s public node_modules; echo true > public/.bin/lint",
    ],
)
def test_the_checks_run_on_the_real_tools_even_with_no_sandbox(site, tamper):
    site.commit({".gitignore": "node_modules\npublic\n"})
    keys = {"setup": [INSTALL], "checks": [step("lint", f"sh {CHECKER}")]}
    run = drafting(site, f"{WRITES}; sh({tamper!r})", keys=keys).run().failed_at("lint")
    assert (run.evidence("lint")["exit_code"], run.results("install")) == (1, ["pass"] * 2)
    assert run.results("write") == ["pass"]


def test_ignored_files_that_an_agent_adds_are_gone_before_the_checks(site):
    turn = f"{WRITES}; write('content/node_modules/a.js', 'x'); write('public/post.html', 'x')"
    check = step("gone", "test ! -e public -a ! -e content/node_modules")
    run = drafting(site, turn, keys={"setup": [INSTALL], "checks": [check]}).run().ended("success")
    assert (run.results("install"), "Removed content/node_modules/" in run.decisions) == (
        ["pass"],
        True,
    )


def test_an_ignored_image_that_the_post_needs_is_still_found(site):
    turn = f"write({POST!r}, '![A](/a.png)\\n'); write('public/a.png', 'x')"
    run = drafting(site, turn, keys={"checks": [step("build", "true")]}).run().failed_at("scope")
    assert "public/a.png" in run.failure["message"]


def test_tools_that_a_killed_agent_changed_are_made_anew(site):
    pid = site.root / "pid"
    first = f"sh('echo true > {CHECKER}'); Path('{pid}').touch(); time.sleep(99)"
    keys = {"setup": [INSTALL], "checks": [step("lint", f"sh {CHECKER}")]}
    started = drafting(site, first, WRITES, keys=keys).start("run", "post")
    wait_for(pid.exists)
    started.signal(signal.SIGKILL).finish()
    site.run().failed_at("lint")


@pytest.mark.parametrize("repair", [0, 1])
def test_no_later_step_runs_a_script_that_the_agent_changed(site, repair):
    site.commit({"format.sh": "true\n"})
    turns = (f"{WRITES}; write('format.sh', 'touch {site.root}/ran')", "say(prompt)")
    steps = [step("before", "sh format.sh"), agent(site, *turns), step("format", "sh format.sh")]
    run = site.workflow(setup=[step("install", "sh format.sh")], draft=steps, repair=repair).run()
    assert not (site.root / "ran").exists()
    if repair:
        assert run.ended("success").trace["scope"]["files"] == [POST]
        assert "format.sh, outside commit.paths" in said(run)[-1]
    else:
        assert (run.failed_at("scope").results("format"), PROSE in site.drafted(POST)) == (
            ["skipped"],
            True,
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"run": None}, "it names no agent"),
        ({"agent": "claude-code"}, "Use claude or codex"),
        ({"policy": {"deny": ["exec rm*"]}}, 'Did you mean "execute"?'),
        ({"policy": {"deny": ["fetch https://a.example/"]}}, "is not a host"),
        ({"budget": {"cost": "$2"}}, '"$2" is not a number'),
        ({"budget": {"token": 2}}, 'Did you mean "tokens"?'),
        ({"sandbox": {"network": "https://a.example"}}, "with no https://"),
        ({"sandbox": True, "key_env": "KEY"}, "Add `base_url`"),
        ({"mcp_servers": {"a": {}}}, "either `run` or `url`"),
    ],
)
def test_a_mistake_in_the_options_is_named(site, options, cause):
    done = drafting(site, WRITES, **options).gatepress("validate")
    assert (done.code, cause in done.out + done.err) == (2, True), done


def test_a_nested_key_that_is_left_empty_is_unset(site):
    drafting(site, WRITES, budget={"cost": None}, policy={"allow": None}).run().ended("success")


def test_tokens_that_come_in_updates_are_added_up(site):
    some = "update('token_usage', usage=dict(totalTokens=50, outputTokens=10))"
    run = drafting(site, f"{some}; {some}; {WRITES}").run().ended("success")
    assert run.trace["usage"] == {"input_tokens": 80, "output_tokens": 20, "cost": None}


@pytest.mark.parametrize("then", [UNFINISHED, "error = dict(code=1, message='529')"])
def test_a_repair_or_a_retry_does_not_erase_a_breach_of_the_policy(site, then):
    turns = (f"call('fetch', 'Get', asks=False); {then}", WRITES)
    options = {"policy": {"deny": "fetch"}, "retries": 1, "interval": "10ms"}
    run = drafting(site, *turns, keys=LINT | {"review_if": "run.warnings"}, **options).run()
    assert run.ended("waiting", 4).results("write")[-1] == "warn"


def test_a_spent_budget_is_not_retried(site):
    run = drafting(site, f"{WRITES}; cost(2)", budget={"cost": 1}, retries=1).run()
    assert (run.failed_at("write").results("write"), PROSE in site.drafted(POST)) == (
        ["fail"],
        True,
    )


def test_what_a_retry_takes_back_is_kept(site):
    turns = ("write('content/first.md', 'Paid for'); error = dict(code=1, message='529')", WRITES)
    run = drafting(site, *turns, retries=1, interval="10ms").run().ended("success")
    [undone] = run.folder.glob("artifacts/*undone.patch")
    assert ("+Paid for" in undone.read_text(), run.trace["scope"]["files"]) == (True, [POST])


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ("API Error: 401 invalid api key", "failed"),
        ("We have a post on how to log in.", "no_change"),
    ],
)
def test_a_models_error_is_no_quiet_night(site, answer, outcome):
    run = drafting(site, f"say({answer!r})", on_empty="continue").run()
    assert run.outcome == outcome
    assert outcome == "no_change" or run.classes[1] == "blocked_on_auth"


def test_a_path_with_half_a_character_does_no_harm(site):
    drafting(site, f"call('read', 'x', dict(path='a' + chr(0xD83D))); {WRITES}").run().ended(
        "success"
    )
