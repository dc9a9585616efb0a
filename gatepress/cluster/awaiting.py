"""A command's wait in the queue: for its own turn, or for a worker's answer."""

import time
from collections.abc import Callable
from contextlib import suppress

from gatepress.cluster import QUEUED, liveness, replies
from gatepress.cluster.database import Database
from gatepress.cluster.membership import Member
from gatepress.cluster.mirror import Mirror
from gatepress.cluster.orders import AtWork, Done, Ended, Job, Notice, Order, Refused
from gatepress.cluster.queue import Queue
from gatepress.cluster.writer import Writer
from gatepress.engine.turns import Watcher
from gatepress.errors import GatepressError, Stopped, UsageError
from gatepress.process.stop import POLL_INTERVAL, GracePeriod, Stop
from gatepress.trace import journal, store
from gatepress.trace.model import Trace

_WORTH_SAYING = 1.0


def take_a_turn(
    mirror: Mirror,
    order: Order,
    lock: str,
    work: Callable[[], list[Trace]],
    stop: Stop,
    watcher: Watcher,
) -> list[Trace]:
    database = mirror.database
    database.wait_out_outages(GracePeriod(stop, 2), watcher.notice)
    member = Member(queue := Queue(database))
    try:
        # Should we die, a worker is to finish what we began, and to begin nothing.
        job_id = queue.put(Order(order.key, local=order.local), lock, member.own_queue)
        job = _own_job(queue, member, job_id, order.key, stop, watcher)
        writer = Writer(database, mirror.project, mirror.home, job, stop)
        try:
            with writer.holding(member.beat):
                return work()
        except Stopped:
            if writer.is_fenced:
                raise GatepressError(
                    "This command was silent for so long that its run was given to another.",
                    "See `gatepress list`.",
                ) from None
            raise
        finally:
            with suppress(Stopped, GatepressError):
                queue.finish(job)
    finally:
        with suppress(Stopped, GatepressError):
            member.leave()


def _own_job(
    queue: Queue, member: Member, job_id: int, key: str, stop: Stop, watcher: Watcher
) -> Job:
    said = False
    try:
        while True:
            member.sweep()
            if job := queue.take(member.id, member.own_queue):
                return job
            if not _is_queued(queue.database, job_id):
                raise GatepressError("This command lost its place in the queue.", "Run it again.")
            if not said:
                said = True
                watcher.notice(_what_is_ahead(queue.database, job_id, key))
            stop.sleep(2 * POLL_INTERVAL)
            member.beat()
    except Stopped:
        queue.withdraw(job_id)
        raise


def _is_queued(database: Database, job_id: int) -> bool:
    query = "SELECT 1 FROM procrastinate_jobs WHERE id = %s AND status = 'todo'"
    return bool(database.rows(query, [job_id]))


def _what_is_ahead(database: Database, job_id: int, key: str) -> str:
    query = "SELECT 1 FROM procrastinate_jobs WHERE id < %s AND args ->> 'key' = %s"
    return f"Waiting for a run of {key}." if database.rows(query, [job_id, key]) else QUEUED


def hand_to_a_worker(
    mirror: Mirror, order: Order, lock: str, stop: Stop, watcher: Watcher
) -> list[Trace]:
    database, queue = mirror.database, Queue(mirror.database)
    job_id = queue.put(order, lock)  # Not repeated after an outage, since it may have arrived.
    database.wait_out_outages(GracePeriod(stop, 2), watcher.notice)
    relay, last, said = _Relay(mirror, order.key, watcher), 0, ""
    began = time.monotonic()
    try:
        while True:
            exists = database.rows("SELECT 1 FROM procrastinate_jobs WHERE id = %s", [job_id])
            for number, reply in replies.take(database, job_id, last):
                last = number
                if (traces := relay.hear(reply)) is not None:
                    database.rows("DELETE FROM replies WHERE job_id = %s", [job_id])
                    return traces
            if not exists:
                raise GatepressError("The job left the queue unanswered.", "See the workers' logs.")
            relay.pass_on_events()
            if time.monotonic() - began > _WORTH_SAYING and _is_queued(database, job_id):
                news = _what_is_ahead(database, job_id, order.key)
                if not liveness.workers(database):
                    news = "No worker is alive. Start one: gatepress worker"
                if news != said:
                    watcher.notice(said := news)
            stop.sleep(POLL_INTERVAL)
    except Stopped:
        if not queue.withdraw(job_id):
            watcher.notice("The worker goes on. To stop it: gatepress cancel RUN")
        raise


class _Relay:
    """Shows a worker's run to our watcher as if it were ours."""

    def __init__(self, mirror: Mirror, key: str, watcher: Watcher) -> None:
        self._mirror, self._key, self._watcher = mirror, key, watcher
        self._runs = store.Store(mirror.project).root / key
        self._following: str | None = None
        self._shown: dict[str, int] = {}
        self._ended: dict[str, Trace] = {}

    def hear(self, reply: object) -> list[Trace] | None:
        match reply:
            case AtWork():
                self.pass_on_events()
                self._following = reply.run_id
                self._shown.setdefault(reply.run_id, reply.seq - 1)
            case Notice():
                self._watcher.notice(reply.message)
            case Ended():
                self._end(reply.run_id)
            case Done():
                for run_id in reply.run_ids:
                    self._end(run_id)
                return [self._ended[run_id] for run_id in reply.run_ids]
            case Refused():
                raise (UsageError if reply.is_usage else GatepressError)(
                    reply.message, reply.remedy
                )
        return None

    def pass_on_events(self) -> None:
        self._mirror.refresh([self._key])
        if (run_id := self._following) and (self._runs / run_id).is_dir():
            history = journal.read(self._runs / run_id).events
            for event in history[self._shown[run_id] :]:
                self._watcher.event(event)
            self._shown[run_id] = max(len(history), self._shown[run_id])

    def _end(self, run_id: str) -> None:
        self.pass_on_events()
        self._mirror.fetch(self._runs / run_id)
        trace, before = store.load(self._runs / run_id), self._ended.get(run_id)
        if trace.outcome not in ("running", "interrupted") and trace != before:
            self._watcher.ended(trace)
        self._ended[run_id] = trace
