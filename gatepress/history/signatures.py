"""What makes two failures the same one, on another night and in another file."""

import re
from collections.abc import Iterator

from msgspec import Struct

from gatepress.files import short_hash
from gatepress.kinds.registry import RESERVED_NAMES
from gatepress.text.output import likeliest_error
from gatepress.text.wording import shortened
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


class Symptom(Struct):
    """`what` is in the run's own words, and `signature` is the same for every night that had it."""

    step: str
    what: str
    signature: str
    about_the_draft: bool


def generalised(text: str) -> str:
    text = " ".join(text[:2000].split())
    # A title or an excerpt is quoted, and differs each night by its number.
    text = re.sub(r'"[^"]* [^"]*"', lambda found: re.sub(r"\d+", "0", found[0]), text)
    for pattern, stand_in in _PASSING:
        text = re.sub(pattern, stand_in, text)
    return " ".join(text.split())


def failure_of(trace: Trace) -> Symptom | None:
    failure = trace.failure
    if not failure or trace.outcome not in ("failed", "reverted"):
        return None
    own = [
        each
        for each in trace.steps
        if each.name == failure.step and each.result in ("fail", "inconclusive")
    ]
    if own and failure.message.startswith(own[-1].state_change.after.strip()):
        return _symptom(trace, own[-1], failure.point == "verification")
    return Symptom(
        failure.step,
        shortened(failure.message, 300),
        _signature(trace, failure.step, failure.message),
        False,
    )


def repairs_of(trace: Trace) -> Iterator[Symptom]:
    """The failed checks that sent the draft back."""
    failed: dict[tuple[str, int | None], Attempt] = {}
    for attempt in trace.steps:
        if attempt.phase == "draft" and attempt.result != "skipped":
            yield from (_symptom(trace, each, True) for each in failed.values())
            failed.clear()
        elif attempt.phase == "checks" and attempt.result == "fail":
            failed[attempt.name, attempt.item] = attempt
        else:
            failed.pop((attempt.name, attempt.item), None)


def _symptom(trace: Trace, attempt: Attempt, judged: bool) -> Symptom:
    what, evidence = attempt.state_change.after, attempt.evidence
    mark = ""
    if isinstance(problems := evidence.get("problems"), list) and problems:
        what = str(problems[0])
    elif attempt.uses == "command" and evidence.get("exit_code"):
        # The command itself is left out, since its arguments name that night's files.
        mark = f"it exited {evidence['exit_code']}"
        what = likeliest_error(str(evidence.get("output_tail"))) or f"{mark}, and printed nothing."
    sign = _signature(trace, attempt.name, f"{mark} {what}")
    return Symptom(attempt.name, shortened(what, 300), sign, judged and attempt.phase == "checks")


def _signature(trace: Trace, step: str, text: str) -> str:
    return short_hash(trace.workflow_key, step, generalised(text))[:8]


class Judgement(Struct):
    """What the checks said of one tree, under one definition of the workflow.

    The built-in gates are left out: what they judge by, such as memory, changes between runs.
    """

    tree: str
    passed: set[str] = set()
    failed: set[str] = set()


def judgements_of(trace: Trace) -> list[Judgement]:
    found: dict[str, Judgement] = {}
    tree, failure = None, trace.failure
    for attempt in trace.steps:
        if attempt.phase != "checks" or not (tree := attempt.evidence.get("tree") or tree):
            continue
        lacked_means = failure and failure.step == attempt.name and failure.point != "verification"
        if (
            attempt.result in ("pass", "fail")
            and attempt.name not in RESERVED_NAMES
            and not lacked_means
        ):
            key = short_hash(tree, trace.source_ref.sha256, trace.intent.inputs, attempt.item)
            judgement = found.setdefault(key, Judgement(key))
            (judgement.passed if attempt.result == "pass" else judgement.failed).add(attempt.name)
    return list(found.values())
