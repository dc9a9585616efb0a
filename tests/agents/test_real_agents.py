"""The real agents, in the real sandbox, against a scripted model. `make test-agents` runs all."""

import json
import os
import signal

import pytest
from harness.agent_models import TOKENS_IN, TOKENS_OUT, AgentModel, Read, Shell, Write
from harness.command import wait_for
from harness.hosts import data
from harness.models import ENV, KEY, messages_of
from harness.sites import POST, PROSE, step, write

PROGRAMS = {
    "claude": "claude-agent-acp",
    "codex": "codex-acp",
    "opencode": "opencode",
    "gemini": "gemini",
}
MODELS = {"claude": "claude-sonnet-4-5", "codex": "gpt-5.1", "gemini": "gemini-2.5-flash"}
AGENTS = [
    pytest.param(name, marks=pytest.mark.needs("srt", program))
    for name, program in PROGRAMS.items()
    if name == "claude" or os.environ.get("EVERY_AGENT")
]
FIRST, FIXED = f"# A new post\n\n{PROSE} TODO\n", f"# A new post\n\n{PROSE}\n"


def night(site, server, agent, *turns, keys=None, **options):
    model = AgentModel(server, *turns, root=lambda: next(site.root.glob("state/*/gatepress-*")))
    write(site.project, {"task.j2": "Write tonight's post about lighthouses."})
    drafter = {"name": "write", "uses": "agent", "agent": agent, "prompt": "task.j2"}
    drafter |= {"base_url": server.url + "/v1" * (agent in ("codex", "opencode"))}
    drafter |= {"key_env": "MODEL_KEY", "model": MODELS.get(agent, "writer"), "timeout": "50s"}
    site.env |= ENV
    site.workflow(draft=[drafter | options], **keys or {})
    return model


@pytest.mark.parametrize("agent", AGENTS)
def test_it_drafts_is_sent_back_once_and_publishes(site, server, agent):
    model = night(
        site,
        server,
        agent,
        *(Read("content/index.md"), Shell("env"), Shell("git push origin HEAD:main")),
        *(Write(POST, FIRST), "I wrote it.", Write(POST, FIXED), "I fixed it."),
        keys={"repair": 1, "checks": [step("lint", f"! grep TODO {POST}")]},
        writes=POST,
        policy={"deny": ["execute git push*"]},
    )
    run = site.run().ended("success")
    assert (site.published(POST), run.results("lint")) == (FIXED.strip(), ["fail", "pass"])

    # The repair reached the model after the first task, and not as a retelling of it.
    last = model.asked[-1]
    assert last.index("about lighthouses") < last.index("I wrote it.") < last.index("exited 1")
    assert "Retold" not in run.decisions
    assert [each["content"] for each in messages_of(run)][-1].endswith("I fixed it.")

    assert "gatepress-stand-in-" in last or agent == "gemini"  # Which keeps keys from its shell.
    assert not any(KEY.encode() in each.body for each in server.requests)

    calls = run.trace["tool_calls"]
    [push] = [each for each in calls if "git push" in json.dumps([each["input"], each["title"]])]
    assert (push["kind"], push["decision"], run.results("write")) == (
        "execute",
        "denied",
        ["pass"] * 2,
    )
    assert {"name": "file", "value": "content/index.md"} in run.trace["sources"]
    answered = sum(each.method == "POST" and "count" not in each.path for each in server.requests)
    usage = run.trace["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (
        answered * TOKENS_IN,
        answered * TOKENS_OUT,
    )
    if agent == "claude":  # $3 a million read, a tenth of that from the cache, and $15 written.
        assert len(model.asked) <= round(usage["cost"] * 1e6 / (300 + 270 + 750)) <= answered
    assert not any((site.root / "state/agents").iterdir())


@pytest.mark.parametrize("agent", AGENTS)
def test_a_wrong_key_is_blocked_on_auth(site, server, agent):
    night(site, server, agent, "Hello")
    run = site.run(env={"MODEL_KEY": "sk-wrong-0123456789"}).failed_at("write")
    assert run.classes[:2] == ("permission_auth", "blocked_on_auth")


@pytest.mark.parametrize("agent", AGENTS)
def test_an_overloaded_model_is_safe_to_retry_and_half_a_post_is_not_published(site, server, agent):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    options = {"timeout": "25s", "env": {"CLAUDE_CODE_MAX_RETRIES": "0"}}
    night(site, server, agent, Write(POST, FIRST), data(error, 529), **options)
    run = site.run().failed_at("write")
    assert (run.classes[:2], site.drafted(POST)) == (
        ("external_service", "safe_to_retry"),
        FIRST.strip(),
    )


@pytest.mark.parametrize("agent", AGENTS)
def test_a_loop_ends_at_the_budget_of_tokens(site, server, agent):
    model = night(site, server, agent, Shell("ls"), budget={"tokens": 3 * TOKENS_IN})
    assert "budget of 3,000 tokens" in site.run().failed_at("write").failure["message"]
    assert len(model.asked) <= 4


@pytest.mark.needs("srt", "claude-agent-acp")
def test_claude_signs_in_by_subscription_and_stops_at_the_cost(site, server):
    model = night(site, server, "claude", Shell("env"), budget={"cost": 0.003})
    model.bearer = token = "sk-ant-oat01-0123456789abcdef"
    run = site.run(env={"MODEL_KEY": token}).failed_at("write")
    assert "budget of $0.0030" in run.failure["message"]
    assert len(model.asked) in (
        2,
        3,
    )  # Three answers pass it, of which one may be a side request's.
    assert token not in model.asked[-1]


@pytest.mark.parametrize("agent", AGENTS)
def test_doctor_starts_it_and_asks_the_model_nothing(site, server, agent):
    model = night(site, server, agent, "Hello")
    done = site.gatepress("doctor")
    assert (done.code, "starts in the sandbox" in done.out, model.asked) == (0, True, []), done.out


@pytest.mark.needs("srt", "claude-agent-acp")
def test_the_cost_of_a_killed_turn_is_not_lost_in_silence(site, server):
    turns = (Read("content/index.md"), Shell("sleep 50"), Write(POST, FIXED), "I wrote it.")
    model = night(site, server, "claude", *turns, budget={"cost": 5})
    started = site.start("run", "post")
    wait_for(lambda: len(model.turns) == 2)
    started.signal(signal.SIGKILL).finish()
    last = site.run().ended("success").attempts("write")[-1]
    assert (last["result"], "cut short" in last["state_change"]["after"]) == ("warn", True)
