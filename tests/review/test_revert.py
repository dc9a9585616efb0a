import pytest
from harness.hosts import Reply, page
from harness.sites import POST, git, step

SLOT = "2026-03-01T04:00:00Z"
REVERTED = ['Revert "Add a post"', "Add a post"]


def reverting(site, server, reply=None, **keys):
    server.routes["/post"] = reply or Reply("", 404)
    probe = {"name": "page", "url": f"{server.url}/post", "fresh": True, "timeout": "1ms"}
    keys = {"deploy": {"run": 'echo "$GATEPRESS_COMMIT"'}, "probes": [probe]} | keys
    return site.workflow(on_failure="revert", **keys)


def test_a_wrong_page_is_taken_back_and_that_deploy_is_awaited(site, server):
    site.commit({"content/[a]*.md": "Old fault \n"})
    before = git(site.remote, "rev-parse", "main^{tree}")
    draft = [step("write", f"echo New > {POST}; echo Mended > 'content/[a]*.md'")]
    checks = [step("build", "ls content"), {"name": "built", "uses": "output", "path": POST}]
    run = (
        reverting(site, server, draft=draft, checks=checks).run("--slot", SLOT).ended("reverted", 3)
    )
    assert (site.subjects[:2], git(site.remote, "rev-parse", "main^{tree}")) == (REVERTED, before)
    assert (
        run.evidence("deploy")["output_tail"] == site.tip == git(site.checkout, "rev-parse", "HEAD")
    )
    assert (run.results("build"), run.results("built")) == (["pass"] * 2, ["pass", "skipped"])
    assert (run.failure["step"], run.failure["blast_radius"]) == ("page", "external_side_effect")
    assert run.trace["scope"]["commit"] == git(site.remote, "rev-parse", "main~1")
    site.gatepress("resume", "last", "--json").ended("reverted", 3)
    site.project.joinpath("traces").rename(site.root / "lost")
    site.run("--slot", SLOT).ended("skipped")


@pytest.mark.parametrize("reply", [Reply("", 403), Reply("", 503), page("An old copy")])
def test_an_unseen_or_merely_stale_page_is_never_reverted(site, server, reply):
    reverting(site, server, reply).run().failed_at("page", 3)
    assert site.subjects == ["Add a post"]


@pytest.mark.parametrize(
    ("keys", "outcome"),
    [
        ({"deploy": {"run": "false"}}, "failed"),
        ({"deploy": {"run": "false", "optional": True}}, "failed"),
        ({"probes": [step("smoke", "absent-tool")]}, "failed"),
        ({"probes": [step("smoke", "sleep 9", timeout="100ms")]}, "failed"),
        ({"probes": [step("smoke", "false", optional=True)]}, "success"),
        ({"probes": [step("smoke", "false")]}, "reverted"),
    ],
)
def test_only_a_probe_that_saw_something_wrong_condemns(site, server, keys, outcome):
    assert reverting(site, server, **keys).run().outcome == outcome


def test_a_revert_that_fails_a_check_is_not_pushed(site, server):
    run = (
        reverting(site, server, checks=[step("links", f"test -e {POST}")])
        .run()
        .failed_at("links", 3)
    )
    assert "could not be reverted" in run.trace["summary"]
    assert site.subjects == ["Add a post"]


def test_a_hook_may_not_add_to_the_revert(site, server):
    site.hook("pre-commit", f"test -e {POST} || {{ echo x > content/extra; git add content; }}")
    reverting(site, server).run().failed_at("commit", 3)
    assert site.subjects == ["Add a post"]


@pytest.mark.parametrize(
    ("rival", "outcome", "newest"),
    [
        ("echo x > other", "reverted", REVERTED[0]),
        (f"echo Mended > {POST}", "failed", "Rival"),
        (f"rm {POST}", "reverted", "Rival"),
    ],
)
def test_a_commit_that_comes_during_the_revert_is_respected(site, server, rival, outcome, newest):
    check = step("check", f"test -e {POST} || {site.once(site.rival(rival))}")
    assert reverting(site, server, checks=[check]).run().outcome == outcome
    assert site.subjects[0] == newest


@pytest.mark.parametrize(
    ("death", "where"),
    [
        ("revert_begun", "after"),
        ("effect revert unknown", "after"),
        ("effect revert done", "before"),
        ("concluded", "before"),
    ],
)
def test_a_death_while_reverting_gives_one_revert(site, server, death, where):
    reverting(site, server).die_at(death, where=where)
    run = site.run().ended("reverted", 3)
    assert (site.subjects, run.evidence("deploy")["output_tail"]) == (REVERTED, site.tip)
