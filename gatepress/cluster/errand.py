"""Does one job for a worker, in a process that is forked from this module once it has loaded."""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gatepress import files
from gatepress.cluster import copies, liveness
from gatepress.cluster.database import Database
from gatepress.cluster.orders import Assignment, Claim, Done, Refused
from gatepress.cluster.replies import Replying
from gatepress.cluster.writer import Writer
from gatepress.engine import requests, slots
from gatepress.engine.environment import Environment
from gatepress.engine.plan import Foregone, Plan, make_plan
from gatepress.engine.tries import MOST_TRIES
from gatepress.errors import GatepressError, Stopped, UsageError
from gatepress.process import forking
from gatepress.process.stop import GracePeriod, Stop
from gatepress.schedule import errand
from gatepress.schedule.log import Log
from gatepress.schedule.run_log import RunLog
from gatepress.text.wording import listed
from gatepress.trace import store
from gatepress.trace.masking import Masker
from gatepress.trace.model import Trace
from gatepress.workflow.model import Workflow
from gatepress.workflow.project import Project

_stop = Stop()


class _NotHere(Exception):
    """Another worker may have the secret that this one lacks."""


class _Errand:
    def __init__(self, given: Assignment, database: Database, log: RunLog) -> None:
        self._given, self._job, self._order = given, given.job, given.job.order
        entry, file, key = given.entry, Path(given.file), self._order.key
        workflow = msgspec.json.decode(entry.definition, type=Workflow) if entry else Workflow()
        self._project = Project(file, {key: workflow}, given.secret_names)
        self._masker = Masker(Environment(given.secret_names).secrets)
        self._database, self._log = database, log
        self._watcher = Replying(database, self._job, self._masker, log)
        # Apart from the project's own traces/, which another worker of this machine may share.
        home = files.state_home() / f"records-{database.cluster_id}"
        self.writer = Writer(database, file.parent, home, self._job, _stop)
        self.writer.worker = given.worker

    def do(self, orphaned: threading.Event) -> str:
        def end_with_the_worker() -> None:
            if orphaned.is_set():
                self.writer.lose()

        if not self._compare_copies():
            return "pass"
        with self.writer.holding(end_with_the_worker):
            try:
                traces = self._perform()
                if _stop.signal:
                    return "again"
                if self.writer.left_a_run_open and self._order.action == "attend":
                    return "pass"
                self._watcher.reply(Done([trace.run_id for trace in traces]))
            except _NotHere:
                return "pass"
            except GatepressError as error:
                self._log.write("error", str(error), "error")
                message, remedy = self._masker.data([error.message, error.remedy])
                self._watcher.reply(Refused(message, remedy, isinstance(error, UsageError)))
                return "done" if isinstance(error, UsageError) else self._after_a_fault()
            if self._project.workflows[self._order.key].prune:
                errand.prune(self._project, self._order.key, _stop, self._log)
        return "done"

    def _after_a_fault(self) -> str:
        """This machine's disk may be at fault, so a slot is left to another."""
        return "pass" if self._order.action == "attend" else "done"

    def _compare_copies(self) -> bool:
        """False if another worker should have the job."""
        entry, order = self._given.entry, self._order
        if not entry and (order.claim or order.start):
            self._log.notice(f"{self._lacking()} Deploy one copy of the project everywhere.")
            return self._is_last_resort()
        if entry:
            own = copies.Copy(self._project.folder).of(entry.fingerprint, entry.named_files)
            self.writer.differences = found = copies.differences(order.copy, own)
            if found:
                message = f"This worker has another copy of {listed(found)} than the asker."
                self._log.write("project_differs", message, "warning")
        return True

    def _is_last_resort(self) -> bool:
        return self._all_have_tried([*self._order.passed_by, self._given.member])

    def _all_have_tried(self, passed_by: list[int]) -> bool:
        """Every living worker has passed it on, and a deploy has had some seconds to arrive."""
        return len(passed_by) >= 3 and set(liveness.workers(self._database)) <= set(passed_by)

    def _lacking(self) -> str:
        return f'{self._given.worker} has no workflow "{self._order.key}" in {self._given.file}.'

    def _perform(self) -> list[Trace]:
        order, project, watcher = self._order, self._project.folder, self._watcher
        traces = store.Store(project).root / order.key
        earlier = self.writer.runs_of_the_job() if self._job.attempt else []
        plan = self._plan()
        if not (earlier or self._given.entry) and (order.claim or order.start):
            plan = replace(plan, foregone=Foregone("failed", self._lacking(), "Deploy it there."))
        elif not earlier and order.deaths >= MOST_TRIES:
            reason = "Three workers took the run, and each died before it could begin it."
            plan = replace(plan, foregone=Foregone("failed", reason, "Read the workers' logs."))
        if order.action == "attend":
            due = partial(self._due, plan, order.claim) if order.claim else None
            self._attend(plan, due)
            return []
        slot = plan.trigger.slot
        begun = [store.load(traces / run_id) for run_id in earlier]
        if order.action != "cancel" and any(slot in (None, each.trigger.slot) for each in begun):
            # Asking again could draft a second post, so what was begun is only finished.
            self._attend(plan, None)
            return [store.load(traces / run_id) for run_id in earlier]
        if order.start:
            return requests.run(plan, _stop, watcher, latest=order.start.latest)
        folder = traces / str(order.run_id)
        if order.action == "review":
            return [requests.review(project, folder, _stop, watcher, **order.review)]
        act = requests.resume if order.action == "resume" else requests.end_cancelled
        return [act(project, folder, _stop, watcher)]

    def _attend(self, plan: Plan, due: Callable[[], slots.Due] | None) -> None:
        def or_pass_on(reason: str) -> None:
            self._log.notice(f"An unfinished run cannot go on here: {reason}")
            if not self._is_last_resort():
                raise _NotHere

        # A job that goes round is reported once, when it is clear that no worker can do it.
        tells = self._is_last_resort() and not self._all_have_tried(self._order.passed_by)
        requests.attend(plan, due, _stop, self._watcher, or_pass_on, tells=tells)

    def _plan(self) -> Plan:
        if not (start := self._order.start):
            return make_plan(self._project, self._order.key)
        variables = self._masker.restorable(start.variables)
        if lost := [name for name in start.variables.data if name not in variables]:
            raise UsageError(
                f"--var {listed(lost)} holds a password, which may not enter the database.",
                "Give it to the workers as a secret.",
            )
        plan = make_plan(self._project, self._order.key, variables=variables)
        if start.trigger.slot:
            return plan.at(datetime.fromisoformat(start.trigger.slot), start.trigger.kind)
        if start.latest and not plan.workflow.schedule:
            raise UsageError(f"{self._given.worker} has no `schedule` for it.", "Give it a time.")
        return replace(plan, trigger=start.trigger)

    def _due(self, plan: Plan, claim: Claim) -> slots.Due:
        query = "SELECT 1 FROM procrastinate_jobs WHERE args ->> 'key' = %s AND id > %s"
        later = self._database.rows(f"{query} AND args ? 'claim'", [plan.key, self._job.id])
        return slots.due_when_claimed(plan, claim.slot, claim.since, claim.on_time, bool(later))


def _work(order: bytes, orphaned: threading.Event) -> str:
    """Gives the last word: the job is `done`, is to be taken `again`, or we `pass` it to others."""
    _stop.signal = None
    given = msgspec.json.decode(order, type=Assignment)
    log, work = RunLog(Log(given.as_json), given.job.order.key), None
    try:
        database = Database()
        database.wait_out_outages(GracePeriod(_stop, 2), log.notice)
        work = _Errand(given, database, log)
        with suppress(Stopped):
            return work.do(orphaned)
    except GatepressError as error:
        log.write("error", str(error), "error")
        return "pass"
    if work.writer.is_fenced:
        message = "The job is no longer this worker's. It was stopped, and wrote nothing more."
        log.write("fenced", message, "warning")
    return "again"


if __name__ == "__main__":
    errand.prepare(_stop)
    forking.serve(_work)
