"""Conflict markers and whitespace errors in the added lines.

`git diff --check` is not used, since it flags Markdown's line breaks, underlines and CRLF.
"""

import re
from collections.abc import Iterator

from gatepress.git.changes import Change
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import StepContext
from gatepress.text.front_matter import MARKDOWN_SUFFIXES
from gatepress.text.wording import listed

_MARKER = re.compile(r"(?:<{7}|>{7}|\|{7})(?: |$)")
_CONFLICT = "conflict marker"


class Whitespace(Kind):
    """Fails on an added conflict marker, trailing whitespace, a space before a tab in the indent,
    or a blank line at the end of a file. Markdown's two-space breaks, `=======` underlines and
    CRLF are fine, and so is the whitespace of a file with `-whitespace` in `.gitattributes`.
    `commit.whitespace: false` turns it off."""

    def run(self, step: StepContext) -> Verdict:
        site = step.site
        assert site
        if not site.check_whitespace:
            return Verdict("skipped", "Turned off by commit.whitespace.")
        draft = site.draft
        found = [
            (change.path, number, problem)
            for change in draft.changes
            if change.is_file
            for number, problem in _problems(change)
        ]
        if found:
            rules = draft.attribute("whitespace", sorted({path for path, _, _ in found}))
            found = [each for each in found if rules[each[0]] != "unset" or each[2] == _CONFLICT]
        problems = [f"{path}:{number}: {problem}" for path, number, problem in found]
        evidence = {"tree": draft.tree, "files": len(draft.changes), "problems": problems[:100]}
        if problems:
            remedy = "Fix the template, or add a formatter as the last draft step."
            return Verdict("fail", f"{listed(problems, 3)}.", evidence, remedy=remedy)
        return Verdict("pass", "No conflict markers or whitespace errors were added.", evidence)


def _problems(change: Change) -> Iterator[tuple[int, str]]:
    markdown = change.path.lower().endswith(MARKDOWN_SUFFIXES)
    number, line = 0, None
    for number, line in change.added_lines():
        line = line.removesuffix("\r")
        content = line.rstrip(" \t")
        trailing = line[len(content) :]
        if _MARKER.match(line):
            yield number, _CONFLICT
        elif trailing and not (markdown and content and trailing == "  "):
            yield number, "trailing whitespace"
        elif " \t" in line[: len(line) - len(line.lstrip(" \t"))]:
            yield number, "space before tab in indent"
    if line == "" and change.adds_last_line:
        yield number, "blank line at end of file"
