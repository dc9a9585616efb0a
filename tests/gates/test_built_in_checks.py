"""`scope`, `whitespace`, `secrets` and `output`."""

import pytest
from harness.sites import POST, WRITE_POST, step, write


def drafting(site, files, **keys):
    write(site.root / "draft", files)
    return site.workflow(draft=[step("write", f"cp -R {site.root}/draft/. .")], **keys)


def test_a_listed_path_that_matches_nothing_is_fine(site):
    site.workflow(commit={"paths": ["content/**", "static/images/**"]}).run().ended("success")
    assert POST in site.files


def test_a_double_star_matches_at_the_root_and_below(site):
    drafting(site, {"a.md": "A\n", "x/y/b.md": "B\n"}, commit={"paths": ["**/*.md"]})
    assert site.run().ended("success").trace["scope"]["files"] == ["a.md", "x/y/b.md"]


@pytest.mark.parametrize("stray", ["package.json", "content/deep/b.md", "한글 파일.txt"])
def test_a_file_outside_the_paths_fails_scope(site, stray):
    drafting(site, {POST: "A\n", stray: "B\n"}, commit={"paths": ["content/*.md"]})
    assert f"changed {stray}, outside" in site.run().failed_at("scope").failure["message"]
    assert site.subjects == []


@pytest.mark.parametrize(
    ("command", "allow", "outcome"),
    [
        ("rm content/index.md", None, "failed"),
        ("git mv content/index.md content/home.md", None, "failed"),
        ("rm content/index.md", ["delete"], "success"),
        ("echo x >> content/index.md", ["add"], "failed"),
        ("chmod +x content/index.md", ["add"], "failed"),
        ("ln -sf ../.gitignore content/index.md", ["modify"], "success"),
    ],
)
def test_allow_limits_what_is_done_to_files(site, command, allow, outcome):
    commit = {"paths": ["content/**"], "allow": allow}
    run = site.workflow(draft=[step("write", command)], commit=commit).run()
    assert (run.outcome, run.verification["scope"] == "pass") == (outcome, outcome == "success")


def test_a_cover_in_an_ignored_path_is_named_with_its_rule(site):
    site.commit({".gitignore": "# Images\n*.png\n"})
    run = drafting(site, {POST: "A\n", "content/cover.png": "x"}).run().failed_at("scope")
    assert "content/cover.png (by .gitignore:2:*.png)" in run.failure["message"]
    assert POST not in site.files
    site.run().failed_at("scope")


def test_ignored_files_that_the_draft_did_not_write_are_no_fault(site):
    site.commit({".gitignore": "*.cache\n"})
    site.workflow(setup=[step("warm", "touch content/a.cache")]).run().ended("success")


@pytest.mark.parametrize("command", [f"echo x >> {POST}", f"rm {POST}", f": > {POST}; git add -u"])
def test_a_check_that_changes_the_draft_fails_scope(site, command):
    run = site.workflow(checks=[step("format", command)]).run().failed_at("scope")
    assert f"A check changed the drafted {POST}" in run.failure["message"]


def test_what_setup_and_checks_leave_is_listed_and_never_committed(site):
    site.workflow(
        setup=[step("install", "echo x > content/lock.json; echo x >> .gitignore")],
        checks=[step("build", "echo x > content/report.txt; git add -A")],
    )
    run = site.run().ended("success")
    assert site.files == [".gitignore", "content/index.md", POST]
    assert "content/lock.json" in run.decisions
    assert "content/report.txt" in run.decisions


def test_checks_see_the_draft_staged(site):
    run = site.workflow(checks=[step("staged", "git diff --cached --name-only")]).run()
    assert run.evidence("staged")["output_tail"] == POST


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("new/a.css", "One\nTwo \n", "2: trailing whitespace"),
        ("a.yaml", "Not Markdown  \n", "1: trailing whitespace"),
        ("a.js", "One \r\n", "1: trailing whitespace"),
        ("a.js", "One\n\n", "2: blank line at end of file"),
        ("a.js", " \tOne\n", "1: space before tab in indent"),
        ("a.md", "<<<<<<< HEAD\nA\n=======\nB\n>>>>>>> theirs\n", "1: conflict marker"),
    ],
)
def test_whitespace_sees_a_fault_in_a_new_file(site, name, text, fault):
    run = drafting(site, {f"content/{name}": text}).run().failed_at("whitespace")
    assert run.evidence("whitespace")["problems"][0] == f"content/{name}:{fault}"


def test_whitespace_accepts_prose_and_old_faults(site):
    site.commit({"content/old.js": "Old fault \n", ".gitattributes": "*.svg -whitespace\n"})
    files = {
        "content/old.js": "Old fault \nA new line\n",
        **{f"content/a.{each}": "One \n \n \tTwo\t\n\n" for each in ("md", "rst", "qmd", "html")},
        "content/new/a.md": "Heading\n=======\n\nA break  \nhere\n",
        "content/crlf.md": "One\r\nA break  \r\nTwo\r\n",
        "content/image.png": b"\x00 \n\n",
        "content/drawing.svg": "<svg> \n",
    }
    assert drafting(site, files).run().ended("success").verification["whitespace"] == "pass"


def test_whitespace_can_be_turned_off(site):
    drafting(site, {"content/a.js": "x \n"}, commit={"paths": ["content/**"], "whitespace": False})
    assert site.run().ended("success").verification["whitespace"] == "skipped"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f'echo "key: $KEY" > {POST}', "Post"),
        (f'printf %s "$KEY" | base64 > {POST}', "Post"),
        ("printf '\\0%s' \"$KEY\" > content/a.png", "Post"),
        ('echo x > "content/$KEY.md"', "Post"),
        (WRITE_POST, "Post {{ env.KEY }}"),
    ],
)
def test_a_secret_in_the_change_stops_the_run_and_is_in_no_trace(site, command, message):
    key = "sk-live-8f3b2a91c7d4"
    commit = {"paths": ["content/**"], "message": message}
    site.workflow(secrets=["KEY"], draft=[step("write", command)], commit=commit)
    run = site.run(env={"KEY": key}).failed_at("secrets")
    assert "the value of KEY" in run.failure["message"]
    stored = [path for path in run.folder.rglob("*") if path.is_file()]
    assert [p for p in stored if key.encode() in p.read_bytes() or key in p.name] == []
    assert key not in run.out + run.err


def test_a_secret_that_a_hook_puts_in_the_message_is_caught(site):
    site.hook("commit-msg", 'echo "Token: $KEY" >> "$1"')
    site.workflow(secrets=["KEY"]).run(env={"KEY": "sk-live-8f3b2a91c7d4"}).failed_at("secrets")
    assert site.subjects == []


BUILD = "mkdir -p public/post && echo '<h1>Tom &amp; <b>Jerry</b></h1>' > public/post/index.html"


def built(site, build, **options):
    output = {"name": "page", "uses": "output", "path": "public/post/index.html", **options}
    return site.workflow(checks=[step("build", build, retries=1, interval="1ms"), output])


def test_output_passes_on_the_page_that_the_build_wrote(site):
    built(site, BUILD, path="public/post", contains=["Tom & Jerry", "<h1>"]).run().ended("success")


def test_output_names_the_text_that_is_missing(site):
    run = built(site, BUILD, contains=["Spike"]).run().failed_at("page")
    assert 'lacks "Spike"' in run.failure["message"]


def test_an_earlier_runs_page_does_not_count(site):
    built(site, BUILD, contains=["Spike"]).run()
    run = built(site, "true").run().failed_at("page")
    assert "did not write" in run.failure["message"]
    assert site.subjects == []


def test_an_earlier_attempts_page_does_not_count(site):
    built(site, site.once(f"{BUILD}; exit 1")).run().failed_at("page")


def test_a_page_built_before_the_branch_moved_does_not_count(site):
    built(site, site.once(f"{BUILD}; {site.rival('echo x > x')}")).run().failed_at("page")


def test_a_builder_that_skips_unchanged_files_passes_again(site):
    careful = f"test -e public/post/index.html || {{ {BUILD}; touch -t 200001010000 public/*/*; }}"
    built(site, careful, contains=["Spike"]).run()
    built(site, careful).run().ended("success")


@pytest.mark.parametrize("phase", ["setup", "draft"])
def test_a_page_from_before_the_checks_does_not_count(site, phase):
    output = {"name": "page", "uses": "output", "path": "public/post"}
    steps = {"draft": [step("write", WRITE_POST)]}
    steps[phase] = [*steps.get(phase, []), step("preview", BUILD)]
    site.workflow(**steps, checks=[output]).run().failed_at("page")


def test_a_built_page_that_the_commit_holds_counts(site):
    site.workflow(checks=[{"name": "page", "uses": "output", "path": POST}]).run().ended("success")


@pytest.mark.parametrize(
    "later",
    [
        [step("links", "false", optional=True)],
        [step("links", "exit 7", inconclusive_on=[7], fallback=step("manual", "true"))],
        [step("restore", f"git checkout -- {POST}")],
        [step("a", f"git checkout -- {POST}", parallel=True), step("b", "true", parallel=True)],
    ],
)
def test_a_checks_edit_is_caught_though_a_later_one_takes_it_back(site, later):
    site.workflow(checks=[step("fix", f"echo Fixed > {POST}"), *later]).run().failed_at("scope")
    assert site.subjects == []


def test_rewriting_a_file_unchanged_is_no_change(site):
    rewrite = 'for f in content/*.md; do cp "$f" t; mv t "$f"; done'
    site.workflow(
        setup=[step("install", "echo x > content/made.md; echo x >> content/index.md")],
        draft=[step("write", WRITE_POST), step("format", rewrite)],
        checks=[step("format_again", rewrite), step("ok", "true")],
    )
    assert site.run().ended("success").trace["scope"]["files"] == [POST]


@pytest.mark.parametrize("phase", ["setup", "checks"])
def test_a_hook_may_not_sweep_leftovers_into_the_commit(site, phase):
    site.hook("pre-commit", "git add -A content")
    run = site.workflow(**{phase: [step("litter", "echo x > content/litter.md")]}).run()
    assert "added content/litter.md" in run.failed_at("scope").failure["message"]


def test_a_secret_in_the_author_is_caught(site):
    commit = {"paths": ["content/**"], "author": "{{ env.KEY }} <a@example.com>"}
    site.workflow(secrets=["KEY"], commit=commit).run(env={"KEY": "sk-8f3b2a91"}).failed_at(
        "secrets"
    )


@pytest.mark.parametrize(
    ("target", "outcome"),
    [
        ("/etc/hostname", "failed"),
        ("../../lock", "failed"),
        ("../public/built.md", "failed"),
        ("$PWD/content/index.md", "failed"),
        ("index.md", "success"),
    ],
)
def test_a_symbolic_link_is_pushed_only_if_the_repository_has_its_target(site, target, outcome):
    link = f"mkdir public; touch public/built.md; ln -s {target} {POST}"
    run = site.workflow(draft=[step("link", link)]).run()
    assert (run.outcome, "symbolic link" in run.trace["summary"]) == (outcome, outcome == "failed")


@pytest.mark.parametrize(
    ("phase", "path", "result"),
    [
        ("draft", "public/img/a.png", "fail"),
        ("checks", "content/img/a.png", "fail"),
        ("checks", "static/img/a.png", "warn"),
        ("setup", "public/img/a.png", "warn"),
        ("checks", "public/img/a.png", "pass"),  # The host's build makes it too.
        ("draft", "content/img/a.png", "pass"),
    ],
)
def test_an_image_that_would_not_be_pushed_is_named(site, phase, path, result):
    steps = {"setup": [], "draft": [step("write", f"echo '![A](/img/a.png)' > {POST}")]}
    steps["checks"] = [step("look", "true")]
    steps[phase].append(step("image", f"mkdir -p $(dirname {path}); echo x > {path}"))
    run = site.workflow(**steps).run()
    assert (run.results("scope")[-1], bool(site.subjects)) == (result, result != "fail")
    assert (path in run.attempts("scope")[-1]["state_change"]["after"]) == (result != "pass")


def test_the_lines_are_counted_in_the_scope_the_summary_and_expressions(site):
    site.commit({"content/old.md": "".join(f"-- Line {n}\n" for n in range(200))})
    cut = f"sed -i '14,$d' content/old.md; {WRITE_POST}; printf '\\0' > content/a.bin"
    message = "{{ run.added_lines }} {{ run.removed_lines }} {{ run.warnings | join }}"
    draft = [step("cut", cut), step("extra", "false", optional=True)]
    run = site.workflow(draft=draft, commit={"paths": ["content/**"], "message": message}).run()
    assert run.ended("success").trace["scope"]["lines"] == {"added": 3, "removed": 187}
    assert ("(3 files, +3 -187 lines)" in run.trace["summary"], site.subjects[0]) == (
        True,
        "3 187 extra",
    )


@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("a b.png", "<a b.png>"),
        ("a b.png", "a%20b.png"),
        ("a(1).png", "a(1).png"),
        ("a[1].png", "a%5B1%5D.png"),
    ],
)
def test_an_image_that_would_not_be_pushed_is_seen_whatever_its_name(site, name, link):
    site.commit({".gitignore": "*.png\n"})
    site.workflow(
        draft=[step("write", f"echo '![A heron]({link})' > {POST}")],
        checks=[step("cover", f"touch 'content/{name}'")],
    )
    assert f"content/{name}" in site.run().failed_at("scope").failure["message"]
