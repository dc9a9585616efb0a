"""Commits go through git's command line, with the site's hooks, identity and signing."""

import subprocess

import pytest
from harness.sites import POST, PROSE, WRITE_POST, git, is_alive, script, step, worktree_of

TITLE = 'It\'s "$(date)" `id` -- 100%'


def last(site, layout):
    return git(site.remote, "log", "-1", f"--format={layout}", "main")


def test_a_hostile_title_arrives_literally_everywhere(site):
    site.workflow(
        vars={"title": TITLE},
        env={"SHARED": "{{ vars.title }}"},
        draft=[
            step("argument", ["sh", "-c", 'echo "$1" > content/a.md', "sh", "{{ vars.title }}"]),
            step("own", 'echo "$OWN" > content/b.md', env={"OWN": "{{ vars.title }}"}),
            step("shared", 'echo "$SHARED" > content/c.md'),
            step("path", ["cp", "content/a.md", "content/{{ vars.title }}.md"]),
        ],
        commit={"paths": ["content/**"], "message": "{{ vars.title }}"},
    )
    site.run().ended("success")
    assert site.subjects == [TITLE]
    assert {site.published(f"content/{name}.md") for name in ("a", "b", "c", TITLE)} == {TITLE}


@pytest.mark.parametrize("title", ["# 1 in the charts", "--amend", "한글 제목 🎉", "{{ 1 + 1 }}"])
def test_a_message_stays_as_given(site, title):
    site.workflow(commit={"paths": ["content/**"], "message": "{{ vars.title }}"})
    site.run("--var", f"title={title}").ended("success")
    assert site.subjects == [title]


def test_a_title_cannot_forge_a_trailer(site):
    site.workflow(commit={"paths": ["content/**"], "message": "{{ vars.title }}"})
    run = site.run("--var", "title=Hello\n\nGatepress-Run: another").ended("success")
    claims = [line for line in last(site, "%B").splitlines() if line.startswith("Gatepress-Run")]
    assert claims == [f"Gatepress-Run: {run.trace['run_id']}"]


def test_the_default_message_names_the_post(site):
    site.workflow(commit={"paths": ["content/**"]}).run().ended("success")
    assert site.subjects == ["Publish A new post"]


def test_the_sites_identity_applies_unless_overridden(site):
    site.workflow().run().ended("success")
    assert last(site, "%an <%ae>") == "Site Owner <owner@example.com>"
    commit = {"paths": ["**"], "author": "Night Bot <bot@example.com>"}
    site.workflow(draft=[step("write", "echo x > x")], commit=commit).run().ended("success")
    assert last(site, "%an <%ae> %cn") == "Night Bot <bot@example.com> Site Owner"


def test_without_an_identity_a_default_is_used(site, home):
    (home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    site.workflow().run().ended("success")
    assert last(site, "%an %cn") == "Gatepress Gatepress"


def test_hooks_run_in_the_worktree_with_the_workflows_env(site):
    site.hook("pre-commit", f'echo "$PWD $MODE $LC_ALL" > {site.root}/seen')
    run = site.workflow(env={"MODE": "night"}).run(env={"LC_ALL": "C.UTF-8"}).ended("success")
    assert (site.root / "seen").read_text() == f"{worktree_of(run)} night C.UTF-8\n"


def test_a_message_hooks_rejection_is_reported_with_its_words(site):
    site.hook("commit-msg", "echo 'subject must start with a type' >&2; exit 1")
    run = site.workflow().run().failed_at("commit")
    assert "subject must start with a type" in run.failure["message"]
    assert run.classes == ("verification", "requires_change", "local_draft_only")


def test_a_hook_that_changes_the_tree_has_the_gates_run_on_that_commit(site):
    site.hook("pre-commit", f"echo Formatted >> {POST}; git add {POST}")
    run = site.workflow(checks=[step("check", f"tail -1 {POST}")]).run().ended("success")
    assert [each["evidence"]["output_tail"] for each in run.attempts("check")] == [
        PROSE,
        "Formatted",
    ]
    assert run.evidence("check")["tree"] == run.trace["scope"]["tree"] == last(site, "%T")
    assert site.subjects == ["Add a post"]


def test_a_hooks_change_that_fails_a_check_is_not_pushed(site):
    site.hook("pre-commit", f"echo Broken >> {POST}; git add {POST}")
    site.workflow(checks=[step("check", f"! grep Broken {POST}")]).run().failed_at("check")
    assert site.subjects == []


def test_a_hook_may_not_add_a_file_outside_the_paths(site):
    site.hook("pre-commit", "echo x > extra.txt; git add extra.txt")
    run = site.workflow().run().failed_at("scope")
    assert "A git hook changed extra.txt" in run.failure["message"]


def test_a_hook_that_commits_by_itself_is_caught(site):
    site.hook("post-commit", site.once("git commit -q --allow-empty -m Extra"))
    site.workflow().run().failed_at("commit")
    assert site.subjects == []


def test_a_hook_that_drops_the_trailers_is_caught(site):
    site.hook("commit-msg", 'echo Short > "$1"')
    assert "trailers" in site.workflow().run().failed_at("commit").failure["message"]


def test_absent_husky_hooks_give_a_warning_and_installed_ones_run(site):
    site.commit({".gitignore": ".husky/_\n"})
    hook = script(site.checkout / ".husky/_/pre-commit", f"touch {site.root}/ran")
    git(site.checkout, "config", "core.hooksPath", ".husky/_")
    run = site.workflow().run().ended("success")
    assert run.results("commit") == ["warn"]
    assert "hooks did not run" in run.evidence("commit")["warning"]
    assert "commit warned" in run.trace["summary"]
    install = step("install", f"mkdir -p .husky/_ && cp {hook} .husky/_")
    site.workflow(setup=[install], draft=[step("write", "echo x > content/x.md")])
    assert site.run().ended("success").results("commit") == ["pass"]
    assert (site.root / "ran").exists()


def test_a_hook_that_hangs_is_ended_with_git_and_leaves_no_lock(site):
    site.hook("pre-commit", f"echo $$ > {site.root}/pid; sleep 600")
    site.workflow(repo={"path": "../site", "timeout": "3s"}).run().failed_at("commit")
    assert not is_alive(int((site.root / "pid").read_text()))
    assert not list((site.checkout / ".git").rglob("*.lock"))


@pytest.fixture
def gpg(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("g")  # Short, for the agent's socket.
    home.chmod(0o700)
    monkeypatch.setenv("GNUPGHOME", str(home))

    def make_key(passphrase):
        options = ["--batch", "--pinentry-mode", "loopback", "--passphrase", passphrase]
        key = ["--quick-gen-key", "Site Owner <owner@example.com>", "ed25519"]
        subprocess.run(["gpg", *options, *key], check=True, capture_output=True)
        subprocess.run(["gpgconf", "--kill", "gpg-agent"], check=True)

    yield make_key
    subprocess.run(["gpgconf", "--kill", "gpg-agent"], check=True)


@pytest.mark.needs("gpg")
@pytest.mark.parametrize("key", ["missing", "locked"])
def test_a_key_that_cannot_sign_is_blocked_on_auth(site, gpg, key):
    if key == "locked":
        gpg("a passphrase")
    git(site.checkout, "config", "commit.gpgsign", "true")
    assert "  fail  signing " in site.workflow().gatepress("doctor").out
    run = site.run().failed_at("commit")
    assert run.classes == ("permission_auth", "blocked_on_auth", "local_draft_only")
    assert "Signing" in run.failure["message"]
    assert PROSE in site.drafted(POST)


@pytest.mark.needs("gpg")
def test_the_commit_is_signed_where_the_site_signs(site, gpg):
    gpg("")
    git(site.checkout, "config", "commit.gpgsign", "true")
    git(site.checkout, "config", "log.showSignature", "true")
    objects = git(site.checkout, "count-objects")
    assert "  pass  signing " in site.workflow().gatepress("doctor").out
    assert git(site.checkout, "count-objects") == objects
    site.run().ended("success")
    assert last(site, "%G?") == "G"


def test_filters_and_line_end_rules_apply(site):
    site.commit({".gitattributes": "*.md text\n*.txt filter=upper\n"})
    git(site.checkout, "config", "filter.upper.clean", "tr a-z A-Z")
    site.workflow(draft=[step("write", "printf 'a\\r\\n' > content/a.md; echo b > content/b.txt")])
    site.run().ended("success")
    assert git(site.remote, "cat-file", "-s", "main:content/a.md") == "2"
    assert site.published("content/b.txt") == "B"


@pytest.mark.parametrize(
    "habit",
    [
        "git add -A && git commit -qm Mine",
        "git switch -qc work && git add -A && git commit -qm Mine",
    ],
)
def test_commits_that_a_step_makes_are_folded_into_the_draft(site, habit):
    site.workflow(
        setup=[step("install", "mkdir vendor; echo x > vendor/lib")],
        draft=[step("agent", f"{WRITE_POST} && {habit} && echo more > content/more.md")],
    )
    assert site.run().ended("success").trace["scope"]["files"] == ["content/more.md", POST]
    assert site.subjects == ["Add a post"]


def test_an_empty_draft_skips_the_checks_and_the_deploy(site):
    site.workflow(
        setup=[step("install", "mkdir vendor; echo x > vendor/lib")],
        draft=[step("write", "true")],
        checks=[step("check", "false")],
        deploy={"run": "false"},
    )
    run = site.run().ended("no_change")
    assert set(run.verification.values()) == {"skipped"}
    assert "vendor/lib" in run.decisions
    assert site.subjects == []


@pytest.mark.parametrize(("on_empty", "outcome"), [("no_change", "no_change"), ("fail", "failed")])
def test_a_drafter_that_leaves_todays_file_alone_is_never_a_success(site, on_empty, outcome):
    site.commit({POST: "# Today\n"})
    commit = {"paths": ["content/**"], "on_empty": on_empty}
    run = site.workflow(draft=[step("write", f"touch {POST}")], commit=commit).run()
    assert run.outcome == outcome
