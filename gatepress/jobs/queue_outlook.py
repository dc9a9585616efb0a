"""What a queue would do at a coming slot. It takes its turn by the same code as a run."""

from datetime import datetime

from gatepress.errors import BadValue
from gatepress.jobs.queue_turn import Waiting
from gatepress.kinds.outlook import ComingPost, Foreseen, Stuck
from gatepress.text.front_matter import read_post

# A person knows of a draft that they rejected or took back.
_BY_A_PERSON = ("rejected", "reverted")


def foreseen(waiting: Waiting, time: datetime, count: int | None, may_end_run: bool) -> Foreseen:
    try:
        turn = waiting.turn(time, count)
    except BadValue as error:
        stuck = [
            Stuck(d.path, None, "unreadable", str(d.error), True) for d in waiting.drafts if d.error
        ]
        return Foreseen(ends_run=True, problem=str(error), stuck=stuck)
    found = Foreseen(take=lambda: waiting.remove([each.path for each in turn.taken], turn.taken))
    titles = {draft.path: draft.title for draft in waiting.drafts} if turn.held else {}
    for hold in turn.held:
        needs_person = hold.cause not in _BY_A_PERSON and not hold.until
        found.stuck.append(
            Stuck(hold.path, titles[hold.path], hold.cause, hold.reason, needs_person)
        )
    found.stuck += [Stuck(d.path, d.title, "unfit", str(d.unfit), False) for d in turn.unfit]
    for move in turn.moves:
        title = read_post(move.texts[path := move.draft.path], path).title
        found.posts.append(ComingPost(move.targets[path], title, path))
    if not turn.moves:
        is_dry = not (turn.coming or any(hold.until for hold in turn.held))
        found.ends_run, found.note = (
            may_end_run,
            "No draft is left." if is_dry else "No draft is due.",
        )
        found.exhausted = "the queue is empty" if is_dry else None
    return found
