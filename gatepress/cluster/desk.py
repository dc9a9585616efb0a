"""Requests in a cluster. They go to a worker, whose machine has the secrets and the clones.

With no worker alive, or with a checkout to use, the command takes its place in the queue and
does the work itself.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gatepress import files
from gatepress.cluster import liveness, survey
from gatepress.cluster.awaiting import hand_to_a_worker, take_a_turn
from gatepress.cluster.copies import Copy
from gatepress.cluster.mirror import Mirror
from gatepress.cluster.orders import Order, Start
from gatepress.engine import requests
from gatepress.engine.environment import Environment
from gatepress.engine.plan import Plan, given_variables
from gatepress.engine.turns import Watcher, require_waiting
from gatepress.errors import UsageError
from gatepress.process.stop import Stop
from gatepress.trace import backend, journal, store
from gatepress.trace.masking import Masker
from gatepress.trace.model import Trace, has_open_request
from gatepress.workflow import loader

_POLL_INTERVAL = 0.1


class ClusterDesk(requests.Desk):
    def __init__(self) -> None:
        assert isinstance(backend.current, Mirror)
        self._mirror = backend.current

    def run(self, plan: Plan, stop: Stop, watcher: Watcher, *, latest: bool = False) -> list[Trace]:
        own = plan.workflow.vars
        given = {name: value for name, value in plan.variables.items() if own.get(name) != value}
        sealed = Masker(Environment(plan.secret_names).secrets).seal(given)
        named = survey.named_files(loader.load(Path(plan.file)), plan.workflow)
        order = Order(
            plan.key,
            "run",
            Copy(plan.project).of(loader.fingerprint(plan.workflow), named),
            start=Start(sealed, plan.trigger, latest),
            local=bool(plan.repo and plan.repo.path),
        )
        here = partial(requests.run, plan, stop, watcher, latest=latest)
        return self._submit(order, _lock(Path(plan.file), plan.key, given), here, stop, watcher)

    def review(
        self, project: Path, folder: Path, stop: Stop, watcher: Watcher, **answer: Any
    ) -> Trace:
        require_waiting(trace := store.load(folder))
        # memory/ is part of the project, so the rule is made in the asker's copy.
        remember, awaited = answer.pop("remember", False), requests.awaited_patch(folder)
        if remember and answer.get("patch") in (None, awaited) and not has_open_request(trace):
            requests.require_feedback(answer.get("feedback"))
            requests.remember_feedback(project, folder, answer["feedback"], watcher)
        answer["reviewer"] = answer.get("reviewer") or requests.reviewer_here()
        # The run may be redrafted while this waits in the queue.
        answer["patch"] = answer.get("patch") or awaited
        order = self._about(trace, folder, "review")
        masker = requests.masker_of(folder)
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
            stop.sleep(_POLL_INTERVAL)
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
        start = journal.first_event(folder)
        file = project / Path(store.load(folder).source_ref.file).name
        lock = _lock(file, order.key, given_variables(start) if start else {})
        return self._submit(
            order, lock, lambda: [request(project, folder, stop, watcher)], stop, watcher
        )[-1]

    def _submit(
        self,
        order: Order,
        lock: str,
        here: Callable[[], list[Trace]],
        stop: Stop,
        watcher: Watcher,
    ) -> list[Trace]:
        if order.local or not liveness.workers(self._mirror.database):
            return take_a_turn(self._mirror, order, lock, here, stop, watcher)
        return hand_to_a_worker(self._mirror, order, lock, stop, watcher)


def _lock(file: Path, key: str, variables: dict[str, Any]) -> str:
    with suppress(UsageError, KeyError):  # A run can be ended though its workflow is gone.
        workflows = (project := loader.load(file)).workflows
        workflows[key] = replace(workflows[key], vars=workflows[key].vars | variables)
        return survey.locks(project)[key]
    return files.short_hash(f"workflow {key}", "")
