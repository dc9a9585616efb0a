"""The added text has no phrase that a remembered rule forbids."""

import re
from collections.abc import Iterator
from itertools import groupby

from gatepress.git.changes import Change
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import StepContext
from gatepress.text.decoding import decode, unescape_html
from gatepress.text.pages import normalise
from gatepress.text.prose import PROSE_SUFFIXES
from gatepress.text.wording import counted, quoted

# Letters of the scripts that put spaces between words, and glue no particles onto them.
_LETTER = "[0-9a-z\u00df-\u00f6\u00f8-\u024f\u0370-\u052f]"
_MARKUP = re.compile(
    r"\]\([^()]{0,2000}\)|\]\[\w*\]|[*_`~\\\[\]]|</?\w[^<>]{0,500}>|^[ \t>]+|'(?=')"
)
_BREAK = re.compile(r"(?i)<br ?/?>|\\[nt]")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


class Rules(Kind):
    """Fails when the added text has a phrase that a [remembered rule](memory.md) forbids.
    Case, markup, typography and line breaks do not hide one; a longer word is not one."""

    def run(self, step: StepContext) -> Verdict:
        assert step.site
        phrases = {phrase: rule for rule in step.rules for phrase in rule.forbid}
        problems, broken = [], []
        for change in step.site.draft.changes if phrases else ():
            for lines in _passages(change, step):
                for phrase, rule in phrases.items():
                    if number := _line_with(phrase, lines):
                        broken.append(rule.id)
                        problems.append(
                            f"{change.path}:{number}: {quoted(phrase)} is "
                            f"forbidden by the rule {rule.id}."
                        )
        evidence = {
            "tree": step.site.draft.tree,
            "forbidden": list(phrases),
            "rules": list(dict.fromkeys(broken)),
            "problems": problems[:100],
        }
        if problems:
            remedy = f"Reword it, or drop the rule: gatepress memory remove {broken[0]}"
            return Verdict("fail", " ".join(problems[:3]), evidence, remedy=remedy)
        if not phrases:
            return Verdict("pass", "No rule forbids a phrase.", evidence)
        return Verdict(
            "pass",
            f"The added text has none of {counted(len(phrases), 'forbidden phrase')}.",
            evidence,
        )


def _passages(change: Change, step: StepContext) -> Iterator[list[tuple[int, str]]]:
    """Each block of consecutive added lines."""
    added = list(change.added_lines())
    if change.is_binary and change.is_file and change.path.lower().endswith(PROSE_SUFFIXES):
        added = list(
            enumerate(decode((step.root / change.path).read_bytes(), "replace").split("\n"), 1)
        )
    for _, block in groupby(enumerate(added), key=lambda each: each[1][0] - each[0]):
        yield [line for _, line in block]


def _line_with(phrase: str, lines: list[tuple[int, str]]) -> int | None:
    for strip in (False, True):  # The phrase may itself be made of Markdown's syntax.
        if not (wanted := _plain(phrase, strip=False)):
            continue
        texts = [(number, text) for number, line in lines if (text := _plain(line, strip=strip))]
        before = f"(?<!{_LETTER})" * bool(re.match(_LETTER, wanted))
        after = f"(?!{_LETTER})" * bool(re.match(_LETTER, wanted[-1]))
        if found := re.search(
            before + re.escape(wanted) + after, " ".join(text for _, text in texts)
        ):
            reached = 0
            for number, text in texts:
                if (reached := reached + len(text) + 1) > found.start():
                    return number
    return None


def _plain(text: str, *, strip: bool) -> str:
    if strip:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), _BREAK.sub(" ", text))
        text = unescape_html(_MARKUP.sub("", text))
    # A dash stays a dash, so that a rule can forbid the long one and not the hyphen.
    pieces = re.split("(\u2013|\u2014)", text.casefold())
    kept = (
        piece if index % 2 else normalise(f"|{piece}|")[1:-1] for index, piece in enumerate(pieces)
    )
    return "".join(kept).strip()
