"""What is put in the queue, and what a worker answers. Neither holds a workflow or a secret."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from gatepress.schedule.messages import Entry
from gatepress.trace.events import Sealed
from gatepress.trace.model import Trigger


class Claim(Struct):
    """A slot, and when its schedule was first seen. Not `on_time` makes it a catch-up."""

    slot: datetime
    since: datetime
    on_time: bool


class Start(Struct):
    """`variables` are only those that were given, with secrets sealed as in a journal."""

    variables: Sealed
    trigger: Trigger
    latest: bool


class Order(Struct, omit_defaults=True):
    """`attend` finishes what is unfinished, and then runs the slot that it has a claim to.

    `copy` has a hash for each part of the asker's project. An order that is `local` needs the
    asker's machine, and no worker takes it over. Each time that the job is put back, it notes a
    death, or the worker that could not do it.
    """

    key: str
    action: Literal["attend", "run", "review", "resume", "cancel"] = "attend"
    copy: dict[str, str] = {}
    claim: Claim | None = None
    start: Start | None = None
    run_id: str | None = None
    review: dict[str, Any] = {}
    local: bool = False
    deaths: int = 0
    passed_by: list[int] = []


class Job(Struct):
    """`attempt` counts from 0, and grows each time that the job is put back."""

    id: int
    attempt: int
    order: Order


class Assignment(Struct):
    """What a worker tells a run's process. `entry` is None if its file lacks the workflow."""

    file: str
    job: Job
    entry: Entry | None
    secret_names: list[str]
    worker: str
    member: int
    as_json: bool


class AtWork(Struct, tag=True):
    run_id: str
    seq: int


class Notice(Struct, tag=True):
    message: str


class Ended(Struct, tag=True):
    run_id: str


class Done(Struct, tag=True):
    run_ids: list[str]


class Refused(Struct, tag=True):
    message: str
    remedy: str
    is_usage: bool


Reply = AtWork | Notice | Ended | Done | Refused
