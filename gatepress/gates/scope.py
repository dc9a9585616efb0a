"""The draft changes only what the workflow allows, and the checks leave it alone."""

import os
import re
from typing import Any

from gatepress.gates.left_out import linked_but_untracked
from gatepress.git.changes import changed_paths
from gatepress.git.draft import Draft
from gatepress.git.worktree import WHOLE_SITE
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import StepContext
from gatepress.text import globs
from gatepress.text.wording import counted, listed


class Scope(Kind):
    """Fails when the draft or a hook changed a file outside `commit.paths`, or in a way that
    `commit.allow` lacks; when the draft wrote a file that git ignores, wrote inside a submodule, or
    made a symbolic link to what the repository lacks; when a check changed a drafted file; or when
    a post links to [a file that would not be pushed](git.md#the-commit)."""

    def run(self, step: StepContext) -> Verdict:
        site = step.site
        assert site
        draft = site.draft
        inside = _inside(draft)
        who = "A git hook" if site.changed_by_hook else "The draft"
        evidence = {
            "tree": draft.tree,
            "paths": draft.globs,
            "allow": site.allowed,
            "changes": {change.path: change.action for change in draft.changes},
        }
        problems: list[tuple[str, str]] = []
        if outside := [change.path for change in draft.changes if change.path not in inside]:
            evidence["outside"] = outside
            message = f"{who} changed {listed(outside)}, outside commit.paths."
            problems.append(
                (message, "Add the path to commit.paths, or stop it from being changed.")
            )
        if disallowed := [
            f"{c.action} {c.path}"
            for c in draft.changes
            if c.action not in site.allowed and not (c.action == "delete" and c.path in site.moved)
        ]:
            message = f"{who} would {listed(disallowed)}, which commit.allow does not permit."
            problems.append((message, "If that is meant, add the action to commit.allow."))
        if ignored := draft.ignore_rules():
            evidence["ignored"] = ignored
            names = listed([f"{path} (by {rule})" for path, rule in ignored.items()])
            message = f"{who} wrote a file that git ignores: {names}."
            problems.append((message, "Write it to another path, or change the ignore rule."))
        if draft.staged_leftovers:
            message = (
                f"{who} added {listed(draft.staged_leftovers)}, which setup or a check had left."
            )
            problems.append(
                (message, "Have git ignore it, or have the hook add only its own files.")
            )
        if draft.dirty_submodules:
            message = f"{who} wrote in {listed(draft.dirty_submodules)}, a repository of its own."
            problems.append(
                (message, "Keep the draft out of it: a push would not carry those files.")
            )
        if links := [
            c.path for c in draft.changes if c.mode == "120000" and _leads_out(draft, c.path)
        ]:
            message = (
                f"{who} made {listed(links)} a symbolic link to what is not in the repository."
            )
            problems.append((message, "Copy the file in: the host would not find it."))
        if problems:
            messages, remedies = zip(*problems, strict=True)
            return Verdict("fail", " ".join(messages), evidence, remedy=" ".join(remedies))
        changed = counted(len(draft.changes), "file")
        return Verdict("pass", f"{changed} changed, none outside commit.paths.", evidence)


def _inside(draft: Draft) -> set[str]:
    """git judges the globs, unless all of the draft is plainly under folders such as `posts/**`."""
    folders = tuple(glob[:-2] for glob in draft.globs if re.fullmatch(r"(?:[\w-]+/)+\*\*", glob))
    paths = {change.path for change in draft.changes}
    if all(path.startswith(folders) for path in paths):
        return paths
    return changed_paths(draft.worktree.git, draft.base, draft.tree, draft.globs)


def _leads_out(draft: Draft, link: str) -> bool:
    root = os.path.realpath(draft.worktree.root)
    target = os.path.relpath(os.path.realpath(os.path.join(root, link)), root)
    if os.path.isabs(os.readlink(os.path.join(root, link))) or target.split("/")[0] in (
        "..",
        ".git",
    ):
        return True
    return os.path.exists(os.path.join(root, target)) and not draft.is_tracked(target)


class DraftUntouched(Kind):
    def run(self, step: StepContext) -> Verdict:
        assert step.site
        draft = step.site.draft
        altered, left = draft.changed_by_checks()
        evidence = {"tree": draft.tree, "changed_by_checks": altered, "left_by_checks": left[:100]}
        if altered:
            return Verdict(
                "fail",
                f"A check changed the drafted {listed(altered)}, so it judged something other "
                "than what would be pushed.",
                evidence,
                remedy="Move the command that rewrites files into `draft`, and only check here.",
            )
        if left:
            step.call.decide(f"Left out of the commit: {listed(left)}", "The checks left it.")
        return _judge_left_out(step, evidence) or Verdict(
            "pass", "The checks left the draft as it was.", evidence
        )


def _judge_left_out(step: StepContext, evidence: dict[str, Any]) -> Verdict | None:
    """What a build makes, the host's build makes too. What the draft wrote, or what lies among
    the content, it cannot."""
    site, lost, doubtful = step.site, [], []
    assert site
    content = [glob for glob in site.draft.globs if glob not in WHOLE_SITE]
    for post, path in linked_but_untracked(site.draft):
        file, entry = step.root / path, f"{path} (in {post})"
        by_a_check = step.written_in_this_attempt(file)
        by_the_draft = site.drafting_began and file.stat().st_ctime_ns >= site.drafting_began
        if globs.matches(path, content) or (by_the_draft and not by_a_check):
            lost.append(entry)
        elif not by_a_check or path in site.draft.leftovers:
            doubtful.append(entry)
    if not (lost or doubtful):
        return None
    return Verdict(
        "fail" if lost else "warn",
        f"The checks could see {listed(lost or doubtful)}, which would not be pushed.",
        evidence | {"not_pushed": lost + doubtful},
        remedy="Write it in a draft step, to a path in commit.paths that git does not ignore.",
    )
