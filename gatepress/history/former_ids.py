"""The marks that earlier releases gave to failures, by the spelling of one line.

Rules and stored traces cite them, so nothing here may change.
"""

import re

from gatepress.files import short_hash
from gatepress.text.wording import printable
from gatepress.trace.model import Attempt, Trace

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_PASSING = (
    (r"\[(?:Context|Expected): .*\]", ""),  # markdownlint quotes the post.
    (r"\(\d+,\d+\)|^\W*\d+:\d+(?= )", "<n>"),
    (r"\d{8}-\d{6}-[0-9a-f]{9}|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<hash>"),
    (r"\b[a-z]{2,9}://\S+", "<path>"),
    (
        rf"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? +)?(?:{_MONTH} "
        rf"+\d\d?,?|\d\d? {_MONTH})(?: \d{{4}})?",
        "<time>",
    ),
    (r"\b\d{4}[-/]\d\d[-/]\d\d(?![-/.]\w)T?|\b1\d{9}(?:\d{3}|\d{6}|\d{9})?(?:\.\d+)?\b", "<time>"),
    (
        r"(?<![\d:.])\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AP]M)?(?:Z| "
        r"?[-+]\d\d:?\d\d| [A-Z]{3,4}\b)?(?: \d{4}\b)?",
        "<time>",
    ),
    (r"""[^\s"'`(\[]*[/\\][^\s"'`,;)\]]*|[\w.-]+\.[A-Za-z]\w{0,7}\b(?::\d+)*:?""", "<path>"),
    (r"(?i)\b(line|col(?:umn)?|pid|process|port|score)[ :=]+[\d.]*\d", r"\1 <n>"),
    (r"\b(?:\d+(?:\.\d+)? ?(?:[mnuµ]?s|secs?|seconds?|m|min|h)(?![a-z]))+", "<time>"),
    (r"\b(?=[a-f]*\d)(?:0x)?[0-9a-f]{7,}\b|\b[a-f]{7,}\b", "<hash>"),
    (r"(?:<time>[ ,]*)+", "<time> "),
    (r"<(?:time|hash)>", "<…>"),  # A hash may happen to be all digits, and a time to be a number.
)
_TELLS = r"(?i)error|fail|fatal|not found|missing|invalid|must|cannot|forbid|denied|unexpected"
_NAMES_A_PLACE = r"^\s*(?:\d+:\d+\s|\S+\.\w+(?::\d+|\(\d+,\d+\)))\S*\s*\S.*[a-z]"
_ONLY_SUMS_UP = (
    r"(?i)^\W*(?:npm (?:err|error)|elifecycle|make.*\*\*\*|traceback|error command failed"
    r"|failed to compile|build (?:failed|error occurred)|summary:|error: error building site$"
    r"|(?:found )?\d+ (?:error|problem|fail))|\b0 (?:error|fail)"
)


def of_attempt(trace: Trace, attempt: Attempt) -> tuple[str, str]:
    """The mark, and the line that it was made from."""
    what, evidence, ending = attempt.state_change.after, attempt.evidence, ""
    if isinstance(problems := evidence.get("problems"), list) and problems:
        what = str(problems[0])
    elif attempt.uses == "command" and evidence.get("exit_code"):
        ending = f"it exited {evidence['exit_code']}"
        what = _likeliest(str(evidence.get("output_tail"))) or f"{ending}, and printed nothing."
    return of_text(trace, attempt.name, f"{ending} {what}"), what


def of_text(trace: Trace, step: str, text: str) -> str:
    return short_hash(trace.workflow_key, step, _generalised(text))[:8]


def _likeliest(output: str) -> str:
    lines = [line for line in printable(output).split("\n") if line.strip()]
    own = [line for line in lines if not re.search(_ONLY_SUMS_UP, line)] or lines
    telling = [line for line in own if re.search(_TELLS, line)]
    placed = [line for line in own if re.match(_NAMES_A_PLACE, line)]
    both = [line for line in placed if line in telling]
    return next(iter(both or telling or placed or own[-1:]), "")


def _generalised(text: str) -> str:
    text = " ".join(text[:2000].split())
    # A title or an excerpt is quoted, and differs each night by its number.
    text = re.sub(r'"[^"]* [^"]*"', lambda found: re.sub(r"\d+", "0", found[0]), text)
    for pattern, stand_in in _PASSING:
        text = re.sub(pattern, stand_in, text)
    return " ".join(text.split())
