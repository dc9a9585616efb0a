"""Drafts many posts in one run, and tells what a content gate found in each."""

import re

from harness.sites import step, write


def judged(site, files, uses, *, before=(), env=None, **options):
    write(site.project / "new", files)
    gate = {"name": "gate", "uses": uses} | options
    draft = [step("write", 'cp -R "$GATEPRESS_PROJECT/new/." .')]
    site.workflow(
        draft=draft, checks=[*before, gate], commit={"paths": ["**"], "whitespace": False}
    )
    return site.run("--dry-run", env=env)


def findings(run, key="problems"):
    """By the post's name, without its folder and suffix."""
    found = {}
    for text in run.evidence("gate")[key]:
        name, rest = re.fullmatch(r"(?s)(?:[^:]*/)?([^:]+)\.mdx?:(.*)", text).groups()
        found[name] = f"{found.get(name, '')}{rest}"
    return found


def assert_found(found, wanted):
    assert found.keys() == wanted.keys(), {n: found.get(n) for n in found.keys() ^ wanted.keys()}
    for name, words in wanted.items():
        assert words in found[name], found[name]


def posts(bodies):
    return {f"content/posts/{name}.md": body for name, body in bodies.items()}
