"""What reStructuredText, Quarto and MDX hide or rewrite, beyond what Markdown does.

Each function puts `CUT` in its place, and would rather lose prose than keep markup.
"""

import re

from gatepress.text.front_matter import without_code_blocks
from gatepress.text.rst import read_top

CUT = "|"  # It ends a passage, as between a table's cells, and leaves the lines as they are.

_IN_PARAGRAPH = r"(?:[^{0}\n]|\n(?![ \t]*\n)){{1,2000}}"
_CODE_SPAN = r"(?<!`)(?P<ticks>`{1,4})(?!`)(?:[^\n]|\n(?![ \t]*\n)){1,2000}?(?P=ticks)"
_MATHS = rf"\$\$[^$]{{1,5000}}\$\$|\$(?=\S){_IN_PARAGRAPH.format('$')}(?<=\S)\$"
# Generators number these lists themselves: a. (i) #. (@good)
_ENUMERATOR = r"(?m)^[ \t>]*(?:\(?(?:[0-9]{1,9}|[A-Za-z#]|(?i:[ivxlc]{1,9})|@[\w-]*)[.)][ \t]+)+"
_ROLE = r"(?::[\w.+:-]{1,60}:)?"
_RST_INLINE = rf"{_ROLE}{_CODE_SPAN}{_ROLE}|\|{_IN_PARAGRAPH.format('|')}\||\[[\w#*.-]{{1,99}}\]_"
_RST_RULE = r"(?m)^(?:=+(?: +=+)+|\+[-=+]{3,}\+)[ \t]*$"
# Indented text may belong to a directive, a comment, a field or a literal block.
_RST_LINES = r"(?m)^(?:[ \t]|\.\.(?:\s|$)|__ |:[^:\n]+:(?:\s|$)).*"

_QUARTO_SHOWN = re.compile(r"\.?(?:callout|column|panel-tabset|grid|g-col|aside|lead|border)")
_QUARTO_INLINE = "|".join(
    (
        _CODE_SPAN,
        _MATHS,
        r"\[[^\[\]@]{0,500}@[^\[\]]{1,500}(?=\])",  # A citation, with its prefix and its page.
        r"(?<![\w.+-])@(?:\w[\w:.#$%&+?/-]*|\{[^{}]{1,200}\})(?:\s?\[[^\[\]]{0,200}(?=\]))?",
        r"\[(?:[^\[\]]|\[[^\[\]]{0,500}\]){0,2000}\](?=\{)",  # A span, which a class may hide.
        r"\\[A-Za-z]+(?:\[[^\[\]]{0,200}\])?",
        r"(?m:^(?:% .*|---\n[\w-]+:.*\n(?:.*\n){0,200}?(?:---|\.\.\.))$)",
    )
)

# Its own blank lines do not end a statement.
_ESM = r"(?m)^(?:import|export)\b.*(?:\n.+|\n+[ \t\])}`].*)*"
_BRACES = r"""(?P<open>\{)|(?P<close>\})|\\[{}]|(?<=\{)(?:"[^"\n]*"|'[^'\n]*')(?=\})"""
_COMPONENT = r"(?:[A-Z][\w.]*|[a-z]\w*\.[\w.]+)"
_ATTRIBUTES = r"""(?:"[^"]{0,2000}"|'[^']{0,2000}'|[^<>"']){0,2000}"""
_COMPONENTS = rf"(?P<open><{_COMPONENT}(?![\w.]){_ATTRIBUTES}(?<!/)>)|(?P<close></{_COMPONENT}\s*>)"
_MDX_INLINE = rf"</?(?:[A-Za-z]{_ATTRIBUTES})?>|(?<![\w:]):{{1,2}}[a-z][\w-]*\[[^\]\n]{{0,500}}\]"


def without_rst(body: str) -> str:
    # A heading straight after the title is a subtitle, which a theme need not show.
    body = _without_tables(body[read_top(body).end :], _RST_RULE)
    text = re.sub(_RST_LINES, "", re.sub(_RST_INLINE, CUT, body))
    return re.sub(_ENUMERATOR, CUT, text)


def without_quarto(text: str) -> str:
    kept: list[str] = []
    hidden_from, depth = None, 0
    for line in without_code_blocks(text).split("\n"):
        fence = re.match(r"[ \t>]*:{3,}([^:].*)?$", line)
        if fence and (names := re.findall(r"""(?:"[^"]*"|[^\s{}:"])+""", fence[1] or "")):
            # A profile or a filter may drop any div, but for those that only lay text out.
            if hidden_from is None and not all(map(_is_layout, names)):
                hidden_from = depth
            depth += 1
        elif fence:
            depth = max(depth - 1, 0)
            hidden_from = None if hidden_from == depth else hidden_from
        kept.append("" if fence or hidden_from is not None else line)
    text = _without_tables("\n".join(kept), r"(?m)^ *(?:-{3,}(?: +-{3,})+|\+[-=:+]{3,}\+)[ \t]*$")
    text = _without_nested(text, r"(?P<open>\\begin\{)|(?P<close>\\end\{[^{}]{0,99}\})")
    return re.sub(_QUARTO_INLINE, CUT, re.sub(_ENUMERATOR, CUT, text))


def without_mdx(text: str) -> str:
    text = re.sub(f"{_CODE_SPAN}|{_MATHS}", CUT, without_code_blocks(text))
    text = re.sub(_ESM, "", _without_nested(text, _BRACES))
    return re.sub(_MDX_INLINE, CUT, _without_nested(text, _COMPONENTS))


def _is_layout(attribute: str) -> bool:
    if "=" in attribute:
        return not attribute.startswith(("when-", "unless-"))
    return bool(_QUARTO_SHOWN.match(attribute))


def _without_tables(text: str, rule: str) -> str:
    """In a table that is drawn with rules, one line of text runs through several cells."""
    kept, is_open = [], False
    for block in re.split(r"\n[ \t]*\n", text):
        if is_open or re.search(rule, block):
            # Such a table may have blank lines, and goes on to its closing rule or a line of prose.
            last = block.rstrip().rpartition("\n")[2]
            is_row = re.search(rule, block) or re.search(r"\S {2,}\S", block)
            is_open = bool(is_row and last.strip("-=+: "))
            block = "" if is_row else block
        kept.append(block)
    return "\n\n".join(kept)


def _without_nested(text: str, tokens: str) -> str:
    """Cuts from each `open` to its `close`, or to the end if it has none."""
    pieces, depth, kept_from = [], 0, 0
    for token in re.finditer(tokens, text):
        if token["open"]:
            pieces += [] if depth else [text[kept_from : token.start()], CUT]
            depth += 1
        elif token["close"] and depth:
            depth, kept_from = depth - 1, token.end()
    return "".join(pieces) + ("" if depth else text[kept_from:])
