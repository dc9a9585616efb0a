"""Chooses the drafts whose turn it is. It changes nothing, and needs no run."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from gatepress.errors import BadValue
from gatepress.git.command import Git
from gatepress.git.reverted import blobs_in, reverted
from gatepress.jobs.held_drafts import Hold, Taken, holds_in
from gatepress.jobs.queued_drafts import DraftQueue, Move, QueuedDraft
from gatepress.trace.model import Trace


class Branch(Struct):
    """`tree` is what the queue was read from: that of `tip`, or a draft on it."""

    git: Git
    tip: str
    tree: str


class Turn(Struct):
    """Each draft is in one of `moves`, `held`, `unfit` and `coming`, which is in order.

    `remembered` are the holds for the next run to find, other queues' among them.
    """

    moves: list[Move] = []
    taken: list[Taken] = []
    held: list[Hold] = []
    newly_unreadable: list[Hold] = []
    unfit: list[QueuedDraft] = []
    coming: list[QueuedDraft] = []
    remembered: list[Hold] = []


def choose(
    queue: DraftQueue,
    branch: Branch | None,
    traces: Iterable[Trace],
    now: datetime,
    *,
    count: int | None,
    holds_failures: bool,
) -> Turn:
    """`count` is None for all. Unless it `holds_failures`, a bad draft raises BadValue."""
    turn, drafts, files = Turn(), queue.drafts(), set(queue.every)
    blobs = blobs_in(branch.git, branch.tree, queue.folder) if branch and drafts else {}
    versions = {draft.path: draft.version(blobs) for draft in drafts}
    earlier = holds_in(traces, files)
    turn.remembered = [hold for hold in earlier if hold.path not in versions]
    standing = {
        hold.path: hold
        for hold in earlier
        if hold.version == versions.get(hold.path)
        and (holds_failures or hold.cause in ("rejected", "reverted"))
        and not (hold.until and datetime.fromisoformat(hold.until) <= now)
    }
    back = (
        reverted(branch.git, branch.tip, queue.folder, queue.to, files) if branch and drafts else {}
    )
    for draft in drafts:
        path, hold = draft.path, standing.get(draft.path)
        commits = [back.get((each, blobs.get(each, ""))) for each in draft.files]
        if all(commits):
            reason = f"It was published in {str(commits[0])[:7]}, and then reverted."
            hold = Hold(path, versions[path], "reverted", reason)
        if hold and hold.cause not in ("suspected", "unreadable"):
            turn.held.append(hold)
            continue
        is_suspect = bool(hold and hold.cause == "suspected")
        if hold and is_suspect:
            turn.remembered.append(hold)
        try:
            if draft.error:
                raise draft.error
            if draft.unfit:
                turn.unfit.append(draft)
            elif (
                (draft.due or now) > now or len(turn.moves) == count or (is_suspect and turn.moves)
            ):
                turn.coming.append(draft)
            else:
                _take(turn, queue.move_of(draft, now), versions[path])
                count = 1 if is_suspect else count
        except BadValue as error:
            if not holds_failures:
                raise
            turn.held.append(unreadable := Hold(path, versions[path], "unreadable", str(error)))
            if not hold:
                turn.newly_unreadable.append(unreadable)
    turn.remembered += turn.held
    return turn


def _take(turn: Turn, move: Move, version: str) -> None:
    targets = list(move.targets.values())
    for other in turn.taken:
        if shared := set(other.targets).intersection(targets):
            raise BadValue(
                f"{move.draft.path} and {other.path} would both move to {min(shared)}.",
                "Rename one of them.",
            )
    turn.moves.append(move)
    turn.taken.append(Taken(move.draft.path, version, targets))
