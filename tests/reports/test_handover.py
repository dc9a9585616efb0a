"""`show --markdown`, as a renderer of GitHub's Markdown draws it."""

import re
import shutil

import pytest
from harness.agents import WRITES, drafting
from harness.chats import Drafter, chat
from harness.command import ROOT
from harness.forges import GitHub
from harness.hosts import page
from harness.services import TOKEN
from harness.sites import POST, PROSE, WRITE_POST, Hold, step, write
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from gatepress.cli.handover import markup

OURS = {"html", "head", "body", "h2", "h3", "p", "ul", "li", "strong", "code", "pre", "hr"}
# What a forge turns into a notification, a link, a picture or a command, outside code.
LIVE = re.compile(r"@\w|[#!~%&]\d|:[a-z_]+:|://|\bwww\.|\bGH-\d|^/\w|\$\S+\$", re.MULTILINE)
PIECES = [
    *("@team", "#12", "GH-12", "!3", ":tada:", "<img src=x>", "<!--", "![a](http://127.0.0.1/a)"),
    *("www.example.com", "&#64;all", "|", "\\", "`", "```", "~~~", "**", "_", "$x$", "- [ ]", "1."),
    *("# ", "> ", "---", "/close", "\x1b[31m", "\u202e", "\n", "\r", " ", "    ", '"', "(", ":"),
    *("word", "tada", "등대", "`" * 300),
]
MARKUP = "\n".join([" ".join(PIECES), *PIECES])


def drawn(text):
    tree = LexborHTMLParser(
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    )
    assert {node.tag for node in tree.root.traverse()} <= OURS, text
    outside = tree.clone()
    for node in outside.css("code"):
        node.replace_with(" ")
    assert not LIVE.search(outside.text()), text
    assert not re.search("[\x1b\r\u202e]", text)
    return tree


def report(site, *args):
    """The text of each section, by its title. The head is under "" and ends with the foot."""
    done = site.gatepress("show", *(args or ["last"]), "--markdown")
    assert (done.code, len(done.out) < 65_536) == (0, True), done
    sections, title = {"": ""}, ""
    for node in drawn(done.out).body.iter():
        if node.tag in ("h3", "hr"):
            sections.setdefault(title := node.text(), "")
        else:
            sections[title] += node.text().strip() + "\n"
    return sections


def live(site, server, **keys):
    server.routes["*"] = page(f"<h1>A new post</h1>{PROSE}")
    probe = {"name": "page", "url": server.url, "fresh": True, "timeout": "0.3s"}
    return site.workflow(**{"deploy": {"run": "true"}, "probes": [probe]} | keys)


@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_stays_text(text):
    blocks = [
        markup.prose(text),
        f"- {markup.prose(text)} {markup.code(text)}",
        markup.fenced(text),
    ]
    tree = drawn("\n\n".join([*blocks, "**end**"]))
    assert [len(tree.css(tag)) for tag in ("li", "pre", "strong", "h2, h3, hr")] == [1, 1, 1, 0]
    assert tree.text().count("word") == 4 * text.count("word")


def test_a_good_run_is_short_and_a_later_revert_is_not_hidden(site, server):
    first = live(site, server, intent="A post a night", checks=[step("lint", "test 1 = 1")]).run()
    run_id, found = first.trace["run_id"], report(site)
    assert list(found) == ["", "What is public", "Asked", "Gates"]
    assert len("".join(found.values())) < 1600
    assert f"{site.tip[:12]} was pushed to main" in found["What is public"]
    assert re.search(r"Page: page, .* passed\. http\S+ is as expected", found["What is public"])
    assert "pass lint: test 1 = 1 exited 0" in found["Gates"]
    assert "A post a night" in found["Asked"]

    revert = site.gatepress("revert", run_id, "--json").failed_at("page", 3).trace["run_id"]
    since = report(site, run_id)["What is public"]
    assert f"Run {revert} has pushed a revert, and is failed, so this may still be live" in since
    server.routes["*"] = None
    site.gatepress("resume", revert, "--json").ended("success")
    assert f"Run {revert} has taken this back" in report(site, run_id)["What is public"]
    assert f"To take back run {run_id}" in report(site, revert)["Asked"]


def test_a_push_alone_says_nothing_of_the_site_and_a_dry_run_pushes_nothing(site):
    site.workflow().run("--dry-run")
    assert "not pushed: this is a dry run" in report(site)["What is public"]
    folder = site.run().folder
    for _ in ("with its journal", "without"):
        public = report(site)["What is public"]
        assert ("Deploy: not known" in public, "Page: not known" in public) == (True, True)
        assert f"{site.tip[:12]} was pushed" in public
        (folder / "events.jsonl").unlink(missing_ok=True)
    site.run().ended("no_change")
    assert "pushed nothing" in report(site)["What is public"]
    assert "The workflow has run again" in report(site, folder.name)["What is public"]


def test_a_failure_gives_the_error_from_the_middle_of_its_log_as_text(site):
    write(site.root, {"said": MARKUP})
    noise = "seq 1 300"
    error = r"printf '\033[31mError: post.md:3: @team <b>%s</b>\033[0m\n' $KEY"
    site.env["KEY"] = "hunter2-0123456789"
    site.workflow(
        title="<h1>@all</h1>",
        secrets=["KEY"],
        checks=[step("build", f"{noise}; {error}; echo '````'; {noise}; false")],
    ).run().failed_at("build")
    found = report(site)
    assert "300\nError: post.md:3: @team <b>***KEY***</b>\n````\n1\n" in found["Cause"]
    assert ("pushed nothing" in found["What is public"], "hunter2" in str(found)) == (True, False)
    assert found[""].startswith("<h1>@all</h1>: failed")
    site.workflow(checks=[step("build", f"cat {site.root}/said; false")]).run()
    assert "/close" in report(site, "last", "build")["The step build"]


def test_a_push_with_no_answer_is_neither_claimed_nor_denied(site):
    site.workflow().die_at('"status":"unknown"')
    found = report(site)
    assert "may or may not be on main" in found["What is public"]
    assert "gatepress resume" in found["Next step"]


def test_a_step_that_pushed_by_itself_is_named(site):
    push = f"{WRITE_POST}; git add -A; git commit -qm Mine; " + site.rival(WRITE_POST)
    site.workflow(draft=[step("write", push)], checks=[step("lint", "false")]).run()
    assert f"{site.tip[:12]}, which Gatepress did not push" in report(site)["What is public"]


def test_the_deploy_of_a_wrong_page_does_not_pass_for_that_of_its_revert(site, server):
    server.routes["*"] = page(PROSE)
    site.workflow(
        on_failure="revert",
        deploy={"run": f"test -e {POST}", "timeout": "0.3s"},
        probes=[{"name": "page", "url": server.url, "contains": ["Whales"], "timeout": "0.3s"}],
    ).run().failed_at("deploy", 3)
    found = report(site)
    assert f"The revert {site.tip[:12]} was pushed" in found["What is public"]
    assert re.search("Deploy of the revert: deploy, .* failed", found["What is public"])
    assert "Page: not known" in found["What is public"]
    assert re.search("(?s)fail page.*\npass deploy.*For the revert: fail deploy", found["Gates"])


def test_a_revert_that_someone_else_made_first_is_told(site):
    probe = step("look", f"{site.once(site.rival(f'rm {POST}'))}; false")
    site.workflow(on_failure="revert", deploy={"run": "true"}, probes=[probe]).run()
    public = report(site)["What is public"]
    assert ("Someone else had already taken it back" in public, "The revert" in public) == (
        True,
        False,
    )


def test_a_turn_of_a_chat(site, server):
    Drafter(site, server)
    [turn] = chat(site, "Hello", flags=["--json"]).json
    assert "as a turn of a chat" in report(site, turn["run_id"])["Asked"]


def test_a_pull_request_is_not_the_site(site, server):
    site.env["TOKEN"] = TOKEN
    forge = GitHub(site, server)
    run_id = site.workflow(commit=forge.commit()).run().trace["run_id"]
    found = report(site)
    assert "no merge is confirmed" in found["What is public"]
    assert ("main" in found["What is public"], "Merge" in found["Next step"]) == (False, True)
    forge.merge("squash")
    site.gatepress("resume", run_id)
    assert f"{site.tip[:12]} was merged into main" in report(site)["What is public"]


def test_a_pass_on_an_earlier_draft_is_not_listed_and_a_refused_edit_spoils_none(site):
    hold = Hold(site)
    checks = [
        step("polite", f"! grep Rude {POST}"),
        step("build", f"grep -q Slow {POST} && {{ {hold.shell}; }}; true"),
    ]
    site.workflow(review="manual", checks=[*checks, step("last", "true")]).run()
    write(site.project, {"rude.md": "# Rude\n", "slow.md": "# Slow\n"})
    site.gatepress("edit", "last", "--from", "rude.md")
    found = report(site)
    assert ("pass polite" in found["Gates"], "fail" in found["Gates"]) == (True, False)
    assert (
        "refused, and undone" in found["Review, latest first"],
        "approve" in found["Next step"],
    ) == (True,) * 2

    editing = site.start("edit", "last", "--from", "slow.md")
    hold.reached()
    found = report(site)
    assert ("running build" in found["Gates"], "last" in found["Gates"]) == (True, False)
    assert "still at work at build" in found["Next step"]
    hold.release()
    editing.finish()
    site.gatepress("reject", "last", "--feedback", MARKUP)
    found = report(site)
    assert (": rejected" in found[""], "Their words: @team" in found["Review, latest first"]) == (
        True,
        True,
    )


def test_repairs_refused_calls_usage_rules_and_lessons(site):
    turn = f"call('execute', 'git push @all', dict(command='git push')); {WRITES}; cost(0.25)"
    keys = {"repair": 1, "checks": [step("lint", "echo 'Error: too dull'; false")]}
    drafting(site, turn, turn, policy={"deny": ["execute git push*"]}, keys=keys)
    site.gatepress("memory", "add", "Keep it short.", "--category", "prohibition")
    for _ in range(3):
        site.run().failed_at("lint")
    found = report(site)
    assert "lint sent the draft back" in found["Repairs and setbacks"]
    assert "Refused: execute git push @all. The policy denies" in found["The agent"]
    assert ("$0.25" in found["Usage"], "too dull" in found["Lessons"]) == (True, True)
    assert "Keep it short." in found["Rules that it loaded"]


def test_a_huge_run_fits_a_ticket_and_says_what_it_left_out(site):
    loud = f"for n in $(seq 40); do echo {'등' * 500}; done"
    site.workflow(checks=[step("each", loud, for_each=list(range(12)))]).run().ended("success")
    [shown] = (text for title, text in report(site, "last", "each").items() if "step" in title)
    assert re.search(r"each\[11\].*\nand \d+ more\n$", shown, re.DOTALL)


def test_slots_that_were_not_run(site):
    site.workflow(schedule="0 4 * * *").gatepress("pause", "post")
    site.run("--slot", "latest")
    assert "pushed nothing" in report(site)["What is public"]


@pytest.mark.parametrize(
    "release", sorted((ROOT / "tests/promises/releases").iterdir()), ids=lambda each: each.name
)
def test_what_each_release_stored(site, release):
    shutil.copytree(release / "files/project", site.project, dirs_exist_ok=True)
    for trace in site.traces():
        public = report(site, trace["run_id"])["What is public"]
        assert ("was pushed to" in public) == (trace["outcome"] == "success"), public


@pytest.mark.parametrize("other", [["--json"], ["--html", "a"], ["--export", "a"]])
def test_it_goes_with_no_other_format(site, other):
    done = site.gatepress("show", "last", "--markdown", *other)
    assert (done.code, f"cannot be given with {other[0]}" in done.out + done.err) == (2, True)
