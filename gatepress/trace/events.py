"""The lines of `events.jsonl`."""

from typing import Any

from msgspec import Struct

from gatepress.trace.model import (
    Artifact,
    Decision,
    Effect,
    Failure,
    Intent,
    Lesson,
    LoadedRule,
    Outcome,
    Result,
    Scope,
    Source,
    SourceRef,
    StateChange,
    Trigger,
)


class Line(Struct, kw_only=True, tag_field="type"):
    """The journal fills these in. `prev` is the SHA-256 of the line before, less its newline."""

    seq: int = 0
    time: str = ""
    prev: str | None = None


class Sealed(Struct):
    """Masked data that a resumed run needs. No secret put back would restore the `lost` keys."""

    data: dict[str, Any]
    lost: list[str]


class Checkpoint(Struct):
    """A draft as git objects: `commit`, if one was needed, has the parent `base` and this tree."""

    base: str
    tree: str
    commit: str | None


class RunStarted(Line, tag="run_started"):
    format: int
    run_id: str
    workflow_key: str
    title: str
    dry_run: bool
    source_ref: SourceRef
    trigger: Trigger
    intent: Intent
    secret_names: list[str]
    plan: Sealed


class RunResumed(Line, tag="run_resumed"):
    """`after` is the interruption or failure that the run was taken up from."""

    run_id: str
    workflow_key: str
    automatic: bool
    after: Failure | None


class Read(Line, tag="read"):
    call_id: str
    source: Source


class Decided(Line, tag="decided"):
    call_id: str
    decision: Decision


class SkillsUsed(Line, tag="skills_used"):
    call_id: str
    skills: list[Any]


class RulesLoaded(Line, tag="rules_loaded"):
    rules: list[LoadedRule]


class LessonsFound(Line, tag="lessons_found"):
    lessons: list[Lesson]


class ScopeChanged(Line, tag="scope_changed"):
    scope: Scope


class CallStarted(Line, tag="call_started"):
    call_id: str
    name: str
    phase: str
    uses: str
    attempt: int
    reason: str | None
    item: int | None
    before: str


class CallWaiting(Line, tag="call_waiting"):
    call_id: str
    message: str


class CallFinished(Line, tag="call_finished"):
    call_id: str
    result: Result
    duration_ms: int
    state_change: StateChange
    evidence: dict[str, Any]


class StepSettled(Line, tag="step_settled"):
    """A step is over, with all its items and retries. `by` is itself, or its fallback."""

    name: str
    by: str
    phase: str
    result: Result
    verdicts: dict[str, Result]
    outputs: Sealed
    checkpoint: Checkpoint | None = None
    ends_run: str | None = None
    moved: list[str] = []
    wrote: list[str] = []


class RepairBegun(Line, tag="repair_begun"):
    """The draft is sent back to these `steps`: by a check's `failure`, or else by a person."""

    steps: list[str]
    feedback: str
    failure: Failure | None


class MessageKept(Line, tag="message_kept"):
    """Vouches for one line of `messages.jsonl`, whose words stay out of the journal."""

    call_id: str
    message_id: str
    sha256: str


class DraftFinished(Line, tag="draft_finished"):
    checkpoint: Checkpoint


class ArtifactSaved(Line, tag="artifact_saved"):
    """`judged_by` is the phase whose gates judge the artifact; by default its own step does."""

    artifact: Artifact
    judged_by: str | None = None


class EffectChanged(Line, tag="effect"):
    effect_id: str
    effect: Effect


class ReviewRequested(Line, tag="review_requested"):
    """The checkpoint's commit is the run's own, with all its gates passed."""

    patch: str
    checkpoint: Checkpoint


class Reviewed(Line, tag="reviewed"):
    patch: str
    approved: bool
    reviewer: str
    feedback: str | None


class Proposed(Line, tag="proposed"):
    number: int
    url: str
    remote_url: str


class RevertBegun(Line, tag="revert_begun"):
    commit: str
    failure: Failure


class Recovered(Line, tag="recovered"):
    failure: Failure


class Concluded(Line, tag="concluded"):
    """The outcome is decided, and only the reports are left."""

    outcome: Outcome
    summary: str
    failure: Failure | None


class RunFinished(Line, tag="run_finished"):
    outcome: Outcome
    summary: str
    failure: Failure | None
    signal: int | None = None


Event = (
    RunStarted
    | RunResumed
    | Read
    | Decided
    | SkillsUsed
    | RulesLoaded
    | LessonsFound
    | ScopeChanged
    | CallStarted
    | CallWaiting
    | CallFinished
    | StepSettled
    | RepairBegun
    | MessageKept
    | DraftFinished
    | ArtifactSaved
    | EffectChanged
    | ReviewRequested
    | Reviewed
    | Proposed
    | RevertBegun
    | Recovered
    | Concluded
    | RunFinished
)
