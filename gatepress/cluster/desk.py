"""Requests in a cluster. They go to a worker, whose machine has the secrets and the clones.

With no worker alive, or with a checkout to use, the command takes its place in the queue and
does the work itself.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from gatepress import files
from gatepress.cluster import liveness, survey
from gatepress.cluster.awaiting import hand_to_a_worker, take_a_turn
from gatepress.cluster.copies import Copy
from gatepress.cluster.mirror import Mirror
from gatepress.cluster.orders import Order, Start
from gatepress.engine import requests
from gatepress.engine.environment import Environment
from gatepress.engine.plan import Plan
from gatepress.engine.turns import Watcher, require_waiting
from gatepress.errors import UsageError
from gatepress.process.stopping import Stop
from gatepress.trace import journal, sharing, store
from gatepress.trace.masking import Masker
from gatepress.trace.model import Trace
from gatepress.workflow import loader

T = TypeVar("T")
_GLANCE = 0.1


class ClusterDesk(requests.Desk):
    def __init__(self) -> None:
        assert isinstance(sharing.current, Mirror)
        self._mirror = sharing.current

    def run(self, plan: Plan, stop: Stop, watcher: Watcher, *, latest: bool = False) -> list[Trace]:
        own = plan.workflow.vars
        given = {name: value for name, value in plan.variables.items() if own.get(name) != value}
        sealed = Masker(Environment(plan.secret_names).secrets).seal(given)
        named = survey.named_files(plan.project, plan.workflow)
        order = Order(
            plan.key,
            "run",
            Copy(plan.project).of(loader.fingerprint(plan.workflow), named),
            start=Start(sealed, plan.trigger, latest),
            local=bool(plan.repo and plan.repo.path),
        )
        here = partial(requests.run, plan, stop, watcher, latest=latest)
        return self._submit(order, Path(plan.file), here, stop, watcher)

    def review(
        self, project: Path, folder: Path, stop: Stop, watcher: Watcher, **answer: Any
    ) -> Trace:
        require_waiting(trace := store.load(folder))
        # memory/ is part of the project, so the rule is made in the asker's copy.
        remember = answer.pop("remember", False)
        if remember:
            requests.require_feedback(answer.get("feedback"))
            requests.remember_feedback(project, folder, answer["feedback"], watcher)
        answer["reviewer"] = answer.get("reviewer") or requests.reviewer_here()
        # The run may be redrafted while this waits in the queue.
        answer["patch"] = answer.get("patch") or requests.awaited_patch(folder)
        order = self._about(trace, folder, "review")
        start = journal.first_event(folder)
        masker = Masker(Environment(start.secret_names if start else []).secrets)
        order.review = answer | {"feedback": masker.data(answer.get("feedback"))}
        return self._ask(order, partial(requests.review, **answer), project, folder, stop, watcher)

    def resume(self, project: Path, folder: Path, stop: Stop, watcher: Watcher) -> Trace:
        if (trace := store.load(folder)).dry_run or trace.outcome == "running":
            return requests.resume(project, folder, stop, watcher)
        order = self._about(trace, folder, "resume")
        return self._ask(order, requests.resume, project, folder, stop, watcher)

    def cancel(self, project: Path, folder: Path, stop: Stop, watcher: Watcher) -> Trace:
        if (trace := store.load(folder)).dry_run or not requests.is_open(trace):
            return requests.cancel(project, folder, stop, watcher)
        self._mirror.ask_to_cancel(folder)
        while journal.has_writer(folder):
            stop.sleep(_GLANCE)
            self._mirror.ask_to_cancel(folder)
        self._mirror.fetch(folder)
        if not requests.needs_ending(trace := store.load(folder)):
            watcher.ended(trace)
            return trace
        order = self._about(trace, folder, "cancel")
        return self._ask(order, requests.end_cancelled, project, folder, stop, watcher)

    def _about(self, trace: Trace, folder: Path, action: Any) -> Order:
        plan = start.plan.data if (start := journal.first_event(folder)) else {}
        path = plan.get("repo_path") or (plan.get("workflow", {}).get("repo") or {}).get("path")
        return Order(trace.workflow_key, action, run_id=trace.run_id, local=bool(path))

    def _ask(
        self,
        order: Order,
        request: Callable[[Path, Path, Stop, Watcher], Trace],
        project: Path,
        folder: Path,
        stop: Stop,
        watcher: Watcher,
    ) -> Trace:
        file = project / Path(store.load(folder).source_ref.file).name
        return self._submit(
            order, file, lambda: [request(project, folder, stop, watcher)], stop, watcher
        )[-1]

    def _submit(
        self,
        order: Order,
        file: Path,
        here: Callable[[], list[Trace]],
        stop: Stop,
        watcher: Watcher,
    ) -> list[Trace]:
        lock = files.short_hash("workflow", order.key)
        with suppress(UsageError, KeyError):  # A run can be ended though its workflow is gone.
            lock = survey.locks(loader.load(file))[order.key]
        if order.local or not liveness.workers(self._mirror.database):
            return take_a_turn(self._mirror, order, lock, here, stop, watcher)
        return hand_to_a_worker(self._mirror, order, lock, stop, watcher)
