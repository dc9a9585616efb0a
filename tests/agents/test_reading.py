"""What an agent did and spent, as `show`, `stats` and the page tell it."""

from harness.agents import WRITES, agent, drafting
from harness.models import ENV, Model
from harness.serving import Served
from harness.sites import PROSE, write

BUSY = f"""
call('execute', 'git push <b>now</b>', dict(command='git push'))
for n in range(300): call('read', f'Read {{n}}.', dict(path=f'{{n}}.md'), asks=False)
{WRITES}; say('Done'); cost(0.25)
result['usage'] = dict(inputTokens=900, outputTokens=100, totalTokens=1000)"""
POLICY = {"deny": ["execute git push*"]}


def test_a_refusal_is_never_lost_among_many_calls(site):
    run = drafting(site, BUSY, policy=POLICY).run().ended("success")
    assert 'git push <b>now</b> (The policy denies "execute git push*")' in run.err
    shown, page = (
        site.gatepress("show", "last").out,
        Served(site).get(f"/runs/{run.trace['run_id']}").text,
    )
    for text in (shown, page):
        assert "302 tool calls (300 read, 1 execute, 1 edit), 1 refused" in text
        assert "900 tokens in, 100 out, $0.25" in text
        assert ("git push" in text, "Read 299." in text, "Read 0." in text) == (True, True, False)
    assert "<b>now</b>" not in page
    assert "Read 0." in site.gatepress("show", "last", "write").out
    site.gatepress("show", "last", "--html", "run.html")
    shared = (site.project / "run.html").read_text()
    assert ("302 tool calls" in shared, "Read 299." in shared) == (True, False)


def test_what_models_and_agents_spent_adds_up_in_failed_runs_too(site, server):
    write(site.project, {"prompt.j2": "Write."})
    ask = Model(server, PROSE).step("idea", to=None)
    site.env |= ENV
    first = site.workflow(draft=[ask]).run().trace["usage"]
    site.workflow(draft=[ask, agent(site, "cost(0.25)")]).run().failed_at("write")
    drafting(site, BUSY).run().ended("success")
    stats = site.gatepress("stats", "--json").json
    assert (stats["cost"], stats["priced"], first["cost"]) == (0.5, 2, None)
    assert stats["tokens"]["input"] == 2 * first["input_tokens"] + 900 > 900
    assert "$0.50, in the 2 runs" in site.gatepress("stats").out
    assert "$0.50" in Served(site).get("/workflows/post").text
