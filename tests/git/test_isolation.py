"""The user's checkout is left alone, and the worktree is ours to mend."""

import shutil
from pathlib import Path

import pytest
from harness.command import BIN, wait_for
from harness.sites import (
    NEXT_DAY,
    POST,
    WRITE_POST,
    Site,
    git,
    snapshot,
    step,
    worktree_of,
    write,
)


def make_dirty(checkout):
    write(checkout, {"content/index.md": "# Stashed\n"})
    git(checkout, "stash", "-q")
    write(checkout, {"content/staged.md": "Staged\n"})
    git(checkout, "add", "content/staged.md")
    unfinished = {"content/index.md": "# Half", POST: "My own", "node_modules/a/index.js": "x"}
    write(checkout, unfinished)


@pytest.mark.parametrize(("check", "outcome"), [("true", "success"), ("false", "failed")])
def test_a_dirty_checkout_is_left_byte_for_byte(site, check, outcome):
    make_dirty(site.checkout)
    before = snapshot(site.checkout)
    run = site.workflow(checks=[step("check", f"rm -rf node_modules/*; {check}")]).run()
    assert (run.outcome, run.trace["scope"]["checkout"]) == (outcome, "dirty")
    assert snapshot(site.checkout) == before
    assert "content/staged.md" not in site.files
    assert site.published("content/index.md") == "# Home"


def test_an_untracked_file_alone_makes_a_checkout_dirty(site):
    git(site.checkout, "config", "status.showUntrackedFiles", "no")
    write(site.checkout, {"ideas.txt": "x"})
    before = snapshot(site.checkout)
    assert site.workflow().run().ended("success").trace["scope"]["checkout"] == "dirty"
    assert snapshot(site.checkout) == before


def test_a_clean_checkout_is_fast_forwarded(site):
    run = site.workflow().run().ended("success")
    assert git(site.checkout, "rev-parse", "HEAD") == site.tip == run.trace["scope"]["commit"]
    assert (site.checkout / POST).exists()
    assert git(site.checkout, "status", "--porcelain") == ""
    assert [(e["kind"], e["status"]) for e in run.trace["effects"]] == [
        ("push", "done"),
        ("fast_forward", "done"),
    ]
    assert site.drafts == ""


@pytest.mark.parametrize(
    "command",
    [
        ("switch", "-qc", "topic"),
        ("checkout", "-q", "--detach"),
        ("commit", "-q", "--allow-empty", "-m", "Not pushed yet"),
    ],
)
def test_a_checkout_that_stands_elsewhere_is_not_moved(site, command):
    git(site.checkout, *command)
    before = snapshot(site.checkout)
    run = site.workflow().run().ended("success")
    assert snapshot(site.checkout) == before
    assert "Did not fast-forward" in run.decisions
    assert site.subjects == ["Add a post"]


def test_update_false_leaves_a_clean_checkout(site):
    before = snapshot(site.checkout)
    site.workflow(repo={"path": "../site", "update": False}).run().ended("success")
    assert snapshot(site.checkout) == before


def test_work_begun_during_the_run_stops_the_fast_forward(site):
    site.workflow(checks=[step("owner", f"echo mine > {site.checkout}/{POST}")])
    assert "unfinished work" in site.run().ended("success").decisions
    assert (site.checkout / POST).read_text() == "mine\n"


def test_the_fast_forward_never_overwrites_an_ignored_file(site):
    write(site.checkout, {POST: "mine", ".git/info/exclude": ""})
    git(site.checkout, "config", "extensions.worktreeConfig", "true")
    write(site.root, {"excludes": POST})
    git(site.checkout, "config", "--worktree", "core.excludesFile", site.root / "excludes")
    site.workflow().run()
    assert (site.checkout / POST).read_text() == "mine"


def test_the_draft_stands_on_the_remote_and_not_on_a_stale_checkout(site):
    site.workflow(setup=[], draft=NEXT_DAY, repo={"path": "../site", "update": False})
    site.run().ended("success")
    site.run().ended("success")
    assert site.files[1:3] == ["content/day1.md", "content/day2.md"]


def test_a_failed_run_moves_none_of_the_users_refs(site):
    tracking = git(site.checkout, "rev-parse", "origin/main")
    rival = site.rival("echo x > content/x.md && git tag v1 && git push -q --tags")
    site.workflow(draft=[step("rival", rival)]).run()
    site.workflow(checks=[step("no", "false")]).run().failed_at("no")
    assert git(site.checkout, "rev-parse", "origin/main") == tracking != site.tip
    assert git(site.checkout, "tag") == ""
    assert not (site.checkout / ".git/FETCH_HEAD").exists()


def test_the_worktree_keeps_ignored_caches_and_drops_the_rest(site):
    mess = "mkdir -p node_modules; echo 1 >> node_modules/runs; echo x > junk; echo x > .gitignore2"
    site.workflow(draft=NEXT_DAY, checks=[step("mess", f"test ! -e junk && {{ {mess}; }}")])
    site.run().ended("success")
    run = site.run().ended("success")
    assert (worktree_of(run) / "node_modules/runs").read_text() == "1\n1\n"
    assert not worktree_of(run).is_relative_to(site.checkout)


def test_stale_locks_are_cleared_in_our_worktree_and_left_in_the_users(site):
    first = site.workflow(draft=NEXT_DAY).run()
    ours = Path(git(worktree_of(first), "rev-parse", "--absolute-git-dir")) / "index.lock"
    theirs = site.checkout / ".git/index.lock"
    ours.touch()
    theirs.touch()
    run = site.run().ended("success")
    assert (ours.exists(), theirs.exists()) == (False, True)
    assert "Cleared index.lock" in run.decisions
    assert "Did not fast-forward the checkout: Its index.lock exists" in run.decisions


@pytest.mark.parametrize("damage", ["worktree", "link", "admin", "index", "state"])
def test_a_damaged_worktree_is_made_again(site, damage):
    worktree = worktree_of(site.workflow(draft=NEXT_DAY).run())
    admin = Path(git(worktree, "rev-parse", "--absolute-git-dir"))
    {
        "worktree": lambda: shutil.rmtree(worktree),
        "link": lambda: (worktree / ".git").unlink(),
        "admin": lambda: shutil.rmtree(admin),
        "index": lambda: (admin / "index").write_text("garbage"),
        "state": lambda: shutil.rmtree(site.root / "state"),
    }[damage]()
    site.run().ended("success")
    assert "content/day2.md" in site.files


def test_repo_copy_brings_ignored_files_as_copies(site):
    site.commit({".gitignore": ".env\n"})
    write(site.checkout, {".env": "KEY=1\n"})
    site.workflow(
        repo={"path": "../site", "copy": [".env", ".absent"]},
        checks=[step("env", "grep KEY=1 .env && echo changed > .env")],
    )
    assert "Did not copy .absent" in site.run().ended("success").decisions
    assert (site.checkout / ".env").read_text() == "KEY=1\n"
    assert ".env" not in site.files


def test_inherited_git_variables_reach_neither_git_nor_steps(site):
    other = Site(site.root / "other")
    before = snapshot(other.checkout)
    site.workflow(checks=[step("unset", 'test -z "$GIT_DIR$GIT_INDEX_FILE$GIT_WORK_TREE"')])
    env = {
        "GIT_DIR": f"{other.checkout}/.git",
        "GIT_INDEX_FILE": f"{other.checkout}/.git/index",
        "GIT_WORK_TREE": str(other.checkout),
    }
    site.run(env=env).ended("success")
    assert (site.subjects, other.subjects) == (["Add a post"], [])
    assert snapshot(other.checkout) == before


def test_sha256_repositories_and_index_v4_work(tmp_path):
    site = Site(tmp_path / "sha256", "--object-format=sha256")
    git(site.checkout, "config", "index.version", "4")
    site.workflow(draft=NEXT_DAY).run().ended("success")
    site.workflow(draft=NEXT_DAY, repo={"url": str(site.remote)}).run().ended("success")
    assert "content/day2.md" in site.files


def test_a_sparse_checkout_gives_a_whole_worktree(site):
    site.commit({"layouts/base.html": "x\n"})
    git(site.checkout, "sparse-checkout", "set", "content")
    site.workflow(checks=[step("layout", "test -e layouts/base.html")]).run().ended("success")
    assert not (site.checkout / "layouts").exists()
    assert "layouts/base.html" in site.files


def test_a_relative_remote_and_another_remote_name_work(site):
    git(site.checkout, "remote", "add", "live", "../remote.git")
    site.workflow(repo={"path": "../site", "remote": "live"}).run().ended("success")
    assert site.subjects == ["Add a post"]


def test_the_branch_defaults_to_the_remotes_own(site):
    git(site.remote, "branch", "pages", "main")
    git(site.remote, "symbolic-ref", "HEAD", "refs/heads/pages")
    assert site.workflow().run().ended("success").trace["scope"]["branch"] == "pages"
    assert (site.subjects, git(site.remote, "log", "-1", "--format=%s")) == ([], "Add a post")


def test_a_project_inside_its_site_does_not_dirty_it(site):
    site.project = site.checkout
    site.workflow(repo={"path": "."}, draft=NEXT_DAY).commit({})
    site.run().ended("success")
    assert site.run().ended("success").trace["scope"]["checkout"] == "clean"
    assert git(site.checkout, "status", "--porcelain") == ""


@pytest.mark.files_only
def test_two_runs_on_one_branch_take_turns(site):
    began, go = site.root / "began", site.root / "go"
    hold = step("hold", f"touch {began}; until test -e {go}; do sleep 0.02; done")
    site.workflows(
        first=site.definition(draft=NEXT_DAY, checks=[hold]), second=site.definition(draft=NEXT_DAY)
    )
    first = site.start("run", "first", "--json")
    wait_for(began.exists)
    second = site.start("run", "second", "--json")
    journals = site.project / "traces/second"
    wait_for(lambda: any(b"holds the branch" in j.read_bytes() for j in journals.glob("2*/ev*")))
    go.touch()
    first.finish().ended("success")
    assert second.finish().ended("success").trace["scope"]["files"] == ["content/day2.md"]


@pytest.mark.parametrize(
    ("repo", "named"),
    [
        ({"path": "../absent"}, "absent does not exist"),
        ({"path": "."}, "not the top folder"),
        ({"path": "../site/content"}, "not the top folder"),
        ({"path": "../site", "branch": "mian"}, 'no branch "mian"'),
        ({"path": "../site", "remote": "orgin"}, 'no remote named "orgin"'),
        ({"url": "../absent.git"}, "absent.git"),
    ],
)
def test_what_is_missing_is_named(site, repo, named):
    run = site.workflow(repo=repo).run().failed_at("isolate")
    assert named in run.failure["message"]
    assert run.classes == ("discovery", "requires_change", "no_file_changed")
    assert run.results("write") == ["skipped"]


def test_a_missing_git_is_named(site):
    run = site.workflow(draft=[step("write", WRITE_POST)]).run(env={"PATH": str(BIN)})
    assert f"git was not found on PATH ({BIN})" in run.failed_at("isolate").failure["message"]


def test_repo_copy_refuses_what_could_be_published_and_keeps_no_stale_copy(site):
    site.commit({".gitignore": ".env\n"})
    write(site.checkout, {".env": "KEY=1\n", "content/index.md": "Unfinished"})
    run = site.workflow(repo={"path": "../site", "copy": ["content/index.md"]}).run()
    assert "does not ignore" in run.failed_at("isolate").failure["message"]
    run = site.workflow(repo={"path": "../site", "copy": [".env"]}, draft=NEXT_DAY).run()
    (site.checkout / ".env").unlink()
    assert (worktree_of(run) / ".env").exists()
    assert not (worktree_of(site.run()) / ".env").exists()


def test_edits_are_seen_where_git_is_told_not_to_look(site):
    git(site.checkout, "config", "core.ignoreStat", "true")
    site.workflow(draft=[step("edit", "echo More >> content/index.md")]).run().ended("success")


def test_an_install_inside_commit_paths_survives_and_other_ignored_files_do_not(site):
    leave = "cd content; mkdir -p node_modules public; touch node_modules/a public/b"
    look = step("look", f"ls content/*/* || true; {leave}")
    site.workflow(draft=NEXT_DAY, setup=[look]).run().ended("success")
    assert site.run().evidence("look")["output_tail"] == "content/node_modules/a"
