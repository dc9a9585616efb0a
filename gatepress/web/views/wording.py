"""A run's ending, in an editor's words."""

import re
from typing import Protocol

from gatepress.history.status import without_retry

_BEFORE_A_PUSH = re.compile(r"Cancelled at .*?, and nothing was pushed: (.+)", re.DOTALL)
_FOR_A_TERMINAL = re.compile(
    r": see `gatepress show \S+`|(?<=for a review) of the patch \w+"
    r"| To send [^:]*: gatepress resume \S+$"
)
_REJECTED = re.compile(r"Cancelled at [^:]*: .*? rejected it[.:]")


class Ended(Protocol):
    """A trace, or its summary in a list."""

    @property
    def outcome(self) -> str: ...
    @property
    def summary(self) -> str: ...


def ending(run: Ended) -> str:
    return (
        "rejected" if run.outcome == "cancelled" and _REJECTED.match(run.summary) else run.outcome
    )


def told(run: Ended) -> str:
    """Less what is meant for a terminal. What a person decided begins with that person."""
    if run.outcome == "cancelled" and (found := _BEFORE_A_PUSH.match(run.summary)):
        return f"{re.sub('^a holder', 'A holder', found[1])} Nothing was pushed."
    return less_terminal(run.summary)


def less_terminal(text: str) -> str:
    return _FOR_A_TERMINAL.sub("", without_retry(text))
