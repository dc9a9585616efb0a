from harness.nights import LINT, SAY, ids, night, nightly
from harness.sites import NEXT_DAY, snapshot, step

OWN_LINT = [
    step("lint", "sh lint.sh"),
    {"name": "there", "run": ["test", "-f", "{{ steps.day.path }}"]},
]


def evaluated(site, code, *args, **options):
    done = site.gatepress("eval", "post", "--json", *args, **options)
    assert done.code == code, done
    return [(each["before"], each["after"]) for each in done.json["drafts"]][::-1]


def test_a_changed_check_shows_as_changed_verdicts_and_nothing_else_changes(site):
    site.commit({"lint.sh": LINT["run"]})
    nightly(site, checks=OWN_LINT)
    assert evaluated(site, 0) == []
    runs = [night(site, words) for words in ("BAD", "Fine", "We delve")]
    before = (site.tip, snapshot(site.checkout), site.traces(), site.drafts)
    assert evaluated(site, 0) == [("fail", "fail"), ("pass", "pass"), ("pass", "pass")]
    assert (site.tip, snapshot(site.checkout), site.traces(), site.drafts) == before
    site.commit({"lint.sh": "true"})
    assert evaluated(site, 1) == [("fail", "pass"), ("pass", "pass"), ("pass", "pass")]
    site.gatepress("memory", "add", "No clichés.", "--category", "prohibition", "--forbid", "delve")
    done = site.gatepress("eval", "post", "--limit", "1")
    assert (
        done.code,
        f"{ids(runs)[2]}  pass -> fail" in done.out,
        "rules: pass -> fail" in done.out,
    ) == (1, True, True)
    nightly(site, checks=[step("lint", "no-such-tool")])
    assert evaluated(site, 1, "--base", "HEAD")[:2] == [
        ("fail", "inconclusive"),
        ("pass", "inconclusive"),
    ]


def test_edits_moves_binaries_and_repaired_drafts_replay(site):
    site.commit({"drafts/a.md": "# A\n"})
    queue = {"name": "post", "uses": "queue", "from": "drafts/*", "to": "content"}
    agent = step(
        "agent",
        'printf "\\0" > content/a.bin; if test -s "$GATEPRESS_FEEDBACK"; then echo '
        "Good; else echo BAD; fi > content/index.md",
    )
    checks = [step("lint", "! grep -r BAD content")]
    site.workflow(
        draft=[queue, agent], checks=checks, commit={"paths": "**"}, repair=1
    ).run().ended("success")
    site.commit({"content/index.md": "Rewritten since\n"})
    assert evaluated(site, 0) == [("fail", "fail"), ("pass", "pass")]


def test_a_date_is_judged_as_on_that_night(site, clock):
    nightly(site, checks=[{"name": "front", "uses": "front_matter"}])
    night(site, "---\ndate: 2026-03-02\n---", env=clock.set("2026-03-01T04:00Z")).failed_at("front")
    assert evaluated(site, 0) == [("fail", "fail")]


def test_what_was_not_kept_whole_or_not_judged_is_left_out(site):
    env = {"TOKEN": "hunter2hunter2"}
    nightly(site, draft=[NEXT_DAY[0], SAY | {"secrets": "TOKEN"}], checks=[step("lint", "$TOOL")])
    night(site, env["TOKEN"], env=env).failed_at("secrets")
    night(site, "One", env=env | {"TOOL": "no-such-tool"}).failed_at("lint")
    night(site, "Two", env=env).artifacts("patch")[0].write_text("Changed")
    night(site, "Three", env=env)
    done = site.gatepress("eval", "post", "--json")
    assert (done.code, len(done.json["drafts"])) == (0, 1)
    assert ("held a secret" in done.err, "was changed" in done.err) == (True, True)


def test_later_posts_do_not_upset_an_earlier_draft(site):
    index = step("index", "ls content | grep day > content/list")
    nightly(
        site,
        draft=[NEXT_DAY[0], SAY, index],
        checks=[step("whole", "ls content | grep day | cmp - content/list")],
    )
    site.hook(
        "pre-commit",
        "grep -q Hook content/day1.md || echo Hook >> content/day1.md; git add content",
    )
    for words in ("One", "Two"):
        night(site, words).ended("success")
    assert evaluated(site, 0) == [("pass", "pass")] * 3
