"""A workflow file means what was typed, or says at once what is wrong with it."""

import codecs
import textwrap
import time

import jsonschema
import pytest
import yaml
from harness.command import ROOT
from harness.sites import NEXT_DAY, step, write

from gatepress.workflow import loader
from gatepress.workflow.loader import WorkflowFileError
from gatepress.workflow.schema import workflow_schema

STEPS = "checks: [{name: a, run: 'true'}]"
PUBLISHES = "repo: {path: a}\ndraft: [{name: a, run: x}]"


@pytest.fixture
def load(tmp_path):
    def load(content):
        file = tmp_path / "workflows.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return loader.load(file)

    return load


def one(body):
    """A file whose only workflow starts on line 3."""
    return "workflows:\n  w:\n" + textwrap.indent(body, "    ") + "\n"


def problems(load, content):
    with pytest.raises(WorkflowFileError) as raised:
        load(content)
    assert all(problem.remedy for problem in raised.value.problems)
    return raised.value.problems


def test_scalars_stay_as_typed(load):
    typed = {"at": "14:30", "on": "no", "v": "1.10", "day": "2027-02-30", "n": "007", "z": "null"}
    flow = "{" + ", ".join(f"{key}: {value}" for key, value in typed.items()) + "}"
    workflow = load(one(f"title: 1.10\nvars: {flow}\nenv: {flow}\n{STEPS}")).workflow("w")
    assert (workflow.title, workflow.vars, workflow.env) == ("1.10", typed, typed)


def test_scalars_are_converted_by_the_schema(load):
    text = one("checks: [{name: 1, run: true, retries: '3', optional: yes, timeout: 1h30m}]")
    [step] = load(text).workflow("w").checks
    assert (step.name, step.options, step.uses) == ("1", {"run": "true"}, "command")
    assert (step.retries, step.optional, step.timeout) == (3, True, 5400)


def test_a_workflows_own_value_replaces_the_default_whole(load):
    defaults = f"defaults:\n  timezone: Asia/Seoul\n  vars: {{a: x}}\n  {STEPS}\n"
    workflow = load(defaults + one("vars: {b: y}")).workflow("w")
    assert (workflow.timezone, workflow.vars, len(workflow.checks)) == ("Asia/Seoul", {"b": "y"}, 1)


def test_anchors_and_merges_work(load):
    text = one("checks:\n- &a {name: a, run: x, retries: 2}\n- {<<: *a, name: b}")
    assert [(s.name, s.retries) for s in load(text).workflow("w").checks] == [("a", 2), ("b", 2)]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.encode("utf-16-le"),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(load, save):
    text = one("title: 하루 🎉\nchecks:\n- name: a\n  run: |\n    echo one\n    echo two")
    assert load(save(text)).workflows == load(text).workflows


@pytest.mark.parametrize(
    ("body", "line", "key", "said"),
    [
        (f"{STEPS}\ntitel: x", 4, "titel", 'Did you mean "title"?'),
        (f"{STEPS}\ntitle: a\ntitle: b", 5, "title", "duplicate of line 4"),
        (f"{STEPS}\ntimezone: Seoul", 4, "timezone", 'Did you mean "Asia/Seoul"?'),
        (f"{STEPS}\nsecrets: [sk-123]", 4, "secrets[0]", "and not its value"),
        (f"{STEPS}\nrepo: {{path: a, url: b}}", 4, "repo", "exactly one"),
        (f"{STEPS}\nrepo: {{path: a, branch: --force}}", 4, "repo.branch", "git accepts"),
        (f"{STEPS}\ndeploy: {{run: x}}", 4, "deploy", "no `commit`"),
        ("draft: [{name: a, run: x}]\ncommit: {paths: a}", 4, "commit", "no `repo`"),
        (f"{PUBLISHES}\ncommit: {{paths: ['*.{{md,mdx}}']}}", 5, "paths[0]", "List each"),
        ("repo: {path: a}\ncommit: {paths: a}", 4, "commit", "no `draft`"),
        ("checks:\n- name: a\n  run: ! grep x f", 5, "checks[0].run", "quotes"),
        ("checks:\n- name: a\n  run: {{ x }}", 5, "checks[0].run", "quotes"),
        ("checks:\n- {name: a, run: x, timeout: soon}", 4, "checks[0].timeout", 'Try "90s"'),
        ("checks:\n- {name: a, run: x, timeout: 30}", 4, "checks[0].timeout", 'Try "30s"'),
        ("checks:\n- {name: a, run: x, retries: -1}", 4, "checks[0].retries", "0 or more"),
        ("checks:\n- {name: a, run: x, cwd: ../up}", 4, "checks[0].cwd", "leaves the site"),
        ("checks:\n- {name: a, run: x, cwd: a/.GIT}", 4, "checks[0].cwd", "enters .git"),
        ("checks:\n- {name: scope, run: x}", 4, "checks[0].name", "built-in gate"),
        ("checks:\n- {name: a, run: x}\n- {name: a, run: x}", 5, "checks[1].name", "line 4"),
        ("checks:\n- {run: x}", 4, "checks[0]", '"name" is missing'),
        ("checks:\n- npm test", 4, "checks[0]", "a step is a mapping"),
        ("checks:\n- {name: a, uses: outptu}", 4, "checks[0].uses", 'Did you mean "output"?'),
        ("checks:\n- {name: a, uses: series}", 4, "checks[0].uses", "Move it to `draft`"),
        ("checks:\n- {name: a, uses: output}", 4, "checks[0]", '"path" is missing'),
        ("draft:\n- {name: a, run: x, parallel: true}", 4, "draft[0].parallel", "only checks"),
        ("draft:\n- {name: a, uses: series, pattern: a.md}", 4, "draft[0].pattern", "no {n}"),
        ("draft:\n- {name: a, uses: template, template: x.j2, to: a}", 4, "", "x.j2: the file"),
        ("probes:\n- {name: a, url: example.com}", 4, "probes[0].url", "not a web address"),
        ("probes:\n- {name: a, url: 'http://a', selector: '>>'}", 4, "", "not a CSS selector"),
        ("probes:\n- {name: a, url: 'http://a', fresh: true}", 4, "probes[0].fresh", "no new"),
        ("checks:\n- {name: a, run: 'echo {{ vars.x }}'}", 4, "checks[0].run", "env: {VALUE:"),
        ("checks:\n- {name: a, run: ['{{ run.dat }}']}", 4, "checks[0].run[0]", '"date"'),
        ("checks:\n- {name: a, run: ['{{ steps.b.x }}']}", 4, "", 'no step "b"'),
        ("checks:\n- {name: a, run: ['{{ steps.a.x }}']}", 4, "", "has not run by then"),
        ("checks:\n- {name: a, run: ['{{ env.HOME }}']}", 4, "", "not declared"),
        ("checks:\n- {name: a, run: ['{{ item }}']}", 4, "", "Add `for_each`"),
        ("checks:\n- {name: a, run: ['{{ run.id | slgu }}']}", 4, "", '"slug"'),
        ("checks:\n- {name: a, run: ['{{ run.id']}", 4, "", "not valid"),
        ("checks:\n- {name: a, run: x, if: '{{ run.dry_run }}'}", 4, "checks[0].if", "Remove {{"),
        (
            "checks:\n- {name: my-step, run: x}\n- {name: b, run: ['{{ steps.my-step.x }}']}",
            5,
            "checks[1].run[0]",
            "steps['my-step']",
        ),
    ],
)
def test_a_mistake_has_its_line_key_cause_and_remedy(load, body, line, key, said):
    [problem] = problems(load, one(body))
    assert problem.line == line
    assert problem.key.endswith(key)
    assert said in f"{problem.cause} {problem.remedy}"


@pytest.mark.parametrize(
    ("content", "line", "said"),
    [
        ("", 1, "no workflow"),
        ("- a\n", 1, "expected a mapping"),
        ("version: 2\n" + one(STEPS), 1, "upgrade"),
        (one("title: @daily"), 3, "quotes"),
        (one("title: */5 * * * *"), 3, "quotes"),
        (one("title: Day 1: owls"), 3, "quotes"),
        ("```yaml\n" + one(STEPS) + "```\n", 1, "Markdown fence"),
        ("version:\u00a01\n" + one(STEPS), 1, "no-break"),
        ("workflows:\n\tw: {}\n", 2, "not tabs"),
        (one(STEPS) + "---\na: b\n", 5, "second YAML document"),
        (one("title: !%ed%a0%80 x"), 3, "for a tag"),
        (one("checks: [{name: a, run: x, if: " + "9" * 5000 + "}]"), 3, "cannot be read"),
        (one("title: a\x01b"), 3, "U+0001"),
        (one("title: caf\xe9").encode("latin-1"), 3, "UTF-8"),
        (one(f"{STEPS}\nvars: &a {{b: *a}}"), 4, "alias"),
        ("workflows:\n  ../up: {" + STEPS + "}\n", 2, "workflow key"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_a_file_that_cannot_be_read_says_why(load, content, line, said):
    [problem] = problems(load, content)
    assert (problem.line, said in f"{problem.cause} {problem.remedy}") == (line, True), problem


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("Fine\n{{< figure >}}", "post.j2:2: "),
        ("<div style={{color: 'red'}} />", "{% raw %}"),
        ("{{ page.title }}", "{% raw %}"),
    ],
)
def test_braces_meant_for_the_generator_point_to_raw(load, tmp_path, template, said):
    (tmp_path / "post.j2").write_text(template)
    [problem] = problems(load, one("draft: [{name: a, uses: template, template: post.j2, to: a}]"))
    assert said in f"{problem.cause} {problem.remedy}"


def test_a_shell_string_may_hold_other_tools_braces(load):
    text = one("checks: [{name: a, run: \"docker ps --format '{{.ID}}'\"}]")
    assert "{{.ID}}" in load(text).workflow("w").checks[0].options["run"]


def test_the_schema_accepts_the_demo_and_refuses_mistakes():
    schema = workflow_schema(ROOT)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    validator.validate(yaml.safe_load((ROOT / "workflows.yaml").read_text()))
    for body in ("titel: x", "checks: [{name: a, uses: output}]", "checks: [{run: x, retries: a}]"):
        assert not validator.is_valid(yaml.safe_load(one(body)))


def test_a_file_is_checked_again_when_anything_that_it_depends_on_changes(site):
    def remembered():
        time.sleep(0.05)  # A template that has only just changed is not trusted.
        assert site.gatepress("validate").code == 0
        return b"".join(path.read_bytes() for path in (site.root / "state").glob("checked/*"))

    write(site.project, {"post.j2": "# {{ run.date }}"})
    site.workflow(draft=[{"name": "a", "uses": "template", "template": "post.j2", "to": "a.md"}])
    assert b"post.j2" in remembered()
    write(site.project, {"post.j2": "# {{ run.dale }}"})
    assert "dale" in site.gatepress("validate").err
    write(site.project, {"post.j2": "# {{ run.date }}"})
    remembered()
    write(site.project, {"jobs/template.py": "import gatepress\nraise OSError"})
    assert "cannot be loaded" in site.gatepress("validate").err
    site.workflow(repo={"url": "https://bot:hunter22@example.com/site"})
    assert b"hunter22" not in remembered()
    site.workflow(secrets=["KEY"], vars={"typed": "hunter22"})
    assert b"hunter22" in remembered()
    site.env["KEY"] = "hunter22"
    assert b"hunter22" not in remembered()


def test_validate_names_a_misspelt_output_and_a_missing_include_and_other_workflows_run(site):
    write(site.project, {"post.j2": "{% include 'a.j2' %}{% include 'no.j2' ignore missing %}"})
    write(site.project, {"a.j2": "\n{% include 'gone.j2' %}"})
    post = {"name": "post", "uses": "template", "template": "post.j2", "to": "{{ steps.day.pth }}"}
    fine = step("own", ["echo", "{{ steps.write.anything }}{{ steps.day.maybe | default(1) }}"])
    site.workflows(post=site.definition(), wrong=site.definition(draft=[*NEXT_DAY, post, fine]))
    site.run().ended("success")
    done = site.gatepress("validate", "--json")
    assert (done.code, len(done.json["errors"])) == (2, 2)
    assert 'the step "day" has no output "pth". Did you mean "path"?' in done.err
    assert 'a.j2:2: the template "gone.j2" does not exist' in done.err
