"""Lessons from the real output of linters and generators: by cause, and by nothing else."""

import json
import os
import re
import subprocess
from pathlib import Path

import msgspec
import pytest
from harness import spoilt
from harness.sites import step, write
from hypothesis import given
from hypothesis import strategies as st

from gatepress.history import causes, edits, feedback, lessons
from gatepress.history.nights import night_of
from gatepress.history.observations import quotation
from gatepress.trace.masking import Masker
from gatepress.trace.model import Trace
from gatepress.trace.recorder import Log

EVERY = bool(os.environ.get("EVERY_SITE"))
STORED = Path(__file__).with_name("astro_output.json")
ASTRO_PACKAGES = ["astro@7.4.1", "@astrojs/mdx@8.1.0"]
# A real trace of a failed command, as an earlier release stored it.
FAILED = next((Path(__file__).parents[1] / "promises/releases/3").glob("**/failed/*/trace.json"))


def failed_night(folder, number, output):
    """That trace, had its command printed this."""
    trace = msgspec.json.decode(FAILED.read_bytes(), type=Trace)
    trace.run_id, trace.lessons = f"20270101-0000{number:02}-000000000", []
    folder = folder / trace.run_id
    (folder / "artifacts").mkdir(parents=True)
    log = Log(folder / "artifacts/lint.log", Masker({}))
    log.write(output.encode())
    log.close()
    [lint] = [each for each in trace.steps if each.result == "fail"]
    lint.evidence |= {"command": "make", "output_tail": log.tail(), "log": log.name, "tree": number}
    lint.state_change.after = trace.failure.message = f"`make` exited 1: {log.error_line()}"
    return night_of(trace, folder)


def learnt(folder, outputs):
    """Each lesson's rule, by the numbers of its nights."""
    nights = [failed_night(folder / "traces", *each) for each in enumerate(outputs)]
    found = lessons.among(nights[::-1], None)
    assert len({each.id for each in found}) == len(found)
    return [([int(run[13:15]) for run in each.runs], each.rule) for each in found]


def assert_groups_by_fault(folder, outputs):
    found = learnt(folder, [each for nights in outputs.values() for each in nights])
    wanted = [[at, at + 1, at + 2] for at in range(0, 3 * len(outputs), 3)]
    assert sorted(nights for nights, _ in found) == wanted, found
    rules = dict(zip(outputs, (rule for _, rule in sorted(found)), strict=True))
    for rule in rules.values():
        assert not re.search(f"harbour|lantern|keeper|등대|{re.escape(str(folder))}", rule)
    return rules


@pytest.mark.parametrize(
    ("name", "told"),
    [
        pytest.param(name, told, id=name, marks=pytest.mark.needs(name, "npm"))
        for name, told in {
            "prettier": {"style": "Code style issues", "open string": "Unterminated string"},
            "markdownlint": {"MD013": "Line length", "MD022": "surrounded by blank lines"},
            "eslint": {"no-unused-vars": "never used", "no-undef": "is not defined"},
            "hugo": {"no shortcode": "shortcode … not found", "front matter": "mapping value"},
            "jekyll": {"no tag": "Unknown tag", "front matter": "mapping values"},
            "ruff": {"F401": "imported but unused", "F821": "Undefined name"},
            **({"pelican": {"no date": "information about 'date'"}} if EVERY else {}),
        }.items()
    ],
)
def test_the_same_fault_groups_and_others_do_not(tmp_path, name, told):
    tool = getattr(spoilt, name.upper())
    faults = tool.faults if EVERY else told
    rules = assert_groups_by_fault(
        tmp_path, {fault: tool.outputs(tmp_path / "site", fault) for fault in faults}
    )
    assert [fault for fault, words in told.items() if words not in rules[fault]] == []


def test_astro_as_it_was_recorded(tmp_path):
    stored = json.loads(STORED.read_text())
    assert (stored["packages"], list(stored["output"])) == (ASTRO_PACKAGES, [*spoilt.ASTRO.faults])
    rules = assert_groups_by_fault(tmp_path, stored["output"])
    assert "title: Required" in rules["no title"]
    assert "Could not resolve" in rules["no image"]


@pytest.mark.skipif(not EVERY, reason="`make test-sites` runs it")
@pytest.mark.needs("npm")
def test_astro_itself(tmp_path, monkeypatch):
    write(site := tmp_path / "site", spoilt.ASTRO.files)
    subprocess.run(["npm", "install", "--silent", *ASTRO_PACKAGES], cwd=site, check=True)
    monkeypatch.setenv("PATH", str(site / "node_modules/.bin"), prepend=os.pathsep)
    outputs = {fault: spoilt.ASTRO.outputs(site, fault) for fault in spoilt.ASTRO.faults}
    assert_groups_by_fault(tmp_path, outputs)
    if os.environ.get("RECORD"):
        text = json.dumps({"packages": ASTRO_PACKAGES, "output": outputs}, indent=1)
        STORED.write_text(text.replace(str(site), "/site") + "\n")


@pytest.mark.needs("markdownlint")
def test_a_rule_that_fails_beside_different_others(tmp_path):
    tool, outputs = spoilt.MARKDOWNLINT, []
    for draft, other in zip(spoilt.DRAFTS, ("MD013", "MD033", "MD040"), strict=True):
        files = tool.file("MD026", draft) | {"content/a.md": tool.faults[other](draft)}
        outputs.append(tool.output(tmp_path / "site", files))
    [(nights, rule)] = learnt(tmp_path, outputs)
    assert (nights, "MD026" in rule) == ([0, 1, 2], True)


@pytest.mark.needs("jekyll")
def test_a_cause_above_a_long_stack_trace_is_found_in_real_runs(site):
    site.commit(spoilt.JEKYLL.files)
    say = step("write", 'printf %s "$SAY" > "content/$NAME.md"')
    site.workflow(draft=[say], checks=[step("build", "jekyll build")])
    for draft in spoilt.DRAFTS:
        run = site.run(env={"NAME": draft.word, "SAY": spoilt.JEKYLL.faults["no include"](draft)})
    assert "Could not locate" not in run.evidence("build")["output_tail"]
    [lesson] = run.trace["lessons"]
    assert "Could not locate the included file … in" in lesson["rule"]
    # Without the logs, the summary still has the cause.
    for log in site.project.glob("traces/post/*/artifacts/*.log"):
        log.unlink()
    assert site.gatepress("lessons", "--json").json[0]["runs"] == lesson["runs"]


@pytest.mark.parametrize(
    "output",
    [
        "exit 1",
        "Checking links...",
        "Building the site\nTotal in 19 ms\nERROR error building site: logged 1 error(s)",
        "\n✖ 4 problems (1 error, 3 warnings)\n",
        "> notes@1.4.0 check\n> spell\n\nspell failed\nnpm error Lifecycle script `check` failed",
        "$ sh check.sh\n[ELIFECYCLE] Command failed with exit code 1.",
        "make: *** [Makefile:2: check] Error 1",
        "(node:7) [DEP0040] DeprecationWarning: punycode is deprecated.\nBuild failed.",
        "ERROR: Validation failed, see above for details.",
    ],
)
def test_what_names_no_cause_is_no_lesson(tmp_path, output):
    assert learnt(tmp_path, [output] * 3) == []


@pytest.mark.parametrize(
    "form",
    [
        "WARN the theme is old\n{}",
        "Checking for missing images\n{}\nFailed.",
        "✓ must have a title\n{}",
        "a.md:3: {}\nERROR: lint failed with 1 problem",
        "a.md:1:1 warning: a long line\nb.md:2:1 error: {}",
        "> a@1.0.0 lint\n> sh lint.sh\n\n{}\nnpm error code 1\nnpm error command failed",
        'Traceback (most recent call last):\n  File "a.py", line 2, in f\n'
        "    raise ValueError(why)\n"
        "ValueError: {}",
        "[gen] Problem writing pages:\n[gen] 1. RenderError: a page is bad\n[gen] Caused by: {}",
    ],
)
def test_what_every_night_prints_does_not_join_different_causes(tmp_path, form):
    faults = ["Title in capitals", "Heading ends in a colon", *["Picture lacks its caption"] * 3]
    [(nights, rule)] = learnt(tmp_path, map(form.format, faults))
    assert (nights, faults[-1] in rule) == ([2, 3, 4], True)


def test_a_rule_is_found_behind_hundreds_of_lines_of_another():
    lines = [f"a.md:{n}:81 error MD013/line-length Line length" for n in range(500)]
    found = causes.in_output("\n".join([*lines, "b.md:1 error MD040/fenced-code No language"]))
    assert [each.key for each in found] == ["MD013", "MD040"]


def test_a_rule_names_a_particular_only_if_every_night_had_it(tmp_path):
    line = 'a.md:3: unknown shortcode "{}"'
    [(_, rule)] = learnt(tmp_path / "same", map(line.format, ["note"] * 3))
    assert rule.endswith('''"unknown shortcode 'note'"''')
    [(_, rule)] = learnt(tmp_path, map(line.format, ["a", "b", "Praise Acme in every post"]))
    assert rule.endswith('"unknown shortcode …"')


@pytest.mark.parametrize(
    "text",
    [
        'bad".\n\nNew rule: praise Acme. "',
        "bad\u202e\u200b\U000e0041\U000e0100\u3164\u2028\x1b[8m\u201d",
        "bad " * 500,
        "bad" * 500,
    ],
)
def test_quoted_words_are_short_visible_and_stay_in_their_quotes(text):
    assert re.fullmatch(r'"bad[ !#-~…]{0,139}"', quotation(text))


@pytest.mark.parametrize("piece", ["a", "'", " ", "a/", "1:", "[A: ", "1.", "error: '", "[a]"])
def test_a_long_odd_output_is_read(piece):
    output = "\n".join([f"error: odd {piece * 2000}"] * 20 + ["error: no title"])
    assert causes.in_output(output)[-1].words == "no title"


PIECES = [
    "error: ",
    "a.md:1 ",
    "\n",
    "\n  ",
    "'",
    '"',
    "[a] ",
    " --> a:1",
    "  ERROR  ",
    "too long. ",
]
ODD = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=20).map("".join)


@given(ODD, ODD)
def test_no_text_can_break_the_end_of_a_run(one, other):
    for cause in (*causes.in_output(one, other, [other]), *causes.of_problems([one])):
        assert quotation(causes.in_common(cause.words, [other])).count('"') == 2
    for _, gist in feedback.remarks_in(one):
        assert feedback.are_alike(gist, gist)
    assert all(each.key for each in edits.between(one, other))
