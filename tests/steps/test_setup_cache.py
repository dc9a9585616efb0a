"""`cache` on a command in `setup`."""

import os
import shutil

import pytest
from harness.sites import NEXT_DAY, script, step, worktree_of, write

INSTALL = "mkdir -p node_modules/a && cp lock.json node_modules/a/index.js"


def cached(site, run=INSTALL, *, checks=(), **keys):
    install = step("install", run, **{"cache": ["lock.json", "**/*.patch"]} | keys)
    return site.workflow(setup=[install], draft=NEXT_DAY, checks=list(checks))


@pytest.fixture(autouse=True)
def locked(site):
    site.commit({"lock.json": "1"})


def test_it_is_skipped_with_its_reason_and_its_outputs(site):
    build = ["sh", "-c", "mkdir -p node_modules/.cache; date +%N > node_modules/.cache/$0"]
    check = step("build", [*build, "{{ steps.install.name }}"])
    cached(site, INSTALL + """; echo '{"name": "x"}' > $GATEPRESS_OUTPUT""", checks=[check])
    runs = [site.run().ended("success") for _ in range(3)]
    assert [run.results("install") for run in runs] == [["pass"], ["skipped"], ["skipped"]]
    assert "*.patch, the command" in runs[1].attempts("install")[0]["state_change"]["after"]
    assert runs[2].evidence("build")["command"].endswith(" x")


CHANGES = {
    "its files": lambda site, _: site.colleague_pushes({"lock.json": "2"}),
    "a new file": lambda site, _: site.colleague_pushes({"patches/a.patch": ""}),
    "the command": lambda site, _: cached(site, f"{INSTALL}; true"),
    "its env": lambda site, _: cached(site, env={"NODE_ENV": "production"}),
    "a package": lambda _, tree: write(tree, {"node_modules/a/index.js": "edited"}),
    "a new package": lambda _, tree: write(tree, {"node_modules/b/index.js": ""}),
    "the install": lambda _, tree: shutil.rmtree(tree / "node_modules"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_it_runs_again_after_a_change(site, change):
    CHANGES[change](site, worktree_of(cached(site).run().ended("success")))
    run = site.run().ended("success")
    assert (run.results("install"), "Run install again" in run.decisions) == (["pass"], True)


@pytest.mark.parametrize("also", ["echo x > generated.css", "git config user.name Other"])
def test_it_always_runs_if_what_it_leaves_does_not_last(site, also):
    cached(site, f"{INSTALL}; {also}").run().ended("success")
    assert site.run().ended("success").results("install") == ["pass"]


def test_it_runs_again_under_another_interpreter(site):
    write(site.root, {"bin/installer": "#!/usr/bin/env runtime\n"})
    (site.root / "bin/installer").chmod(0o755)
    site.env["PATH"] = f"{site.root}/new:{site.root}/bin:{os.environ['PATH']}"
    script(site.root / "bin/runtime", INSTALL)
    results = [cached(site, "installer").run().results("install") for _ in range(2)]
    script(site.root / "new/runtime", INSTALL)
    assert [*results, site.run().results("install")] == [["pass"], ["skipped"], ["pass"]]


def test_an_install_that_failed_is_not_cached(site):
    cached(site, f"{INSTALL}; {site.once('exit 1')}").run().failed_at("install")
    assert site.run().ended("success").results("install") == ["pass"]


@pytest.mark.parametrize(
    "folder", ["$(git rev-parse --git-path hooks)", "node_modules/h; git config core.hooksPath $d"]
)
def test_the_hooks_that_it_installed_still_run(site, folder):
    hook = f"printf '#!/bin/sh\\necho >> {site.root}/ran' > $d/pre-commit; chmod +x $d/pre-commit"
    cached(site, f"d={folder}; mkdir -p $d; {hook}").run().ended("success")
    assert site.run().ended("success").results("install") == ["skipped"]
    assert (site.root / "ran").read_text() == "\n\n"


def test_a_path_that_matches_nothing_is_named(site):
    run = cached(site, cache=["lock.json", "yarn.lock"]).run().failed_at("install")
    assert "yarn.lock matches no file" in run.failure["message"]
    done = site.workflow(checks=[step("a", "true", cache=["a"])]).gatepress("validate")
    assert (done.code, "cache" in done.err) == (2, True)
