"""How a worker and the command that waits for its job speak, through the database."""

import msgspec

from gatepress.cluster.database import Database
from gatepress.cluster.orders import AtWork, Ended, Job, Notice, Reply
from gatepress.engine.turns import Watcher
from gatepress.trace import events
from gatepress.trace.masking import Masker
from gatepress.trace.model import Trace


class Replying:
    """A watcher that also tells the asker, if anybody asked."""

    def __init__(self, database: Database, job: Job, masker: Masker, inner: Watcher) -> None:
        self._database, self._job, self._masker, self._inner = database, job, masker, inner

    def reply(self, reply: Reply) -> None:
        if self._job.order.action != "attend":
            self._database.rows(
                "INSERT INTO replies (job_id, body) SELECT id, %s FROM procrastinate_jobs "
                "WHERE (id, attempts, status) = (%s, %s, 'doing')",
                [msgspec.json.encode(reply), self._job.id, self._job.attempt],
            )

    def event(self, event: events.Event) -> None:
        self._inner.event(event)
        if isinstance(event, events.RunStarted | events.RunResumed):
            self.reply(AtWork(event.run_id, event.seq))

    def notice(self, message: str) -> None:
        self._inner.notice(message)
        self.reply(Notice(self._masker.text(message)))

    def ended(self, trace: Trace) -> None:
        self._inner.ended(trace)
        self.reply(Ended(trace.run_id))


def take(database: Database, job_id: int, after: int) -> list[tuple[int, Reply]]:
    query = "SELECT id, body FROM replies WHERE job_id = %s AND id > %s ORDER BY id"
    found = database.rows(query, [job_id, after])
    return [(number, msgspec.json.decode(body, type=Reply)) for number, body in found]
