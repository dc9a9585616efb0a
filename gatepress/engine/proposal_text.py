"""The body of a pull request: the gates, and the evidence of each."""

import re

from gatepress.text.wording import printable, shortened
from gatepress.trace.model import Attempt, Trace

_MOST_ROWS = 100


def describe(trace: Trace) -> str:
    last = {(s.name, s.item): s for s in trace.steps if s.name in trace.verification}
    rows = [
        f"| {_code(step.name)} | {step.result} | {_code(_evidence(step))} |"
        for step in list(last.values())[:_MOST_ROWS]
    ]
    claims = [f"Gatepress-Run: {trace.run_id}"]
    if trace.trigger.slot:
        claims.append(f"Gatepress-Slot: {trace.workflow_key} {trace.trigger.slot}")
    return "\n".join(
        [
            f"Gatepress drafted this for {_code(trace.intent.goal)}, and checked the tree "
            f"{_code(trace.scope.tree or '')}. It follows the deploy once this is merged.",
            "",
            "| Gate | Result | Evidence |",
            "|---|---|---|",
            *rows,
            "",
            "```text",
            *claims,
            "```",
        ]
    )


def _evidence(step: Attempt) -> str:
    if "command" in step.evidence and "exit_code" in step.evidence:
        return f"{step.evidence['command']} (exit code {step.evidence['exit_code']})"
    return step.state_change.after


def _code(text: str) -> str:
    """In a code span nothing mentions a person, closes a ticket or is taken for a command."""
    text = shortened(printable(text), 300).replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"
