"""APScheduler, with a trigger that means what Debian's cron means."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from gatepress.schedule.snapshot import Entry
from gatepress.text.schedules import Schedule, parse_schedule


class SlotTrigger(BaseTrigger):  # type: ignore[misc]
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime | None:
        """Slots that have passed are not listed: the run's own records account for them."""
        return self._schedule.next(max(previous or now, now))


class Timetable:
    def __init__(self, fire: Callable[[str], None]) -> None:
        self._fire = fire
        self._known: dict[str, tuple[str | None, str]] = {}
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},  # Inline, since firing only posts a message.
            # By default a slot that is over a second late is dropped in silence.
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )
        self._scheduler.start(paused=True)

    def follow(self, entries: list[Entry], since: datetime, *, afresh: bool = False) -> None:
        """Fire at these entries' slots after `since`. An unchanged one keeps its place."""
        wanted = {each.key: (each.schedule, each.timezone) for each in entries if each.schedule}
        self._scheduler.pause()
        for key, known in list(self._known.items()):
            if afresh or wanted.get(key) != known:
                del self._known[key]
                with suppress(JobLookupError):  # It had its last slot.
                    self._scheduler.remove_job(key)
        for key in wanted.keys() - self._known.keys():
            text, zone = self._known[key] = wanted[key]
            schedule = parse_schedule(text, zone)
            if first := schedule.next(since):
                trigger = SlotTrigger(schedule)
                self._scheduler.add_job(self._fire, trigger, [key], id=key, next_run_time=first)
        self._scheduler.resume()

    def coming(self, most: int) -> list[tuple[str, datetime]]:
        return [(job.id, job.next_run_time) for job in self._scheduler.get_jobs()[:most]]

    def heartbeat(self) -> None:
        """APScheduler sleeps on a clock that stands still while the machine does."""
        self._scheduler.wakeup()

    def close(self) -> None:
        self._scheduler.shutdown()
