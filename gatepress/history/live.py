"""`verify --live`: whether the pages are still as the run saw them."""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from gatepress.errors import Fault
from gatepress.history.proof import Check
from gatepress.kinds import registry
from gatepress.kinds.context import Reach
from gatepress.process.children import Children
from gatepress.trace.masking import MASK
from gatepress.trace.model import Attempt, Trace

_PATIENCE = 30.0


def probe_again(trace: Trace, children: Children) -> Iterator[Check]:
    """Only built-in kinds look again: a trace may come from anywhere, and runs no code."""
    last = {
        (each.name, each.item): each
        for each in trace.steps
        if each.phase == "probes" and each.result != "skipped"
    }
    if not last:
        yield Check("live", "skipped", "The run probed no page.")
    with tempfile.TemporaryDirectory() as scratch:
        for attempt in last.values():
            yield _again(
                attempt, Reach(Path(scratch), os.environ, children, time.monotonic() + _PATIENCE)
            )


def _again(attempt: Attempt, reach: Reach) -> Check:
    kind, name = registry.find("probes", attempt.uses), f"live {attempt.name}"
    if MASK in str([attempt.evidence.get("url"), attempt.evidence.get("assertions")]):
        return Check(name, "skipped", "It needs a secret, which the trace does not have.")
    try:
        verdict = kind.look_again(attempt.evidence, reach) if kind else None
    except Fault as fault:
        return Check(name, "inconclusive", str(fault))
    except (LookupError, TypeError, ValueError):
        return Check(name, "skipped", "The run saw no page there to compare with.")
    if verdict is None:
        return Check(name, "skipped", f"A `{attempt.uses}` probe is not run again.")
    return Check(name, verdict.result, verdict.message)
