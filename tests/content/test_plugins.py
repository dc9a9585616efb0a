import re

import pytest
from harness.command import ROOT
from harness.daemons import Daemon
from harness.sites import POST, WRITE_POST, step, write

import gatepress.plugin

HEAD = "from gatepress.plugin import *\n"
DOCUMENTED = re.search(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)[1]


def kind(body, fields=""):
    return (
        f"{HEAD}class Own(Kind):\n    {fields or 'pass'}\n    def "
        f"run(self, step):\n        {body}\n"
    )


def using(site, source, **options):
    write(site.project, {"gates/own.py": source})
    own = site.definition(checks=[{"name": "own", "uses": "own"} | options])
    return site.workflows(post=own, other=site.definition())


def test_the_documented_gate_has_typed_options_like_any_other(site):
    run = using(site, DOCUMENTED, words="{{ 5 * 10 }}").run().failed_at("own")
    assert (run.failure["message"], run.failure["next"][:11]) == (
        f"{POST} has 11 words.",
        "Write more.",
    )
    assert run.evidence("own")["plugin"]["file"] == "gates/own.py"
    assert "The fewest words." in site.gatepress("schema", "workflow").out
    errors = using(site, DOCUMENTED, words="many", wrods=1).gatepress("validate").err
    assert ("is not a whole number" in errors, 'Did you mean "words"?' in errors) == (True, True)
    using(site, DOCUMENTED, words=3).run().ended("success")
    assert not list(site.project.rglob("__pycache__"))


def test_a_job_gives_outputs_and_its_prints_and_secret_stay_in_its_log(site):
    body = (
        'print(step.env[self.key]); step.write("content/a.md", "A\\n"); return '
        'Verdict("pass", "Done.", outputs={"n": self.share * 2, "at": step.root})'
    )
    write(
        site.project,
        {
            "jobs/make-it.py": "import os; print(os.environ['OWN_KEY'])\n"
            + kind(body, "key: SecretName; share: float = 1")
        },
    )
    job = {"name": "made", "uses": "make-it", "key": "OWN_KEY", "share": 0.75}
    site.workflow(draft=[job], commit={"paths": "content/**", "message": "{{ steps.made.n }}"})
    run = site.run(env={"OWN_KEY": "hunter2hunter2"}).ended("success")
    assert (site.subjects, site.gatepress("logs", "last", "made").out) == (
        ["1.5"],
        "***OWN_KEY***\n",
    )
    assert "hunter2" not in run.err


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (HEAD + "import no_such_module\n", "line 2: ModuleNotFoundError"),
        (HEAD + "\ndef broken(:\n", "line 3: SyntaxError"),
        (HEAD + "raise SystemExit(0)\n", "line 2: SystemExit"),
        (HEAD, "defines 0 subclasses"),
        (HEAD + "class Own(Kind): pass\n", "no `run` method"),
        (kind("pass", "when: set = None"), "cannot have the type set"),
        (kind("pass", "name: str = ''"), '"name" is a key that every step has'),
    ],
)
def test_one_that_does_not_load_is_named_and_stops_only_its_workflow(site, source, words):
    using(site, source, token_env="OWN_TOKEN")
    assert (done := site.gatepress("validate")).code == 2
    assert words in done.err
    run = site.run().failed_at("own")
    assert (words in run.failure["message"], run.results("write")) == (True, ["skipped"])
    assert (
        "OWN_TOKEN" in (run.folder / "events.jsonl").read_text().partition('"secret_names"')[2][:30]
    )
    site.gatepress("run", "other", "--json").ended("success")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 1 / 0", "gates/own.py raised an error: line 5: ZeroDivisionError"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("import asyncio; raise asyncio.CancelledError", "CancelledError"),
        ("return True", "it is bool, not a Verdict"),
        ("return Verdict('ok', 'Fine.')", "'ok' is none of pass"),
        ("return Verdict('pass', 'Fine.', {'a': object()})", "cannot be used"),
        ("import time; time.sleep(600)", "timed out after 1s"),
    ],
)
def test_one_that_misbehaves_fails_its_step(site, body, words):
    run = using(site, kind(body), timeout="1s").run().failed_at("own")
    assert (words in run.failure["message"], site.subjects) == (True, [])


def test_scripts_are_never_imported_and_a_projects_kind_keeps_its_name(site):
    script = "open('ran', 'w')"
    write(
        site.project,
        {"gates/links.py": script, "gates/visual.py": kind("return Verdict('warn', 'Mine.')")},
    )
    run = site.workflow(checks=[{"name": name, "uses": name} for name in ("links", "visual")]).run()
    assert [run.verification[name] for name in ("links", "visual")] == ["pass", "warn"]
    assert not (site.project / "ran").exists()
    misplaced = site.workflow(draft=[{"name": "a", "uses": "visual"}]).gatepress("validate")
    assert "Move it to `checks`" in misplaced.err


def test_an_installed_package_adds_a_kind(site):
    entries = "[gatepress.gates]\nlong = own_package:LongEnough\nbroken = no_such_package:Gate\n"
    metadata = "Metadata-Version: 2.1\nName: own-package\nVersion: 1.2\n"
    info = "own_package-1.2.dist-info"
    write(
        site.root / "lib",
        {
            "own_package.py": DOCUMENTED,
            f"{info}/entry_points.txt": entries,
            f"{info}/METADATA": metadata,
        },
    )
    env = {"PYTHONPATH": str(site.root / "lib")}
    run = site.workflow(checks=[{"name": "a", "uses": "long", "words": 3}]).run(
        env=env, installed=True
    )
    assert run.ended("success").evidence("a")["plugin"]["package"] == "own-package 1.2"
    done = site.workflow(checks=[{"name": "a", "uses": "broken"}]).gatepress("validate", env=env)
    assert "no_such_package" in done.err


def test_the_daemon_serves_the_others_beside_a_broken_one(site):
    write(site.project, {"gates/own.py": HEAD + "1 / 0"})
    every = {"schedule": "every 1s", "checks": [{"name": "a", "run": "true"}]}
    site.workflows(bad=every | {"checks": [{"name": "own", "uses": "own"}]}, good=every)
    with Daemon(site) as daemon:
        assert "gates/own.py" in daemon.wait_for("run_finished", workflow_key="bad")["message"]
        daemon.wait_for("run_finished", workflow_key="good", outcome="success")


def test_every_exported_name_is_documented():
    page = (ROOT / "docs/plugins.md").read_text()
    assert [name for name in gatepress.plugin.__all__ if f"`{name}" not in page] == []


@pytest.mark.parametrize(
    "late",
    [
        "wait(); step.write('content/late.md', 'x')",
        "threading.Thread(target=lambda: wait() or step.write('content/late.md', 'x'))"
        ".start(); wait()",
        "subprocess.run('until test -e ../go; do sleep 0.02; done; touch content/late.md', "
        "shell=True, cwd=step.root)",
    ],
    ids=["itself", "its thread", "its child"],
)
def test_one_that_outlives_its_timeout_can_write_no_more(site, late):
    wait = "wait = lambda: any(time.sleep(0.02) for _ in iter((step.root / '../go').exists, True))"
    source = kind(f"import subprocess, threading, time; {wait}; {late}")
    write(site.project, {"jobs/own.py": source})
    own = {"name": "own", "uses": "own", "timeout": "1s", "optional": True}
    draft = [own, step("write", f"touch ../go; sleep 0.5; {WRITE_POST}")]
    assert site.workflow(draft=draft).run().ended("success").trace["scope"]["files"] == [POST]
