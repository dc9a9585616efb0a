"""What can be done: starting a run, and each action on one. Each is validated here, and only here.

`executor` calls a command's `prepare` where it was asked, and its `execute` where the work is done.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from gatepress.engine import slots
from gatepress.engine.context import Environment
from gatepress.engine.lock import WorkflowLock
from gatepress.engine.notices import Ended, Listener, Notice
from gatepress.engine.plan import Plan, given_variables, make_plan
from gatepress.engine.stages import report
from gatepress.errors import BadArgument, BadValue, GatepressError, UsageError, suggest
from gatepress.memory.rules import Memory, Rule
from gatepress.process.polling import wait_until
from gatepress.process.stop import Stop
from gatepress.text.decoding import read_text_file
from gatepress.text.schedules import parse_time, zone_named
from gatepress.text.wording import listed
from gatepress.trace import backend, events, journal, store
from gatepress.trace.masking import MASK
from gatepress.trace.model import Trace, Trigger, TriggerKind
from gatepress.trace.recent import Recent
from gatepress.trace.state import ActionName, RunState
from gatepress.workflow.loader import Project


class Run(Struct, tag=True):
    """Run a workflow once. With `latest`, its slot is the schedule's latest.

    An unfinished run of the workflow is resumed first, and stands for this one unless it had
    other variables. With `must_be_new` it is an error instead.
    """

    plan: Plan
    latest: bool = False
    must_be_new: bool = False
    variables_given: list[str] = []

    @property
    def project(self) -> Path:
        return self.plan.project

    @property
    def dry_run(self) -> bool:
        return self.plan.dry_run

    def prepare(self, stop: Stop, listener: Listener) -> list[Trace] | None:
        return None

    def execute(self, stop: Stop, listener: Listener) -> list[Trace]:
        """Every run that was worked on. The last is the answer."""
        plan = self.plan
        with _locked(plan, stop, listener) as lock:
            in_the_way = self._unfinished() if self.must_be_new and not plan.dry_run else None
            if not in_the_way:
                return self._run(lock, stop, listener)
        raise UsageError(
            f"Run {in_the_way} of {plan.key} is unfinished, so nothing was started.",
            "Finish or cancel that one first.",
        )

    def _unfinished(self) -> str | None:
        found = Recent(self.project, self.plan.key).unfinished()
        return next((trace.run_id for _, trace in found if isinstance(trace, Trace)), None)

    def _differing(self, trace: Trace) -> list[str]:
        """The variables that either was given, and that the other had otherwise.

        Who asks for a slot and gives none wants only that the slot is published.
        """
        plan, masker = self.plan, Environment(self.plan.secret_names).masker()
        own, ours = plan.workflow.vars, masker.data(plan.variables)
        given = [
            n for n, v in plan.variables.items() if n in self.variables_given or v != own.get(n)
        ]
        names = masker.data(given)
        if not trace.trigger.slot:
            start = store.load_state(store.Store(plan.project).find(trace.run_id)).start
            names += given_variables(start)
        return [n for n in dict.fromkeys(names) if ours.get(n) != trace.intent.inputs.get(n)]

    def _run(self, lock: WorkflowLock, stop: Stop, listener: Listener) -> list[Trace]:
        resumed = [] if self.dry_run else _finish_earlier_runs(lock, self.plan, stop)
        if stop.signal and lock.traces:
            return lock.traces
        due = slots.due_on_request(self.plan) if self.latest else slots.Due(run=self.plan)
        answer = due.run and _same_run(due.run, resumed, lock)
        if answer and (differing := self._differing(answer)):
            if answer.trigger.slot:
                raise UsageError(
                    f"Run {answer.run_id} had this slot already, with another {listed(differing)}. "
                    f"Its outcome is {answer.outcome}, and nothing new was drafted.",
                    "Run it without a slot, to publish with these variables too.",
                )
        elif answer:
            if answer not in lock.traces:
                listener(Ended(answer))
            return [*(each for each in lock.traces if each is not answer), answer]
        _start_due(lock, due, stop)
        return lock.traces


class RunDue(Struct):
    """For a daemon or a worker: finish what is unfinished, and then run whatever is `due`.

    `on_obstacle` hears why an earlier run cannot go on. `notifies` is whether the owner is told of
    an error that leaves no trace.
    """

    plan: Plan
    due: Callable[[], slots.Due] | None
    on_obstacle: Callable[[str], None] = lambda _: None
    notifies: bool = True

    def execute(self, stop: Stop, listener: Listener) -> list[Trace]:
        with _locked(self.plan, stop, listener, notifies=self.notifies) as lock:
            _finish_earlier_runs(lock, self.plan, stop)
            for obstacle in filter(None, (each.obstacle for each in lock.unfinished)):
                self.on_obstacle(obstacle)
            if self.due and not stop.signal:
                _start_due(lock, self.due(), stop)
            return lock.traces


@contextmanager
def _locked(
    plan: Plan, stop: Stop, listener: Listener, *, notifies: bool = True
) -> Iterator[WorkflowLock]:
    try:
        with WorkflowLock(plan.project, plan.key, stop, listener, dry_run=plan.dry_run) as lock:
            lock.take()
            yield lock
    except GatepressError as error:
        if notifies:
            report.notify_without_trace(plan, error, stop)
        raise


def _finish_earlier_runs(lock: WorkflowLock, plan: Plan, stop: Stop) -> list[Trace]:
    resumed = lock.finish_earlier_runs()
    for error in lock.set_aside:
        report.notify_without_trace(plan, error, stop)
    return resumed


def _same_run(plan: Plan, resumed: list[Trace], lock: WorkflowLock) -> Trace | None:
    """A run that was just resumed, or that still waits, stands for the one asked for."""
    if (slot := plan.trigger.slot) is None:
        return resumed[-1] if resumed and not plan.not_run else None
    waiting = [u.trace for u in lock.unfinished if u.trace.outcome == "waiting" and not u.obstacle]
    return next((trace for trace in (*resumed, *waiting) if trace.trigger.slot == slot), None)


def _start_due(lock: WorkflowLock, due: slots.Due, stop: Stop) -> None:
    if due.missed:
        lock.start(due.missed)
    if due.run and not (due.missed and stop.signal):
        lock.start(due.run if due.run.dry_run else slots.skip_if_slot_used(due.run))


def runs(
    project: Project,
    keys: Sequence[str],
    *,
    trigger: TriggerKind = "manual",
    variables: Mapping[str, str] | None = None,
    slot: str | None = None,
    dry_run: bool = False,
    repo: Path | None = None,
    base: str | None = None,
    skip: Sequence[str] = (),
) -> list[Run]:
    """One for each workflow. An option that would do nothing is refused before any starts."""
    given: dict[str, Any] = {"dry_run": dry_run, "base": base, "skip": list(skip)}
    given |= {"trigger": Trigger(trigger), "repo_path": str(repo.resolve()) if repo else None}
    plans = [replace(make_plan(project, key, variables), **given) for key in keys]
    _refuse_misspelt(variables or {}, project, plans)
    plans = _for_slot(plans, slot)
    if (base or skip) and not dry_run:
        raise UsageError("--base and --skip are for dry runs only.", "Add --dry-run.")
    steps = {step.name for plan in plans for step in plan.workflow.every_step()}
    for name in (name for name in skip if name not in steps):
        raise BadArgument("skip", f'there is no step "{name}".', suggest(name, steps))
    if (repo or base) and not any(plan.repo for plan in plans):
        raise UsageError("--repo and --base need a workflow with `repo`.", "Leave them out.")
    if base and any(plan.repo and plan.repo.url for plan in plans):
        raise UsageError("--base needs a checkout, and repo.url has none.", "Add --repo PATH.")
    return [Run(plan, slot == "latest", variables_given=list(variables or ())) for plan in plans]


def rerun(project: Project, folder: Path, *, dry_run: bool) -> Run:
    """A new run of the same workflow, with the variables that this one was given."""
    state = store.load_state(folder)
    if "rerun" not in state.allowed_actions:
        raise UsageError(f"Run {folder.name} is unfinished.", "Finish or cancel it first.")
    if MASK in str(variables := given_variables(state.start)):
        raise UsageError("That run's variables were not kept whole.", "Use `gatepress run`.")
    key = state.header.workflow_key
    [run] = runs(project, [key], trigger="api", variables=variables, dry_run=dry_run)
    return replace(run, must_be_new=True)


def _for_slot(plans: list[Plan], slot: str | None) -> list[Plan]:
    if slot is None:
        return plans
    if slot == "latest":
        if scheduled := [plan for plan in plans if plan.workflow.schedule]:
            return scheduled
        lacking = "no workflow has one" if len(plans) > 1 else f'"{plans[0].key}" has none'
        raise BadArgument("slot", f"`latest` needs a `schedule`, and {lacking}.", "Give it a time.")
    try:
        return [
            p.at(parse_time(slot, zone_named(p.workflow.timezone)), p.trigger.kind) for p in plans
        ]
    except BadValue as error:
        raise BadArgument("slot", error.message, error.remedy) from None


def _refuse_misspelt(variables: Mapping[str, str], project: Project, plans: list[Plan]) -> None:
    """A variable need not be declared, so only one that nothing mentions is taken for a slip."""
    if "" in variables:
        raise BadArgument("vars", "a variable has no name.", "Give it one.", flag="--var")
    workflows = [plan.workflow for plan in plans]
    declared = {name for workflow in workflows for name in workflow.vars}
    for name in variables.keys() - declared:
        from difflib import get_close_matches

        templates = (read_text_file(project.folder / each) for each in project.named_files)
        is_mentioned = any(
            re.search(rf"vars\W+{re.escape(name)}\b", text) for text in (str(workflows), *templates)
        )
        if not is_mentioned and (near := get_close_matches(name, declared, n=1)):
            remedy = f'Did you mean "{near[0]}"?'
            raise BadArgument("vars", f'nothing uses "{name}".', remedy, flag="--var")


class Target(Struct):
    """The run that an action is about, and who asks."""

    project: str
    key: str
    run_id: str
    requester: str
    dry_run: bool = False


class Action(Struct, tag=True):
    """A command about one run. A subclass's own fields are what the requester may give.

    The docstring's first line and the fields' descriptions go into the API's documentation.
    """

    name: ClassVar[ActionName]
    target: Target

    @classmethod
    def on(cls, project: Path, folder: Path, requester: str, **arguments: Any) -> Self:
        state = store.load_state(folder)
        target = Target(
            str(project), folder.parent.name, folder.name, requester, state.header.dry_run
        )
        return cls(target, **arguments).validated(state)

    @property
    def project(self) -> Path:
        return Path(self.target.project)

    @property
    def dry_run(self) -> bool:
        return self.target.dry_run

    @property
    def folder(self) -> Path:
        return store.Store(self.project).root / self.target.key / self.target.run_id

    def validated(self, state: RunState) -> Self:
        """Raises UsageError if the run's state does not allow this."""
        if self.name not in state.allowed_actions:
            raise UsageError(
                f"Run {state.header.run_id} has already ended as {state.header.outcome}.",
                "See `gatepress list`.",
            )
        return self

    def prepare(self, stop: Stop, listener: Listener) -> list[Trace] | None:
        """What is done on the requester's machine. Gives the answer, if nothing is left to do."""
        return None

    def execute(self, stop: Stop, listener: Listener) -> list[Trace]:
        with WorkflowLock(
            self.project, self.target.key, stop, listener, dry_run=self.dry_run
        ) as lock:
            return [self._execute(lock, stop, listener)]

    def _execute(self, lock: WorkflowLock, stop: Stop, listener: Listener) -> Trace:
        raise AssertionError(f"{type(self).__name__} does nothing")

    def _unchanged(self, listener: Listener) -> Trace:
        listener(Ended(trace := store.load(self.folder)))
        return trace


class Review(Action):
    patch: Annotated[
        str | None, Meta(description="Only if the run still waits with this patch.")
    ] = None

    def validated(self, state: RunState) -> Self:
        """The answer is bound to the patch that waits now, since the run may be drafted again."""
        run_id = state.header.run_id
        if state.status.awaits_merge and state.pull_request:
            raise UsageError(
                f"Run {run_id} is waiting for {state.pull_request.url}, not for a review here.",
                "Merge or close the request, or cancel the run.",
            )
        if self.name not in state.allowed_actions or not state.review:
            raise UsageError(
                f"Run {run_id} is not waiting for a review: its outcome is {state.header.outcome}.",
                "See `gatepress list`.",
            )
        if self.patch not in (None, awaited := state.review.patch):
            raise UsageError(
                f"Run {run_id} now waits with another patch, {awaited}.", "Read that one."
            )
        return replace(self, patch=awaited)

    def _answer(self, lock: WorkflowLock, *, approved: bool, feedback: str | None = None) -> Trace:
        lock.take()
        patch = self.validated(store.load_state(self.folder)).patch
        answer = events.Reviewed(str(patch), approved, self.target.requester, feedback)
        return lock.resume(self.folder, "resume", answer)


class Approve(Review):
    """Approve the patch that the run waits with."""

    name = "approve"

    def _execute(self, lock: WorkflowLock, stop: Stop, listener: Listener) -> Trace:
        return self._answer(lock, approved=True)


class Reject(Review):
    """Reject the patch that the run waits with."""

    name = "reject"
    feedback: Annotated[str | None, Meta(description="Why, or what to change.")] = None
    remember: Annotated[bool, Meta(description="Also make the feedback a rule.")] = False

    def validated(self, state: RunState) -> Self:
        if self.remember and not (self.feedback or "").strip():
            raise UsageError(
                "There is no feedback to remember.", "Give some, or do not ask for that."
            )
        # With the requester's secrets, before it is queued or remembered.
        feedback = Environment(state.start.secret_names).masker().data(self.feedback)
        return replace(super().validated(state), feedback=feedback)

    def prepare(self, stop: Stop, listener: Listener) -> None:
        """`memory/` is part of the project, so the rule is made in the requester's copy."""
        if self.remember and self.feedback:
            rule = Rule("", self.feedback, "preference", self.target.key, runs=[self.target.run_id])
            listener(Notice(f"Remembered as {Memory(self.project).add(rule).file}."))

    def _execute(self, lock: WorkflowLock, stop: Stop, listener: Listener) -> Trace:
        return self._answer(lock, approved=False, feedback=self.feedback)


class Resume(Action):
    """Resume the run.

    One with nothing left to do is given as it is, so that asking twice does no harm.
    """

    name = "resume"

    def validated(self, state: RunState) -> Self:
        run_id = state.header.run_id
        if state.header.dry_run:
            raise UsageError(f"Run {run_id} is a dry run.", "Start a new one.")
        if state.header.outcome == "running":
            raise UsageError(
                f"Run {run_id} is still running.", "Watch it with `gatepress logs --follow`."
            )
        return self

    def _execute(self, lock: WorkflowLock, stop: Stop, listener: Listener) -> Trace:
        if self.name in store.load_state(self.folder).allowed_actions:
            lock.take()
        else:
            lock.try_take()  # Its holder tidies up after a crash at the very end of a run.
        if self.name in (state := store.load_state(self.folder)).allowed_actions:
            return lock.resume(self.folder, "resume")
        if state.header.outcome != "waiting":
            listener(
                Notice(f"Run {state.header.run_id} has ended, and has nothing left to resume.")
            )
        return self._unchanged(listener)


class Cancel(Action):
    """Cancel the run.

    A living run sees the request and ends itself. A dead or waiting one is ended here.
    """

    name = "cancel"

    def validated(self, state: RunState) -> Self:
        return self if state.header.outcome == "cancelled" else super().validated(state)

    def prepare(self, stop: Stop, listener: Listener) -> list[Trace] | None:
        def has_stopped() -> bool:
            backend.current.ask_to_cancel(self.folder)
            return not journal.has_writer(self.folder)

        if self.name in store.load_state(self.folder).allowed_actions:
            with store.writing(self.folder):
                (self.folder / store.CANCEL_FILE).touch()
            wait_until(has_stopped, stop, every=0.1)
            backend.current.fetch(self.folder)
            if self._is_left_open():
                return None
        return [self._already_ended(listener)]

    def _execute(self, lock: WorkflowLock, stop: Stop, listener: Listener) -> Trace:
        # The lock's holder may end the run for us, and then go on to other work.
        wait_until(lambda: not self._is_left_open() or lock.try_take(), stop)
        if self._is_left_open():
            return lock.resume(self.folder, "cancel")
        return self._already_ended(listener)

    def _is_left_open(self) -> bool:
        """A run that was cancelled in mid-air has yet to settle its push, or close its request."""
        state = store.load_state(self.folder)
        return self.name in state.allowed_actions or state.status.needs_reconciling

    def _already_ended(self, listener: Listener) -> Trace:
        with suppress(OSError):
            (self.folder / store.CANCEL_FILE).unlink()
        return self._unchanged(listener)


Command = Run | Action
# The API's routes, the page's forms and a cluster's jobs are all made from this table.
ACTIONS: dict[str, type[Action]] = {each.name: each for each in (Approve, Reject, Resume, Cancel)}


def user_here() -> str:
    import getpass

    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
