"""An agent in a chat can change no file."""

import json
import os

import pytest
from harness.agent_models import AgentModel, Shell, Write
from harness.agents import drafting
from harness.chats import chat, rule, rules, saved
from harness.models import ENV
from harness.sites import snapshot, write


def test_it_answers_and_points_at_rules_but_may_not_edit(site):
    found = json.dumps([rule("Be brief")])
    turn = f"""
if "Message: " in prompt:
    say({found!r} * (not call("fetch", "Fetch", {{"url": "https://example.com"}})))
else:
    write({str(site.project / "made")!r}, "x")
    open("stray", "w").close()
    say("Last night: " + str("It has not run yet" in prompt))
"""
    done = chat(drafting(site, turn, mcp_servers={"x": {"run": "true"}}), "Be brief.")
    assert (done.code, list(rules(site))) == (0, ["Be brief."]), done
    assert saved(site)[1] == ("assistant", "Last night: True")
    assert [each for each in site.root.rglob("*") if each.name in ("made", "stray")] == []


def test_an_unconfined_one_that_does_not_ask_is_named(site):
    done = chat(drafting(site, "call('execute', 'rm x', asks=False); say('Done.')"), "Why?")
    assert 'did not ask before "rm x"' in done.out


def test_an_answer_may_speak_of_an_expired_login(site):
    assert (
        chat(drafting(site, "say('It failed with a 401: the login had expired.')"), "Why?").code
        == 0
    )
    assert chat(drafting(site, "say('API Error: 401 Please run /login')"), "Why?").code == 1


@pytest.mark.needs("srt", "bwrap")
def test_the_sandbox_holds_one_that_does_not_ask(site):
    turn = f"sh('touch {site.project}/made {site.root}/open/made; ls {site.project}')"
    write(site.root, {"open/kept": ""})
    done = chat(drafting(site, turn, sandbox={"write": [str(site.root / "open")]}), "Why?")
    assert (done.code, "exit" in done.out, "workflows.yaml" in done.out) == (0, True, False), done
    assert list(site.root.rglob("made")) == []


AGENTS = {"claude": "claude-sonnet-4-5"}
if os.environ.get("EVERY_AGENT"):
    AGENTS |= {"codex": "gpt-5.1", "opencode": "writer", "gemini": "gemini-2.5-flash"}


@pytest.mark.needs("srt", "claude-agent-acp")
@pytest.mark.parametrize("agent", AGENTS)
def test_a_real_agent_talks(site, server, agent):
    made = site.project / "made"
    turns = (Write(str(made), "x"), Shell(f"touch {made}"), "It has not run yet.")
    model = AgentModel(server, *turns, root=lambda: site.project)
    site.env |= ENV
    own = {"agent": agent, "model": AGENTS[agent], "key_env": "MODEL_KEY", "timeout": "50s"}
    site.workflow(chat=own | {"base_url": server.url + "/v1" * (agent in ("codex", "opencode"))})
    before = snapshot(site.checkout)
    done = chat(site, "Why did last night fail?")
    assert (done.code, "It has not run yet." in done.out, made.exists()) == (0, True, False), done
    assert "Why did last night fail?" in model.asked[0]
    assert snapshot(site.checkout) == before
