"""What the server asks of a run's process, and what that answers."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Action = Literal["approve", "reject", "resume", "cancel"]


class Start(Struct, forbid_unknown_fields=True):
    dry_run: Annotated[bool, Meta(description="Stop after the commit's hooks.")] = False
    vars: Annotated[dict[str, str], Meta(description="As `--var` gives them.")] = {}
    slot: Annotated[str | None, Meta(description="An ISO time, which is published once.")] = None


class Approval(Struct, forbid_unknown_fields=True):
    patch: Annotated[
        str | None, Meta(description="Approve only if the run still waits with this patch.")
    ] = None


class Rejection(Struct, forbid_unknown_fields=True):
    feedback: Annotated[str | None, Meta(description="Why, or what to change.")] = None
    remember: Annotated[bool, Meta(description="Also make the feedback a rule.")] = False


class Order(Struct):
    """`subject` is a workflow's key for `run`, and otherwise a run's folder."""

    file: str
    action: Action | Literal["run"]
    subject: str
    start: Start | None = None
    rejection: Rejection | None = None
    patch: str | None = None


class Answer(Struct):
    run_id: str = ""
    status: int = 202
    error: str = ""
