"""What the engine promises of any announcement. `tests/services/` has each service's own."""

import json

import pytest
from harness.hosts import Reply, page
from harness.sites import POST, Hold, Site, git, step, write


def announcing(site, server, *announce, **keys):
    server.routes["/post"] = lambda _: page(site.published(POST)) if POST in site.files else None
    probe = {"name": "page", "url": f"{server.url}/post", "fresh": True, "timeout": "1s"}
    return site.workflow(**{"probes": [probe], "announce": list(announce)} | keys)


def tell(site, before="true", name="tell", **keys):
    return step(name, f'{before} && echo "{name} $GATEPRESS_COMMIT" >> {site.root}/told', **keys)


def told(site):
    file = site.root / "told"
    return [line.split()[0] for line in file.read_text().splitlines()] if file.exists() else []


def test_it_follows_the_probes_and_is_in_the_trace(site, server):
    run = announcing(site, server, tell(site)).run().ended("success")
    assert (site.root / "told").read_text() == f"tell {site.tip}\n"
    assert run.trace["summary"].endswith("Announced by tell.")
    assert {"kind": "announce", "target": "tell", "status": "done"} in run.trace["effects"]
    assert "tell" not in run.verification
    assert "nothing left" in site.gatepress("resume", "last").err
    assert told(site) == ["tell"]


def test_nothing_is_announced_that_was_not_seen_live(site, server):
    announcing(site, server, tell(site)).run("--dry-run").ended("dry_run")
    server.routes["/post"] = Reply("Not found", 404)
    assert site.run().failed_at("page", 3).results("tell") == ["skipped"]
    assert told(site) == []
    announcing(site, server, tell(site))
    site.gatepress("resume", "last", "--json").ended("success")
    site.run().ended("no_change")
    assert told(site) == ["tell"]


@pytest.mark.parametrize("keys", [{"optional": True}, {"if": "false"}], ids=["warned", "skipped"])
def test_a_probe_that_did_not_pass_is_no_proof(site, server, keys):
    run = announcing(site, server, tell(site), probes=[step("page", "false", **keys)]).run()
    assert (
        "Nothing was announced. The post was not seen live" in run.ended("success").json["summary"]
    )
    assert told(site) == []


@pytest.mark.parametrize(
    ("keys", "said"),
    [({"probes": None}, "Add `probes`"), ({"commit": None, "probes": None}, "Add `commit`")],
)
def test_a_workflow_that_could_never_announce_is_refused(site, server, keys, said):
    done = announcing(site, server, tell(site), **keys).gatepress("validate")
    assert (done.code, said in done.err) == (2, True), done


def test_a_failed_one_leaves_the_outcome_is_notified_and_is_sent_by_resume(site, server):
    flaky = tell(site, f"test -e {site.root}/up", "flaky")
    announcing(site, server, flaky, tell(site), notify=[{"url_env": "CHAT"}])
    server.routes["/chat"] = Reply("")
    site.env = {"CHAT": server.url.replace("http", "json") + "/chat"}
    run = site.run().ended("success")
    [message] = [json.loads(each.body) for each in server.requests if each.path == "/chat"]
    assert "announcement failed" in message["title"]
    assert f"gatepress resume {run.json['run_id']}" in message["message"]
    (site.root / "up").touch()
    live, server.routes["/post"] = server.routes["/post"], Reply("", 503)
    hidden = site.gatepress("resume", "last", "--json").ended("success")
    assert ("not seen live now" in hidden.trace["summary"], told(site)) == (True, ["tell"])
    assert hidden.verification == run.verification
    site.run().ended("no_change")
    assert "flaky" in site.gatepress("status").out.rpartition("needs you ")[2]
    server.routes["/post"], run_id = live, run.json["run_id"]
    again = site.gatepress("resume", run_id, "--json").ended("success")
    assert again.trace["summary"].endswith("Announced by flaky, tell.")
    assert (told(site), server.paths.count("/chat")) == (["tell", "flaky"], 1)


def test_a_missing_token_holds_no_post_back(site, server):
    announcing(site, server, tell(site, secrets=["TOOT"]))
    assert "The secret TOOT is not set" in site.run().ended("success").trace["summary"]
    site.gatepress("resume", "last", "--json", env={"TOOT": "a-long-token"}).ended("success")
    assert told(site) == ["tell"]


def test_an_outage_while_resuming_does_not_undo_the_success(site, server):
    announcing(site, server, tell(site, "false")).run().ended("success")
    site.remote.rename(site.root / "away")
    assert (
        "ended early" in site.gatepress("resume", "last", "--json").ended("success").json["summary"]
    )


def test_a_post_that_was_taken_back_is_not_announced_late(site, server):
    announcing(site, server, tell(site, f"test -e {site.root}/up")).run().ended("success")
    git(site.checkout, "revert", "--no-edit", "HEAD")
    git(site.checkout, "push", "-q", "origin", "HEAD:main")
    (site.root / "up").touch()
    again = site.gatepress("resume", "last", "--json").ended("success")
    assert ("taken back since" in again.trace["summary"], told(site)) == (True, [])


def test_one_of_unknown_fate_is_reported_and_never_repeated(site, server):
    slow = step("tell", f"echo tell >> {site.root}/told; sleep 30", timeout="1s", retries=2)
    run = announcing(site, server, slow).run().ended("success")
    assert "tell may not have been sent" in run.trace["summary"]
    site.gatepress("resume", "last", "--json").ended("success")
    assert told(site) == ["tell"]


@pytest.mark.parametrize("ending", ["time.sleep(30)", "return None", "1 / 0"])
def test_a_plug_in_that_broke_after_sending_is_not_repeated(site, server, ending):
    source = f"""import time
from gatepress.plugin import Kind
class Tell(Kind):
    def run(self, step):
        with open("{site.root}/told", "a") as stream:
            stream.write("tell\\n")
        {ending}
"""
    write(site.project, {"jobs/tell.py": source})
    announcing(site, server, {"name": "tell", "uses": "tell", "timeout": "1s"}).run()
    site.gatepress("resume", "last", "--json").ended("success")
    assert told(site) == ["tell"]


def test_a_signal_in_the_midst_of_one_does_not_repeat_it(site, server):
    hold = Hold(site)
    announcing(site, server, step("tell", f"echo tell >> {site.root}/told; {hold.shell}"))
    started = site.start("run", "post", "--json")
    hold.reached()
    assert started.signal(15).finish().outcome == "interrupted"
    assert "may not have been sent" in site.run().ended("success").trace["summary"]
    assert told(site) == ["tell"]


@pytest.mark.parametrize("where", ["before", "after"])
def test_a_kill_at_any_boundary_never_announces_twice(tmp_path, server, where):
    def begun(name):
        site = Site(tmp_path / name)
        each = step("each", ["sh", "-c", f'echo "$0" >> {site.root}/told', "{{ item }}"])
        return announcing(site, server, tell(site), each | {"for_each": ["a", "b"]})

    whole = begun("whole").run().ended("success")
    lines = [json.loads(line) for line in (whole.folder / "events.jsonl").read_text().splitlines()]
    first = next(line["seq"] for line in lines if line.get("phase") == "announce")
    for line in range(first, len(lines) + (where == "before")):
        if where == "after" and lines[line - 1]["type"] != "effect":
            continue  # It is the same as just before the next.
        site = begun(str(line))
        site.die_at(line, where=where)
        run = site.run().ended("success")
        site.gatepress("resume", "last", "--json").ended("success")
        fates = [each["status"] for each in run.trace["effects"] if each["kind"] == "announce"]
        for name, fate in zip(("tell", "a", "b"), fates, strict=True):
            assert told(site).count(name) in ((1,) if fate == "done" else (0, 1)), line
        assert ("unknown" in fates) == ("may not have been sent" in run.trace["summary"]), line
        assert fates.count("done") >= 2, line
