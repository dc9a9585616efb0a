"""Cleans up a model's answer."""

import re

# Some servers put the opening tag in the prompt, so that the answer has only the closing one.
_THOUGHTS = re.compile(
    r"(?s)\A\s*<(think|thinking)>.*?(?:</\1>|\Z)|\A(?:(?!```|<think>).)*?\n</think>\n"
)
_WRAPPED = re.compile(r"(`{3,}|~{3,})[ \t]*([\w+-]*)[^\n`]*\n(?:(.*)\n)?[ \t]*\1[`~]*", re.DOTALL)


def strip_wrapping(answer: str) -> str:
    """Strips a reasoning model's `<think>` block, and a code fence around the whole answer."""
    text = _THOUGHTS.sub("", re.sub("\r\n?", "\n", answer).lstrip("\ufeff")).strip()
    if not (found := _WRAPPED.fullmatch(text)):
        return text
    fence, language, inside = found[1], found[2].lower(), (found[3] or "").strip("\n")
    inner = re.findall(rf"(?m)^[ \t]*{fence}[`~]*[ \t]*(\S*)", inside)
    is_a_post = language in ("markdown", "md", "mdx") or inside.startswith(("---", "+++"))
    # Otherwise the answer only begins with one block of code, and ends with another.
    nests = len(inner) % 2 == 0 and not any(inner[1::2]) and (is_a_post or all(inner[::2]))
    return inside.rstrip() if nests else text


def strip_trailing_spaces(text: str) -> str:
    """Strips trailing spaces, which the `whitespace` gate refuses. Markdown's breaks stay."""
    return re.sub(r"(?m)(?<![ \t])[ \t]+$", _line_end, text).rstrip("\n") + "\n"


def _line_end(found: re.Match[str]) -> str:
    after_words = found.start() and found.string[found.start() - 1] != "\n"
    return "  " if after_words and found[0] == "  " else ""
