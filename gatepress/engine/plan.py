"""What a run was asked to do. It is fixed at the start and kept in the journal."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from gatepress import clock, files
from gatepress.errors import Fault
from gatepress.kinds import registry
from gatepress.kinds.base import Kind
from gatepress.kinds.registry import Phase
from gatepress.text.schedules import slot_name, zone_named
from gatepress.trace import events
from gatepress.trace.model import Trigger, TriggerKind
from gatepress.workflow.loader import Project
from gatepress.workflow.model import Repo, Step, Workflow
from gatepress.workflow.shapes import load_error_of


class NotRun(Struct):
    """The ending of a run that only accounts for a slot, and does no work.

    It is `on_purpose` if a person paused the workflow or skipped the slot. `nights` has one
    missed slot for each day.
    """

    outcome: Literal["missed", "skipped", "failed"]
    reason: str
    remedy: str = ""
    facts: dict[str, Any] = {}
    blocked_by: list[str] = field(default_factory=list, name="behind")
    on_purpose: bool = False
    nights: list[str] = []


class Replay(Struct):
    """A kept draft to judge in place of drafting: the `patch` artifact of the run in `folder`.

    With `inputs`, that night is drafted again instead. Only those steps give what they gave, with
    the files listed for each. One that `is_control` is judged on such a night's site, and its
    `patch` may be empty.
    """

    folder: str
    patch: str
    base: str
    files: list[str]
    judged_at: str
    inputs: dict[str, list[str]] | None = None
    is_control: bool = False

    @property
    def run_id(self) -> str:
        return Path(self.folder).name

    @property
    def redrafts(self) -> bool:
        return self.inputs is not None

    @property
    def home(self) -> Path:
        """In the project, for its trace."""
        return files.REDRAFTS if self.redrafts or self.is_control else files.EVALUATIONS


class Reverted(Struct):
    """The run whose change to `files`, from `base` to `commit` on `branch`, is taken back."""

    run_id: str
    branch: str
    base: str
    commit: str
    files: list[str]
    was_edited: bool = False


class Night(Struct):
    """The drafts of a queue that a slot is foreseen to publish."""

    time: str
    drafts: list[str]


class Plan(Struct, kw_only=True):
    """`pick` are drafts of a queue, out of their turn. A dry run for a coming slot stands on the
    site as the `nights_before` it will leave it."""

    key: str
    file: str
    workflow: Workflow
    variables: dict[str, Any]
    secret_names: list[str]
    time: str
    trigger: Trigger
    dry_run: bool = False
    repo_path: str | None = None
    base: str | None = None
    skip: list[str] = []
    not_run: NotRun | None = field(default=None, name="foregone")
    replay: Replay | None = None
    requester: str | None = None
    by_daemon: bool = False
    pick: list[str] = []
    nights_before: list[Night] | None = None
    reverts: Reverted | None = None

    @property
    def slot(self) -> datetime | None:
        return datetime.fromisoformat(self.trigger.slot) if self.trigger.slot else None

    @property
    def looks_ahead(self) -> bool:
        return self.nights_before is not None

    @property
    def zone(self) -> tzinfo:
        return zone_named(self.workflow.timezone)

    @property
    def project(self) -> Path:
        return Path(self.file).parent

    @property
    def title(self) -> str:
        return self.workflow.title or self.key

    @property
    def repo(self) -> Repo | None:
        if self.repo_path is None or self.workflow.repo is None:
            return self.workflow.repo
        return replace(self.workflow.repo, path=self.repo_path, url=None)

    @property
    def uses_pull_request(self) -> bool:
        policy = self.workflow.commit
        return policy is not None and policy.via == "pull_request" and not self.dry_run

    @property
    def reports(self) -> bool:
        """Asking again for a slot that is over must not tell a monitor that all is well. A holiday
        must, or the monitor would raise the alarm each night."""
        why = self.not_run
        return not (self.dry_run or (why and why.outcome == "skipped" and not why.on_purpose))

    def replays(self, step: Step) -> bool:
        """Whether an earlier run stands in for this draft step."""
        replay = self.replay
        return replay is not None and (replay.inputs is None or step.name in replay.inputs)

    def kind_of(self, step: Step, phase: Phase) -> type[Kind]:
        kind = registry.find(phase, step.uses, self.project)
        if kind is None:
            gone = f'The plug-in "{step.uses}" is gone.'
            raise Fault(gone, "Put it back, or change the step.", point="dependency_install")
        if error := load_error_of(step.uses, kind):
            raise error
        return kind

    def steps_that(self, method: str) -> list[Step]:
        """The draft steps whose kind has this method of its own."""
        found = []
        for step in self.workflow.draft:
            with suppress(Fault):
                found += [step] * self.kind_of(step, "draft").overrides(method)
        return found

    def at(self, slot: datetime, kind: TriggerKind) -> "Plan":
        return replace(
            self, time=_local(slot, self.workflow), trigger=Trigger(kind, slot_name(slot))
        )


def _local(moment: datetime, workflow: Workflow) -> str:
    return moment.astimezone(zone_named(workflow.timezone)).isoformat(timespec="seconds")


def make_plan(project: Project, key: str, variables: Mapping[str, str] | None = None) -> Plan:
    workflow = project.workflow(key)
    return Plan(
        key=key,
        file=str(project.file),
        workflow=workflow,
        variables=workflow.vars | dict(variables or {}),
        secret_names=project.secret_names,
        time=_local(clock.now(), workflow),
        trigger=Trigger("manual"),
    )


def given_variables(start: events.RunStarted) -> dict[str, Any]:
    """Those that a run was given, and did not take from the workflow file."""
    own = start.plan.data.get("workflow", {}).get("vars", {})
    return {name: value for name, value in start.intent.inputs.items() if own.get(name) != value}
