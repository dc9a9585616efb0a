"""Conflict markers and whitespace errors in the added lines.

`git diff --check` is not used, since it flags underlines, CRLF, and spaces that do prose no harm.
"""

import re
from collections.abc import Iterator

from gatepress.git.changes import Change
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import StepContext
from gatepress.text.prose import PROSE_SUFFIXES
from gatepress.text.wording import listed

_MARKER = re.compile(r"(?:<{7}|>{7}|\|{7})(?: |$)")
_CONFLICT = "conflict marker"
_PROSE = (*PROSE_SUFFIXES, ".mkd", ".mdown", ".mdoc", ".rmd", ".asciidoc", ".textile")


class Whitespace(Kind):
    """Fails on an added conflict marker. In code and data it also fails on trailing whitespace, a
    space before a tab in the indent, or a blank line at the end of a file. Those are fine in prose
    (Markdown, reStructuredText, HTML, text and the like), in a file that was only moved, and in
    one with `-whitespace` in `.gitattributes`. `commit.whitespace: false` turns it off."""

    def run(self, step: StepContext) -> Verdict:
        site = step.site
        assert site
        if not site.check_whitespace:
            return Verdict("skipped", "Turned off by commit.whitespace.")
        draft = site.draft
        gone = {change.old_blob for change in draft.changes if change.action == "delete"}
        found = [
            (change.path, number, problem)
            for change in draft.changes
            if change.is_file
            for number, problem in _problems(change)
            if problem == _CONFLICT
            or not (change.path.lower().endswith(_PROSE) or change.new_blob in gone)
        ]
        if found:
            rules = draft.attribute("whitespace", sorted({path for path, _, _ in found}))
            found = [each for each in found if rules[each[0]] != "unset" or each[2] == _CONFLICT]
        problems = [f"{path}:{number}: {problem}" for path, number, problem in found]
        evidence = {"tree": draft.tree, "files": len(draft.changes), "problems": problems[:100]}
        if problems:
            remedy = "Fix the template, or add a formatter as the last draft step."
            if found[0][2] == _CONFLICT:
                remedy = "Finish the merge. To show a marker in a post, indent it by one space."
            return Verdict("fail", f"{listed(problems, 3)}.", evidence, remedy=remedy)
        return Verdict("pass", "No conflict markers or whitespace errors were added.", evidence)


def _problems(change: Change) -> Iterator[tuple[int, str]]:
    number, line = 0, None
    for number, line in change.added_lines():
        line = line.removesuffix("\r")
        if _MARKER.match(line):
            yield number, _CONFLICT
        elif line.endswith((" ", "\t")):
            yield number, "trailing whitespace"
        elif " \t" in line[: len(line) - len(line.lstrip(" \t"))]:
            yield number, "space before tab in indent"
    if line == "" and change.adds_last_line:
        yield number, "blank line at end of file"
