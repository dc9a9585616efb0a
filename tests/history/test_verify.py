import hashlib
import json
import shutil

import pytest
from harness.hosts import Reply, page
from harness.models import ENV, Model
from harness.sites import PROSE, git, step, write
from hypothesis import given, settings
from hypothesis import strategies as st

from gatepress.history.verify import Verification
from gatepress.trace import journal, store
from gatepress.trace.state import RunState


def verified(site, *args):
    done = site.gatepress("verify", "last", "--json", *args)
    assert done.code == (0 if done.json["verified"] else 1)
    return {each["check"]: each["result"] for each in done.json["checks"]}


def forge(folder, change):
    """As someone who can rewrite the whole folder would."""
    lines, previous = [], None
    for line in change((folder / "events.jsonl").read_text()).splitlines():
        lines.append(
            json.dumps(
                json.loads(line) | {"prev": previous}, separators=(",", ":"), ensure_ascii=False
            )
        )
        previous = hashlib.sha256(lines[-1].encode()).hexdigest()
    (folder / "events.jsonl").write_text("\n".join([*lines, ""]))
    (folder / "trace.json").write_bytes(
        store.encode(RunState.fold(journal.read(folder).events).trace())
    )


@pytest.fixture
def run(site, server):
    server.routes["/"] = page(PROSE)
    write(site.project, {"prompt.j2": "Write."})
    probes = [
        {"name": "page", "url": server.url, "title": "A new post", "fresh": True},
        step("other", "true"),
    ]
    site.workflow(
        draft=[Model(server, PROSE).step()], checks=[step("lint", "echo Tidy")], probes=probes
    )
    return site.run(env=ENV).ended("success")


def test_an_untouched_run_verifies_and_says_what_that_does_not_prove(site, run):
    assert verified(site) == dict.fromkeys(
        ["journal", "trace", "artifacts", "messages", "commit"], "pass"
    )
    assert "rewrite all of it" in " ".join(site.gatepress("verify", "last").out.split())


@pytest.mark.parametrize("failing", [False, True])
def test_any_one_changed_byte_is_found(site, run, failing):
    folder = (
        site.workflow(
            checks=[step("lint", "echo No; false")], draft=[step("w", "date > content/a")]
        )
        .run()
        .folder
        if failing
        else run.folder
    )
    kept = {file: file.read_bytes() for file in sorted(folder.rglob("*")) if file.is_file()}
    stored = [file for file, content in kept.items() if content and file.name != "trace.json"]

    def is_found(file, at, value):
        file.write_bytes(kept[file][:at] + bytes([value]) + kept[file][at + 1 :])
        results = {each.result for each in Verification(folder).checks}
        file.write_bytes(kept[file])
        return "fail" in results

    @settings(max_examples=400)
    @given(
        st.sampled_from(stored + [folder / "events.jsonl"] * len(stored)),
        st.integers(0, 10**9),
        st.integers(1, 255),
    )
    def anywhere(file, place, flip):
        at = place % len(kept[file])
        assert is_found(file, at, kept[file][at] ^ flip)

    anywhere()
    # No hash covers the last line, so each of its bytes is tried.
    content = kept[file := folder / "events.jsonl"]
    last = range(content.rindex(b"\n", 0, -1), len(content))
    assert [at for at in last if not is_found(file, at, content[at] ^ 1)] == []
    assert {each.result for each in Verification(folder).checks} == {"pass"}


@pytest.mark.parametrize(
    ("name", "change", "check"),
    [
        ("trace.json", lambda text: text.replace('"pass"', '"warn"', 1), "trace"),
        ("trace.json", lambda text: text.replace('"success"', '"running"', 1), "trace"),
        ("trace.json", lambda text: text.replace('"skills"', '"skulls"'), "trace"),
        ("events.jsonl", lambda text: "".join(text.splitlines(True)[:-3]), "trace"),
        ("events.jsonl", lambda text: text + "{", "journal"),
        ("messages.jsonl", lambda text: text + text, "messages"),
        ("artifacts/memory_context.json", lambda text: None, "artifacts"),
    ],
)
def test_other_edits_are_found(site, run, name, change, check):
    write(run.folder, {name: change((run.folder / name).read_text())})
    assert verified(site)[check] == "fail"


def test_the_trailer_exposes_a_forged_check_but_not_a_forged_probe(site, run):
    forge(run.folder, lambda text: text.replace("is as expected", "is splendid"))
    assert set(verified(site).values()) == {"pass"}
    forge(
        run.folder, lambda text: text.replace("echo Tidy", "make test").replace(site.tip, "0" * 40)
    )
    assert [name for name, result in verified(site).items() if result != "pass"] == ["commit"]
    assert verified(site)["commit"] == "fail"


def test_a_trace_from_another_machine_is_checked_in_the_repository_named(site, run):
    shutil.rmtree(site.checkout)
    shutil.rmtree(site.root / "state")
    assert verified(site)["commit"] == "skipped"
    git(site.root, "clone", "-q", site.remote, "mine")
    assert verified(site, "--repo", site.root / "mine")["commit"] == "pass"
    git(site.root, "init", "-q", "empty")
    assert verified(site, "--repo", site.root / "empty")["commit"] == "fail"
    write(run.folder, {"artifacts/new.log": "Added"})
    assert verified(site)["artifacts"] == "fail"
    assert site.gatepress("verify", "last", "--repo", site.project).code == 2


def test_live_probes_the_page_again(site, server, run):
    for reply, result in (
        (page(PROSE), "pass"),
        (page("Replaced"), "fail"),
        (Reply("", 404), "fail"),
        (Reply("", 403), "inconclusive"),
    ):
        server.routes["/"] = reply
        found = verified(site, "--live")
        assert (found["live page"], found["live other"]) == (result, "skipped")


def test_a_run_that_died_warns_and_verifies_once_resumed_in_a_managed_clone(site):
    site.workflow(repo={"url": str(site.remote)}).die_at("effect push done", where="before")
    found = verified(site)
    assert (found["journal"], "fail" in found.values()) == ("warn", False)
    site.run().ended("success")
    assert verified(site)["commit"] == "pass"


def test_a_page_that_was_taken_down_casts_no_doubt_on_the_trace(site, server):
    server.routes["/post"] = Reply("Here")
    site.workflow(probes=[{"name": "page", "url": f"{server.url}/post"}]).run().ended("success")
    server.routes["/post"] = Reply("", 404)
    done = site.gatepress("verify", "last", "--live")
    assert (done.code, "The page is gone" in done.out, "backup" in done.out) == (1, True, False)
