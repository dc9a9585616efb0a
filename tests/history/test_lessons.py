import pytest
from harness.hosts import Reply, page
from harness.nights import LINT, ids, night, nightly
from harness.sites import NEXT_DAY, POST, step, write

from gatepress.history import causes
from gatepress.text.front_matter import parse_post


def generalised(line):
    return causes.of_line(line).key


def lessons(site):
    return {each["kind"]: each for each in site.gatepress("lessons", "--json").json}


def test_a_history_with_no_pattern_gives_no_lesson(site):
    assert lessons(site) == {}
    nightly(
        site,
        checks=[
            step(
                "lint",
                'test -z "$WHY" || { echo "Summary: 1 error(s)"; echo "a.md:1 $WHY"; exit 1; }',
            )
        ],
    )
    reasons = ["no title", "", "no title", "status 404", "status 500", "", "", "too long"]
    runs = [night(site, f"Night {n}", env={"WHY": why}) for n, why in enumerate(reasons)]
    night(site, "Dry", "--dry-run", env={"WHY": "no title"})
    assert (lessons(site), [run.trace["lessons"] for run in runs]) == ({}, [[]] * len(runs))
    assert "No pattern" in site.gatepress("lessons").out


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("2026-03-01T04:00:01.123Z failed in 1.2s", "2026-11-30T14:59:00+09:00 failed in 312ms"),
        ("Sun Mar  1 04:00:01 UTC 2026: failed", "Mon Nov 30 14:00:01 KST 2026: failed"),
        ("content/day3.md:14:2: no title", "/tmp/x.Ab3/day14.md:1: no title"),
        ("day3.md: no title on line 3", "other.mdx: no title on line 41"),
        ("  1:1  error  Unexpected var  no-var", "  14:10  error  Unexpected var  no-var"),
        ("a.ts(3,5): error TS2304", "b.ts(14,1): error TS2304"),
        (
            "a.md:3:81 MD013/line-length [Expected: 80; Actual: 95]",
            "b.md:9:81 MD013/line-length [Expected: 80; Actual: 101]",
        ),
        ("bad object 3b3e497 at 1772337601", "bad object 1234567 at 1772337601123456789"),
        ("tree 3b3e497a0c3b3e497a0c3b3e497a0c3b3e497a0c", "tree deadbeef"),
        (
            'https://a.example/day3/ has no "Day 3 notes"',
            'https://a.example/day4/ has no "Day 4 notes"',
        ),
    ],
)
def test_times_paths_and_hashes_do_not_tell_failures_apart(one, other):
    assert generalised(one) == generalised(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("error E501", "error E302"),
        ("answered 404", "answered 500"),
        ('"title" is missing', '"date" is missing'),
    ],
)
def test_other_words_do(one, other):
    assert generalised(one) != generalised(other)


def test_early_404s_and_a_fallback_and_a_dirty_checkout_go_away_when_mended(site, server):
    write(site.checkout, {"notes.txt": "Unfinished"})
    unsure = step(
        "look", 'test -n "$SURE" || exit 9', inconclusive_on=9, fallback=step("other", "true")
    )
    nightly(site, checks=[unsure], probes=[{"name": "page", "url": server.url, "interval": "10ms"}])
    runs = []
    for n in range(3):
        assert lessons(site) == {}
        server.routes["/"] = [Reply("", 404), page("Here")]
        runs.append(night(site, f"Night {n}").ended("success"))
    found = lessons(site)
    assert {kind: each["runs"] for kind, each in found.items()} == dict.fromkeys(
        ["early-404", "fallback", "dirty"], ids(runs)
    )
    assert "`deploy` gate" in found["early-404"]["change"]
    assert len(runs[-1].trace["lessons"]) == 3
    write(site.checkout, {"notes.txt": None})
    night(site, "Mended", env={"SURE": "1"})
    assert lessons(site).keys() == {"early-404"}


def test_a_timeout_close_to_real_durations_until_it_is_raised(site):
    for limit in ("1m", "200ms", "1m"):
        site.workflows(post={"checks": [step("build", "sleep 0.2", timeout=limit)]})
        if not site.traces():
            assert [site.run().code for _ in range(3)] == [0] * 3
        assert ("timeout" in lessons(site)) == (limit == "200ms")
        assert limit == "1m" or "Give build `timeout: " in lessons(site)["timeout"]["change"]


def test_a_flaky_gate_within_runs_and_across_them(site):
    coin = site.root / "coin"
    flip = step("flip", f"rm {coin} || {{ touch {coin}; exit 1; }}", retries=1, interval="1ms")
    nightly(site, checks=[flip, step("luck", 'test -z "$UNLUCKY"')])
    runs = [night(site, "Same", env={"UNLUCKY": value}) for value in ("1", "1", "")]
    found = [each for each in site.gatepress("lessons", "--json").json if each["kind"] == "flaky"]
    assert [each["runs"] for each in found] == [ids(runs)]  # `luck` may have been mended.
    assert [each["gate"] for each in site.gatepress("stats", "--json").json["flaky"]] == [
        "flip",
        "luck",
    ]


def test_the_same_repair_again_and_again(site):
    agent = step(
        "agent",
        'if test -s "$GATEPRESS_FEEDBACK"; then echo Good; else echo BAD; fi > "$TO"',
        env={"TO": "{{ steps.day.path }}"},
    )
    nightly(site, draft=[NEXT_DAY[0], agent], repair=1)
    runs = [site.run().ended("success") for _ in range(3)]
    assert {kind: each["runs"] for kind, each in lessons(site).items()} == {"repair": ids(runs)}


def test_a_steady_workflow_becomes_a_skill(site):
    nightly(site, intent='Post: "nightly"', checks=[LINT | {"reason": "Readers mind"}])
    assert site.gatepress("lessons", "--export", "post").code == 2
    site.gatepress("memory", "add", "Be brief.", "--category", "prohibition")
    runs = [night(site, f"Night {n}") for n in range(9)]
    assert lessons(site) == {}
    runs.append(night(site, "Tenth"))
    assert lessons(site)["steady"]["runs"] == ids(runs)
    shown = site.gatepress("lessons", "--export", "post").out
    file = site.project / "skills/post/SKILL.md"
    assert parse_post(file.read_text()).front_matter == {
        "name": "post",
        "description": 'Post: "nightly"',
    }
    for words in (
        f"- [ ] lint: run ` {LINT['run']} `",
        "Readers mind.",
        "- Be brief.",
        "outside content/**",
    ):
        assert words in shown
    file.write_text("Mine")
    assert (site.gatepress("lessons", "--export", "post").code, file.read_text()) == (2, "Mine")


def test_a_damaged_trace_is_named_and_hides_no_lesson(site):
    site.workflow(checks=[step("lint", f"grep -q Absent {POST}")])
    runs = [site.run() for _ in range(4)]
    (runs[1].folder / "events.jsonl").write_text("garbage\n")
    done = site.gatepress("lessons", "--json")
    assert (len(done.json[0]["runs"]), ids(runs)[1] in done.err) == (3, True)
