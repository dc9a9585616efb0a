"""What can be done about one run. Each action is validated here, and only here."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from gatepress.engine import recovery
from gatepress.engine.context import Environment
from gatepress.engine.lock import WorkflowLock
from gatepress.engine.notices import Ended, Listener, Notice
from gatepress.engine.plan import Plan, given_variables, make_plan
from gatepress.engine.stages import take_back
from gatepress.errors import BadArgument, BadValue, Fault, UsageError
from gatepress.files import MIB
from gatepress.kinds.options import site_path
from gatepress.memory.rules import Memory, Rule
from gatepress.process.polling import wait_until
from gatepress.process.stop import Stop
from gatepress.text.decoding import read_text_file
from gatepress.text.front_matter import POST_SUFFIXES
from gatepress.text.wording import listed
from gatepress.trace import backend, events, journal, store
from gatepress.trace.model import Trace, Trigger
from gatepress.trace.recent import Recent
from gatepress.trace.state import ActionName, RunState
from gatepress.workflow import loader


def allowed_in_words(state: RunState) -> str:
    run_id, key = state.header.run_id, state.header.workflow_key
    names = [name for name in state.allowed_actions if name != "rerun"]
    allows = f"It allows: {', '.join(names)} (gatepress {names[0]} {run_id})." if names else ""
    again = f" For a new run: gatepress run {key}" * ("rerun" in state.allowed_actions)
    return (allows or "It allows no action.") + again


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
                allowed_in_words(state),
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
        return replace(self, patch=self.awaited_patch(state, self.patch))

    @classmethod
    def awaited_patch(cls, state: RunState, read: str | None) -> str:
        run_id = state.header.run_id
        who = f" {state.last_answer}." * bool(state.last_answer)
        if state.status.awaits_merge and state.pull_request:
            raise UsageError(
                f"Run {run_id} is waiting for {state.pull_request.url}, not for a review here.",
                "Merge or close the request, or cancel the run.",
            )
        if cls.name not in state.allowed_actions or not state.review:
            raise UsageError(
                f"Run {run_id} is not waiting for a review: its outcome is "
                f"{state.header.outcome}.{who}",
                allowed_in_words(state),
            )
        if read not in (None, awaited := state.review.patch):
            raise UsageError(
                f"Run {run_id} now waits with another patch, {awaited}.{who}", "Read that one."
            )
        return awaited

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


class Edit(Review):
    """Change a file of the draft that the run waits with.

    The checks run again. If one fails, the draft waits as it was, and the text is kept.
    """

    name = "edit"
    path: Annotated[
        str | None, Meta(description="From the site's root. By default, the draft's one post.")
    ] = None
    text: Annotated[str, Meta(description="The file's whole new text.")] = ""

    def validated(self, state: RunState) -> Self:
        bound, path = super().validated(state), self.chosen_path(state, self.path)
        text = self.text.replace("\r\n", "\n")
        if not text.strip():
            raise BadArgument("text", "it is empty.", "To drop the draft, reject it.", "The text")
        if "\0" in text or len(text.encode(errors="replace")) > MIB:
            cause = "it is not text, or is larger than 1 MiB."
            raise BadArgument("text", cause, "Reject the draft, and change its source.", "The text")
        # With the requester's secrets, before it is queued.
        text = Environment(state.start.secret_names).masker().data(text.removesuffix("\n") + "\n")
        if text.rstrip("\n") == (drafted_text(self.folder, state, path) or "").rstrip("\n"):
            raise UsageError(f"{path} has that text already.", "Nothing was changed.")
        return replace(bound, path=path, text=text)

    @staticmethod
    def chosen_path(state: RunState, typed: str | None) -> str:
        """A drafted file may be given by its name alone."""
        posts, files = list(drafted_posts(state)), state.header.scope.files
        if typed is None:
            if len(posts) != 1:
                cause = f"the draft has {'several posts' if posts else 'no post'}."
                remedy = f"Name one of: {listed(posts or files, 10)}."
                raise BadArgument("path", cause, remedy, "PATH")
            return posts[0]
        try:
            path = site_path(typed)
        except BadValue as error:
            raise BadArgument("path", error.message, error.remedy, "PATH") from None
        named = [each for each in posts if each.endswith(f"/{path}")]
        return named[0] if len(named) == 1 and path not in files else path

    def _execute(self, lock: WorkflowLock, stop: Stop, listener: Listener) -> Trace:
        lock.take()
        backend.current.fetch(self.folder)
        own = self.validated(store.load_state(self.folder))
        edited = events.Edited(str(own.patch), self.target.requester, str(own.path), own.text)
        return lock.resume(self.folder, "resume", edited)


def drafted_posts(state: RunState) -> dict[str, str]:
    """The artifact that is a copy of each, by its path in the site."""
    if state.copies or not (patch := state.patch):
        return state.copies
    # Earlier releases kept only its name, and a queue's draft has the same as its post.
    paths = [p for p in state.header.scope.files if p.lower().endswith(POST_SUFFIXES)]
    paths = [path for path in paths if path not in state.moved]
    kept = [
        each.path_or_url
        for each in state.trace().artifacts
        if (each.kind, each.source_task) == ("draft", patch.source_task)
    ]
    return dict(zip(paths, kept, strict=True)) if len(paths) == len(kept) else {}


def drafted_text(folder: Path, state: RunState, path: str) -> str | None:
    """As the draft has it, masked. None if no copy was kept."""
    name = drafted_posts(state).get(path)
    with suppress(BadValue):
        return (
            read_text_file(file) if name and (file := store.artifact_file(folder, name)) else None
        )
    return None


class Resume(Action):
    """Resume the run.

    One with nothing left to do is given as it is, so that asking twice does no harm.
    """

    name = "resume"

    def validated(self, state: RunState) -> Self:
        run_id = state.header.run_id
        if state.header.dry_run:
            raise UsageError(f"Run {run_id} is a dry run.", allowed_in_words(state))
        if state.header.outcome == "running":
            raise UsageError(
                f"Run {run_id} is still running.",
                f"Watch it with `gatepress logs --follow`. {allowed_in_words(state)}",
            )
        return self

    def _execute(self, lock: WorkflowLock, stop: Stop, listener: Listener) -> Trace:
        if self.name in store.load_state(self.folder).allowed_actions:
            lock.take()
            if revert := Recent(self.project, self.target.key).revert_of(self.target.run_id):
                raise UsageError(
                    f"Run {self.target.run_id} is taken back by run {revert.run_id}.",
                    f"There is nothing to resume. See: gatepress show {revert.run_id}",
                )
        else:
            lock.try_take()  # Its holder tidies up after a crash at the very end of a run.
        if self.name in (state := store.load_state(self.folder)).allowed_actions:
            return lock.resume(self.folder, "resume", by=self.target.requester)
        said = "waits for a review" if state.header.outcome == "waiting" else "has ended"
        said = f"Run {state.header.run_id} {said}, and has nothing left to resume."
        listener(Notice(f"{said} {allowed_in_words(state)}"))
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
            backend.current.ask_to_cancel(self.folder, self.target.requester)
            return not journal.has_writer(self.folder)

        if self.name in store.load_state(self.folder).allowed_actions:
            with store.writing(self.folder):
                store.ask_to_cancel(self.folder, self.target.requester)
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


class Revert(Action):
    """Take the run's commit back with a new run, and see that its text is gone."""

    name = "revert"

    def validated(self, state: RunState) -> Self:
        if self.name in state.allowed_actions:
            return self
        why = "pushed no commit to the site"
        if state.landed():
            why = "has not ended" if "cancel" in state.allowed_actions else "is a revert itself"
            why = "has taken its commit back already" if state.landed("revert") else why
        raise UsageError(f"Run {state.header.run_id} {why}.", allowed_in_words(state))

    def _execute(self, lock: WorkflowLock, stop: Stop, listener: Listener) -> Trace:
        """It does not wait behind a draft in review, nor finish another run's publish."""
        lock.take()
        backend.current.fetch(self.folder)
        self.validated(state := store.load_state(self.folder))
        recent = Recent(self.project, self.target.key)
        if earlier := recent.revert_of(self.target.run_id):
            self._refuse_if_done(earlier)
            return lock.resume(
                self.folder.with_name(earlier.run_id), "resume", by=self.target.requester
            )
        unfinished = recent.unfinished()
        return lock.start(self._plan(state), beside=[folder.name for folder, _ in unfinished])

    def _refuse_if_done(self, earlier: Trace) -> None:
        if earlier.outcome == "success":
            who = f" for {earlier.requester}" * bool(earlier.requester)
            raise UsageError(
                f"Run {earlier.run_id} has taken run {self.target.run_id} back already{who}.",
                "If the post is up again, revert the run that published it then.",
            )

    def _plan(self, state: RunState) -> Plan:
        """By today's definition, or else the run's own: a broken file must not keep a post up."""
        restored = recovery.restore(state.start, self.project)
        plan, given = restored.plan, restored.masker.unmask(given_variables(state.start))
        try:
            today = make_plan(loader.load(Path(plan.file)), plan.key, given)
            plan = replace(today, repo_path=plan.repo_path)
        except UsageError:
            if restored.lost:
                raise
        plan = replace(plan, trigger=Trigger("manual"), requester=self.target.requester, pick=[])
        try:
            return take_back.plan_of(replace(plan, by_daemon=False), state.trace(), restored.masker)
        except Fault as fault:
            raise UsageError(fault.message, fault.remedy) from None


# The API's routes, the page's forms and a cluster's jobs are all made from this table.
ACTIONS: dict[str, type[Action]] = {
    each.name: each for each in (Approve, Reject, Edit, Resume, Cancel, Revert)
}
