import shutil

from harness.sites import POST, PROSE, git, snapshot, step, worktree_of


def test_a_dry_run_shows_the_diff_and_urls_and_sends_nothing(site, server):
    site.hook("commit-msg", f'echo "$GATEPRESS_DRY_RUN" > {site.root}/hook')
    site.workflow(
        checks=[step("check", "true")],
        deploy={"uses": "version_url", "url": server.url, "secrets": ["DEPLOY_TOKEN"]},
        probes=[{"name": "page", "url": server.url + "/{{ run.posts[0].title | slug }}/"}],
    )
    before = snapshot(site.checkout)
    run = site.gatepress("run", "post", "--dry-run")
    assert run.code == 0
    assert f"+{PROSE}" in run.out
    assert f"would probe: {server.url}/a-new-post/" in run.out
    assert (site.root / "hook").read_text() == "1\n"
    assert (site.subjects, server.requests, site.drafts) == ([], [], "")
    assert snapshot(site.checkout) == before


def test_a_dry_run_has_a_worktree_of_its_own(site):
    dry = site.workflow().run("--dry-run").ended("dry_run")
    assert dry.trace["effects"] == []
    assert worktree_of(dry) != worktree_of(site.run().ended("success"))


def test_the_checks_run_even_with_nothing_drafted(site):
    site.workflow(checks=[step("check", "false")])
    run = site.run("--dry-run", "--skip", "write").failed_at("check")
    assert run.results("write") == ["skipped"]


def test_a_complete_series_ends_a_dry_run_as_it_would_a_real_one(site):
    site.commit({"content/day1.md": "One\n"})
    day = {"name": "day", "uses": "series", "pattern": "content/day{n}.md", "max": 1}
    site.workflow(draft=[day, step("write", "false")], checks=[step("check", "false")])
    assert site.run("--dry-run").ended("skipped").results("write") == ["skipped"]


def test_a_skipped_step_needs_no_secret(site):
    site.workflow(draft=[step("agent", "false", secrets=["MODEL_KEY"])])
    site.run("--dry-run").failed_at("isolate")
    site.run("--dry-run", "--skip", "agent").ended("dry_run")


def test_a_mistake_in_a_probe_is_found_by_a_dry_run(site):
    site.workflow(probes=[{"name": "page", "url": "http://127.0.0.1/{{ steps.write.slug }}"}])
    assert "slug" in site.run("--dry-run").failed_at("page").failure["message"]


def test_base_head_works_in_a_shallow_detached_clone_with_no_remote(site):
    site.commit({"content/more.md": "More\n"})
    clone = site.root / "ci"
    git(site.root, "clone", "-q", "--depth=1", f"file://{site.remote}", clone)
    git(clone, "checkout", "-q", "--detach")
    git(clone, "commit", "-q", "--allow-empty", "-m", "Under review")
    shutil.rmtree(site.remote)
    run = site.workflow().run("--dry-run", "--base", "HEAD", "--repo", clone).ended("dry_run")
    assert run.trace["scope"]["base"] == git(clone, "rev-parse", "HEAD")
    assert run.trace["scope"]["files"] == [POST]


def test_an_unknown_base_is_named(site):
    run = site.workflow().run("--dry-run", "--base", "nope").failed_at("isolate")
    assert '"nope" is not a commit' in run.failure["message"]
