"""One commit reaches the remote, on top of what was checked, or none does."""

import re

import pytest
from harness.hosts import Reply
from harness.sites import POST, PROSE, git, script, step, write

from gatepress.trace import journal


def test_an_unrelated_commit_during_the_checks_is_built_on_and_checked_again(site):
    rival = site.once(site.rival("echo x > content/other.md"))
    site.workflow(
        setup=[step("install", "true")],
        checks=[step("check", f"ls content; {rival}")],
        deploy={"run": 'echo "$GATEPRESS_COMMIT"'},
    )
    run = site.run().ended("success")
    assert site.subjects == ["Add a post", "Rival"]
    assert [len(run.attempts(name)) for name in ("install", "write", "check")] == [2, 1, 2]
    assert "other.md" in run.evidence("check")["output_tail"]
    assert run.evidence("check")["tree"] == git(site.remote, "rev-parse", "main^{tree}")
    assert run.evidence("deploy")["output_tail"] == site.tip
    assert run.trace["scope"]["files"] == [POST]
    assert [each["recoverability"] for each in run.trace["recovered"]] == ["retried_and_succeeded"]


def test_a_check_that_fails_on_the_new_tip_stops_the_push(site):
    rival = site.once(site.rival("echo x > broken"))
    run = site.workflow(checks=[step("check", f"test ! -e broken && {rival}")]).run()
    assert run.failed_at("check").failure["blast_radius"] == "local_draft_only"
    assert site.subjects == ["Rival"]


def test_a_conflict_pushes_nothing_and_keeps_the_draft(site):
    site.workflow(checks=[step("check", site.once(site.rival(f"echo theirs > {POST}")))])
    run = site.run().ended("failed", 1)
    assert f"conflicts with a newer commit on origin/main in {POST}" in run.failure["message"]
    assert site.published(POST) == "theirs"
    assert PROSE in site.drafted(POST)
    assert PROSE in run.artifacts("patch")[-1].read_text()
    assert site.drafts in run.failure["next"]
    assert run.trace["scope"]["files"] == [POST]
    everything = [p for p in site.root.rglob("*") if p.suffix in (".md", ".patch") and p.is_file()]
    assert not [path for path in everything if b"<<<<<<<" in path.read_bytes()]


def test_the_same_change_pushed_by_another_is_no_change(site):
    rival = site.once(site.rival(f'cp "$OLDPWD/{POST}" {POST}'))
    site.workflow(checks=[step("check", rival)]).run().ended("no_change")
    assert (site.subjects, site.drafts) == (["Rival"], "")


def test_a_commit_that_the_owner_removed_does_not_come_back(site):
    site.commit({"content/leak.md": "Private\n"}, "Leak")
    remove = site.once(f"git -C {site.remote} update-ref refs/heads/main main~1")
    site.workflow(checks=[step("check", remove)]).run().ended("success")
    assert site.subjects == ["Add a post"]
    assert "content/leak.md" not in site.files


def test_a_branch_that_keeps_moving_is_given_up_after_five_more_tries(site):
    site.workflow(checks=[step("check", site.rival("echo x >> content/busy.md"))])
    run = site.run().failed_at("push")
    assert run.results("push") == ["fail"] * 6
    assert run.classes[1:] == ("safe_to_retry", "committed_not_pushed")
    assert set(site.subjects) == {"Rival"}


def test_a_refusal_is_not_retried(site):
    site.hook("pre-receive", f"echo 1 >> {site.root}/tries; echo Frozen >&2; exit 1", remote=True)
    run = site.workflow().run().failed_at("push")
    assert (site.root / "tries").read_text() == "1\n"
    assert (run.classes[0], run.classes[2]) == ("permission_auth", "committed_not_pushed")
    assert "Frozen" in run.failure["message"]
    assert PROSE in site.drafted(POST)
    git(site.checkout, "apply", run.artifacts("patch")[0])
    assert PROSE in (site.checkout / POST).read_text()


def test_a_refusal_that_sounds_like_a_race_is_still_a_refusal(site):
    site.hook("pre-receive", "echo 'non-fast-forward, fetch first' >&2; exit 1", remote=True)
    assert site.workflow().run().failed_at("push").results("push") == ["fail"]


@pytest.mark.parametrize(
    ("setting", "where", "radius"),
    [("url", "isolate", "no_file_changed"), ("pushurl", "push", "committed_not_pushed")],
)
def test_a_401_without_credentials_is_blocked_on_auth(site, server, setting, where, radius):
    server.routes["*"] = Reply("", 401, {"www-authenticate": 'Basic realm="git"'})
    git(site.checkout, "config", f"remote.origin.{setting}", f"{server.url}/site.git")
    run = site.workflow().run().failed_at(where)
    assert run.classes == ("permission_auth", "blocked_on_auth", radius)


def test_ssh_has_no_way_to_prompt(site):
    asks = "(: </dev/tty) 2>/dev/null && sleep 600; read answer\n"
    ssh = script(site.root / "ssh", 'echo "$SSH_ASKPASS_REQUIRE: Permission denied" >&2; exit 255')
    script(site.root / "ssh-asks", asks.replace("read answer", f"exec {ssh}"))
    git(site.checkout, "remote", "set-url", "origin", "ssh://git@127.0.0.1/site.git")
    run = site.workflow().run(env={"GIT_SSH_COMMAND": f"{site.root}/ssh-asks"})
    assert run.failed_at("isolate").classes[1] == "blocked_on_auth"
    assert "never: Permission denied" in run.failure["message"]


def test_no_tag_is_pushed_and_nothing_is_stashed(site):
    for key in ("push.followTags", "rebase.autoStash", "merge.autoStash", "remote.origin.mirror"):
        git(site.checkout, "config", key, "true")
    git(site.checkout, "tag", "-a", "private", "-m", "Private")
    git(site.checkout, "branch", "secret-plans")
    write(site.checkout, {"content/index.md": "Unfinished"})
    site.workflow(checks=[step("check", site.once(site.rival("echo x > x")))])
    site.run().ended("success")
    assert git(site.remote, "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert git(site.checkout, "stash", "list") == ""


def test_a_push_that_lands_without_an_answer_is_adopted(site):
    site.hook("post-receive", "kill -9 $PPID", remote=True)
    site.hook("reference-transaction", '[ "$1" != committed ] || kill -9 $PPID', remote=True)
    run = site.workflow().run().ended("success")
    assert site.subjects == ["Add a post"]
    assert "Adopt" in run.decisions
    assert run.trace["effects"][0]["status"] == "done"


def test_a_push_that_hangs_is_unknown_and_exits_3(site):
    site.hook("pre-receive", "sleep 600", remote=True)
    run = site.workflow(repo={"path": "../site", "timeout": "3s"}).run().failed_at("push", 3)
    assert run.trace["effects"][0]["status"] == "unknown"
    assert run.failure["blast_radius"] == "external_side_effect"
    assert "may have landed" in run.trace["summary"]


def test_remote_head_fails_when_the_commit_vanishes_after_the_push(site):
    site.hook("post-receive", "read old new ref; git update-ref $ref $old", remote=True)
    run = site.workflow(deploy={"run": "true"}).run().failed_at("remote_head", 3)
    assert run.verification["deploy"] == "skipped"


def test_remote_head_passes_under_a_later_commit(site):
    later = "git update-ref $ref $(git commit-tree -p $new -m Bot $new^{tree})"
    site.hook("post-receive", f"read old new ref; {later}", remote=True)
    assert site.workflow().run().ended("success").verification["remote_head"] == "pass"
    assert site.subjects == ["Bot", "Add a post"]


def test_the_sites_pre_push_hook_can_stop_the_push(site):
    site.hook("pre-push", "echo Tests failed; exit 1")
    run = site.workflow().run().failed_at("push")
    assert "pre-push hook stopped the push: Tests failed" in run.failure["message"]
    assert (run.classes[0], site.subjects) == ("verification", [])


def test_trailers_name_the_run_and_a_line_of_its_journal(site):
    run = site.workflow().run().ended("success")
    trailers = git(site.remote, "log", "-1", "--format=%(trailers)", "main")
    found = re.fullmatch(r"Gatepress-Run: (\S+)\nGatepress-Evidence: (\d+) (\w{64})", trailers)
    assert found[1] == run.trace["run_id"]
    assert journal.read(run.folder).events[int(found[2])].prev == found[3]


@pytest.mark.parametrize("repo", [{"path": "../site"}, {"url": "../remote.git"}])
def test_a_step_cannot_push_by_habit(site, repo):
    habit = f"echo x > {POST}; git add -A; git commit -qm Mine; git push origin HEAD:main"
    run = site.workflow(repo=repo, draft=[step("agent", f"git fetch -q origin && {habit}")]).run()
    assert "only-gatepress-pushes" in run.failed_at("agent").evidence("agent")["output_tail"]
    assert site.subjects == []


def test_a_hook_that_pushes_publishes_nothing_in_a_dry_run(site):
    git(site.checkout, "config", "remote.origin.pushurl", f"file://{site.remote}")
    site.hook("post-commit", "git push origin HEAD:main")
    site.workflow().run("--dry-run").ended("dry_run")
    assert site.subjects == []


def test_a_deploy_command_may_push(site):
    site.workflow(deploy={"run": "git push origin HEAD:refs/heads/live"}).run().ended("success")
    assert git(site.remote, "rev-parse", "live") == site.tip


def test_a_push_that_one_of_two_urls_takes_is_public(site):
    mirror = site.root / "mirror.git"
    git(site.root, "clone", "-q", "--bare", site.remote, mirror)
    script(mirror / "hooks/pre-receive", "exit 1")
    for url in (site.remote, mirror):
        git(site.checkout, "config", "--add", "remote.origin.pushurl", url)
    assert site.workflow().run().ended("success").results("push") == ["warn"]
