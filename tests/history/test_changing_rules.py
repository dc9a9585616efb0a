"""`memory edit`, and rules that expire."""

from harness.chats import rules
from harness.sites import write

RULE = "---\ncategory: prohibition\nforbid: [lighthouse]\n%s---\n\nNo beacons.\n"


def test_an_edit_keeps_the_files_other_lines(site):
    write(site.workflow().project, {"memory/beacons.md": RULE % "# Asked by legal\nticket: 12\n"})
    edit = ("memory", "edit", "bea")
    assert (
        site.gatepress(*edit, "--text", "No lamps.", "--forbid", "a, b", "--workflow", "post").code
        == 0
    )
    assert "# Asked by legal\nticket: 12\n" in (site.project / "memory/beacons.md").read_text()
    assert rules(site)["No lamps."]["forbid"] == ["a, b"]
    for wrong in (
        [],
        ["--text", " "],
        ["--workflow", "pots"],
        ["--expires", "soon"],
        ["--expires", "2001-01-01"],
    ):
        assert site.gatepress(*edit, *wrong).code == 2
    changed = site.gatepress(*edit, "--forbid", "", "--workflow", "", "--json").json
    assert (changed["text"], changed["forbid"], changed["workflow"]) == ("No lamps.", [], None)


def test_a_rule_may_not_hold_a_secret(site):
    add = ("memory", "add", "Sign in with s3cr3t-value", "--category", "context")
    done = site.workflow(secrets=["KEY"]).gatepress(*add, env={"KEY": "s3cr3t-value"})
    assert (done.code, "KEY" in done.err, rules(site)) == (2, True, {})


def test_an_expired_rule_is_not_loaded_until_it_is_brought_back(site):
    write(site.workflow().project, {"memory/beacons.md": RULE % "expires: 2020-01-01\n"})
    assert site.run("--dry-run").ended("dry_run").trace["rules"] == []
    assert (rules(site), list(rules(site, "--expired"))) == ({}, ["No beacons."])
    site.gatepress("memory", "edit", "beacons", "--expires", "30d")
    site.run("--dry-run").failed_at("rules")


def test_a_last_day_ends_in_the_workflows_zone(site, clock):
    write(
        site.workflow(timezone="Asia/Seoul").project,
        {"memory/b.md": RULE % "expires: 2027-03-01\n"},
    )
    clock.set("2027-03-01T23:00:00+09:00")
    site.run("--dry-run", env=clock.env).failed_at("rules")
    clock.set("2027-03-02T04:00:00+09:00")
    site.run("--dry-run", env=clock.env).ended("dry_run")


def test_an_expiry_that_cannot_be_read_ends_nothing(site):
    write(site.workflow().project, {"memory/beacons.md": RULE % "expires: after the launch\n"})
    run = site.run("--dry-run").failed_at("rules")
    assert "is not a date" in run.evidence("memory")["warnings"][0]
