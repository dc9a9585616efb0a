"""An agent's tool calls as a person reads them, however many there are."""

from collections import Counter

from gatepress.text.wording import counted
from gatepress.trace.model import ToolCall


def tally(calls: list[ToolCall]) -> str:
    kinds = Counter(each.kind for each in calls).most_common()
    refused = sum(each.decision == "denied" for each in calls)
    by_kind = ", ".join(f"{count:,} {kind}" for kind, count in kinds)
    return f"{counted(len(calls), 'tool call')} ({by_kind})" + f", {refused:,} refused" * bool(
        refused
    )


def notable(calls: list[ToolCall], most: int) -> list[ToolCall]:
    """In their order. The latest, but that those against the policy have up to half of the room."""
    against = [number for number, each in enumerate(calls) if each.reason][: most // 2]
    others = sorted(set(range(len(calls))).difference(against))[len(against) - most :]
    return [calls[number] for number in sorted(against + others)]
