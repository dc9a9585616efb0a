"""What the pages say, which needs no browser."""

import json
import re
import subprocess

import pytest
from harness.generators import HUGO, JEKYLL, MKDOCS, PELICAN, post
from harness.hosts import page as host_page
from harness.serving import TOKEN, Served, words
from harness.sites import POST, PROSE, WRITE_POST, step, write
from selectolax.lexbor import LexborHTMLParser

from gatepress.text.output import error_line

ANYTHING = {"paths": ["content/**"], "message": "Add a post", "allow": ["add", "modify", "delete"]}


def test_a_review_lists_every_file_of_what_will_be_pushed(site):
    site.commit({"content/z-old.md": "Old words\n", "content/kept.md": "One\n"})
    draft = """cd content; rm z-old.md; echo Two >> kept.md; chmod +x kept.md; touch empty.md
        for n in 1 2 3 4 5; do seq 1500 > long$n.md; done; printf '\\0\\1' > 'a "b".bin'
        printf 'A\\033[8mB\\n' > escape.md"""
    account = json.dumps({"artifacts": [{"path": "public/draft.patch", "kind": "patch"}]})
    decoy = (
        f"mkdir -p public; echo +DECOY > public/draft.patch; echo '{account}' > $GATEPRESS_OUTPUT"
    )
    run = site.workflow(
        review="manual", commit=ANYTHING, draft=[step("write", draft)], checks=[step("own", decoy)]
    ).run()
    served, path = Served(site), f"/runs/{run.ended('waiting', 4).trace['run_id']}"
    page = served.page(path)
    assert [each.id for each in page.css("main > section")] == ["post", "files", "gates"]
    assert [words(each) for each in page.css("#files summary")] == [
        'added content/a "b".bin binary',
        "added content/empty.md",
        "added content/escape.md +1",
        "changed content/kept.md executable +1",
        *(f"added content/long{n}.md +1500" for n in range(1, 6)),
        "deleted content/z-old.md −1",
    ]
    files = words(page.css_first("#files"))
    assert ("DECOY" in files, "1 file deleted" in files, "A␛[8mB" in files) == (False, True, True)
    rest = page.css("#files .file a")
    assert words(rest[0]) == "501 lines of it did not fit here: read it all"
    wholes = [words(served.page(each.attributes["href"]).css_first(".diff")) for each in rest]
    assert [each.split()[-1] for each in wholes] == ["+1500"] * 5 + ["words"]

    [saved] = [each for each in run.artifacts("patch") if b"DECOY" not in each.read_bytes()]
    saved.write_bytes(saved.read_bytes().rpartition(b"diff --git ")[0])
    last = words(served.page(path).css("#files .file")[-1])
    assert ("not shown content/z-old.md" in last, "pushes it unread" in last) == (True, True)


def test_a_failure_leads_with_its_cause_and_its_log_is_readable(site):
    noise = r"for n in $(seq 150); do printf '\033[32mcopied\033(B\033[m %s\n' $n; done"
    error = r"printf '\033[31mERROR\033[0m %s/content/post.md: no <layout>\n' $PWD"
    run = site.workflow(checks=[step("build", f"{noise}; {error}; {noise}; exit 1")]).run()
    served = Served(site)
    page = served.page(f"/runs/{run.trace['run_id']}")
    cause = "ERROR content/post.md: no <layout>"
    assert words(page.css_first("#head .lead")) == f"build failed: {cause}"
    assert f"copied 150 {cause} copied 1" in words(page.css_first("#cause pre"))
    assert words(page.css_first("#summary")) == "build failed, and nothing was pushed."
    address = page.css_first("#cause a").attributes["href"].partition("#")[0]
    log = served.page(address)
    text = log.css_first("pre").text()
    assert (text.count("copied "), {"\x1b", "\ufffd"} & {*text}) == (300, set())
    assert log.css_first("mark").text().endswith("no <layout>")
    assert served.get(address).body == run.artifacts("log")[-1].read_bytes()


@pytest.mark.needs("hugo", "mkdocs", "pelican")
@pytest.mark.parametrize(
    ("example", "file", "text", "options", "cause"),
    [
        (HUGO, "content/a.md", post("A", "{{< nope >}}"), "", 'shortcode "nope" not found'),
        (HUGO, "content/posts/a.md", post("A", '{{< ref "gone.md" >}}'), "", 'Ref "gone.md"'),
        (MKDOCS, "docs/a.md", "[x](gone.md)", "--strict", "contains a link 'gone.md'"),
        (PELICAN, "content/a.md", "Title: A\nDate: soon\n\nx", "--fatal errors", "'soon' is not a"),
        pytest.param(
            *(JEKYLL, "_posts/2020-01-01-a.md", post("A", "{% nope %}"), "", "Unknown tag 'nope'"),
            marks=pytest.mark.needs("jekyll"),
        ),
    ],
    ids=["hugo", "hugo's ref", "mkdocs", "pelican", "jekyll"],
)
def test_the_cause_is_found_in_a_real_generators_log(tmp_path, example, file, text, options, cause):
    write(folder := tmp_path / "site", example.files | {file: text})
    if example is PELICAN:
        write(folder, {"pelicanconf.py": example.files["pelicanconf.py"] + "SITEURL = 'http://a'"})
    command = f"FORCE_COLOR=1 {example.build} {options} 2>&1"
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    assert done.returncode
    assert cause in error_line(done.stdout), done.stdout


def test_a_published_run_leads_with_its_link_and_times_are_in_its_zone(site, server, clock):
    server.routes["/post/"] = host_page(PROSE)
    site.env = clock.set("2026-03-01T19:30Z")
    probes = [{"name": "page", "url": f"{server.url}/post/"}]
    keys = {"timezone": "Asia/Seoul", "schedule": "0 4 * * *", "probes": probes}
    site.workflow(review="manual", **keys).run("--slot", "latest")
    served = Served(site)
    who = {"gatepress_requester": "%ED%8E%B8%EC%A7%91 desk"}
    assert served.post("/api/runs/last/approve", gatepress_requester="A%1B").status == 400
    run_id = served.post("/api/runs/last/approve", **who).json["run_id"]
    assert served.ended(run_id)["intent"]["approval"].startswith("Approved by 편집 desk at")
    page = served.page(f"/runs/{run_id}")
    assert page.css_first("#head a").attributes["href"] == f"{server.url}/post/"
    assert "Approved by 편집 desk." in words(page.css_first("#when"))
    assert "at Mon 02 Mar 2026, 04:30 KST" in words(page.css_first("#intent"))
    assert words(page.css_first("#journal li")).startswith("04:30")
    clock.set("2026-03-05T10:00Z")
    missed = site.run("--slot", "latest").trace["run_id"]
    for path in ("/", "/workflows/post", f"/runs/{run_id}", f"/runs/{missed}"):
        text = words(served.page(path).body)
        # A command and the commit's trailer are shown as they are.
        assert re.findall(r"(?<!--slot )(?<!Slot: post )2026-03-..T19", text) == []


def test_a_run_that_no_probe_saw_is_not_said_to_be_live(site):
    run_id = site.workflow(draft=[step("write", WRITE_POST)]).run().trace["run_id"]
    head = words(Served(site).page(f"/runs/{run_id}").css_first("#head"))
    assert ("live" in head, "the public page was not checked" in head) == (False, True)


def test_every_page_says_that_the_workflow_file_is_broken_but_not_to_a_stranger(site):
    run = site.workflow().run()
    served, here = Served(site, "--allow-host", "press.example"), f"/runs/{run.trace['run_id']}"
    write(site.project, {"workflows.yaml": "broken: ["})
    log = f"{here}/artifacts/{run.artifacts('log')[0].name}"
    for path in (here, "/", "/workflows/post", f"{here}/change?path={POST}", log, "/nothing"):
        page = served.page(path, authorization=f"Bearer {TOKEN}")
        assert "not valid YAML" in words(page.css_first("#broken")), path
        assert "YAML" not in served.get(path).text
    assert "YAML" not in served.get("/sign-in").text


def test_a_name_is_kept_with_the_session_and_cannot_be_changed_without_the_token(site):
    served = Served(site.workflow(), "--allow-host", "press.example")
    then = "/workflows/post?before=x"
    signed = served.submit("/sign-in", {"token": TOKEN, "name": ' <b>민아; "K" ', "then": then})
    cookie = signed.headers["set-cookie"].partition(";")[0]
    assert (signed.headers["location"], TOKEN in cookie) == (then, False)
    assert words(served.page("/", cookie=cookie).css_first("#who b")) == '<b>민아; "K"'
    for forged in (f"{cookie}x", cookie.partition(".")[0], f"{cookie.partition('=')[0]}=.Editor"):
        assert served.get("/", cookie=forged).status == 401
    assert served.submit("/sign-in", {"name": "Other"}, cookie=cookie).status == 403
    assert served.submit("/sign-in", {"token": TOKEN, "name": "x" * 81}).status == 400
    assert served.submit("/sign-out", {}, cookie=cookie).status == 403


def test_a_refused_form_gives_back_what_was_typed_without_scripts_too(site):
    run_id = site.workflow().run().trace["run_id"]
    fields, who = {"feedback": "Too <dull>"}, {"authorization": f"Bearer {TOKEN}"}
    refused = Served(site).submit(f"/runs/{run_id}/reject", fields, **who)
    assert LexborHTMLParser(refused.text).css_first("textarea").text() == "Too <dull>"
