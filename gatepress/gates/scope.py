"""The draft changes only what the workflow allows, and the checks leave it alone."""

import re

from gatepress.git.changes import changed_paths
from gatepress.git.draft import Draft
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import StepContext
from gatepress.text.wording import counted, listed


class Scope(Kind):
    """Fails when the draft or a hook changed a file outside `commit.paths`, or in a way that
    `commit.allow` lacks; when the draft wrote a file that git ignores, or inside a submodule; or
    when a check changed a drafted file."""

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
        return Verdict("pass", "The checks left the draft as it was.", evidence)
