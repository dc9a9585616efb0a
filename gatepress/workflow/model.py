"""A workflow, typed. The loader, the JSON Schema and the reference page all derive from it."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from gatepress.errors import BadValue
from gatepress.forges import ForgeName
from gatepress.kinds.options import (
    Duration,
    Environment,
    Expression,
    Glob,
    SitePath,
    TemplateFile,
    Text,
    TimeZone,
    Url,
    VariableName,
    doc,
    formatted,
    matching,
)
from gatepress.kinds.registry import PHASES, Phase
from gatepress.text import durations
from gatepress.text.schedules import parse_schedule
from gatepress.text.wording import quoted

STEP_TIMEOUT = 30 * 60.0
_TIMEOUTS = {"probes": 12 * 60.0, "announce": 5 * 60.0}

# Marks a field whose text may hold expressions.
TEMPLATED = Meta(extra={"templated": True})


def _ref_name(text: str) -> str:
    if not text or re.search(
        r"^[-/.]|[\x00-\x20~^:?*\[\\\x7f]|\.\.|@\{|//|/\.|[/.]$|\.lock$", text
    ):
        raise BadValue(f"{quoted(text)} is not a name that git accepts.", "Check its spelling.")
    return text


def _schedule(text: str) -> str:
    parse_schedule(text)
    return text


Key = Annotated[
    str, matching("workflow key", r"\w[\w-]{0,59}", "Use up to 60 letters, digits, - and _.")
]
StepName = Annotated[
    str, matching("step name", r"\S[^\x00-\x1f]{0,99}", "Use one line of up to 100 characters.")
]
RefName = Annotated[str, formatted("text", _ref_name)]
Author = Annotated[
    str, matching("author", r"[^<>\n]*[^<>\s] *<[^<>\s]+>", 'Write it as "Name <address>".')
]


class Step(Struct, kw_only=True):
    """Keys that every step takes. Its kind's options sit beside them."""

    name: Annotated[StepName, doc("Unique in the workflow. A lone deploy step is `deploy`.")]
    uses: Annotated[
        Text, doc("The kind. By default `command` where there is `run`, and `page` in `probes`.")
    ]
    reason: Annotated[Text | None, doc("Why the step is needed. Copied to the trace.")] = None
    condition: Annotated[Expression | None, doc("False skips the step.")] = field(
        default=None, name="if"
    )
    for_each: Annotated[
        Expression | list[Text] | None,
        doc(
            "Is or gives a list. The step runs once for each `item`, its outputs are the list "
            "`steps.NAME.each`, and the worst result wins. An empty list is `skipped`, or "
            "`inconclusive` in `deploy` and `probes`."
        ),
    ] = None
    timeout: Annotated[
        Duration | None,
        doc("For the step with all items and retries: 30m; in `probes` 12m, in `announce` 5m."),
    ] = None
    retries: Annotated[int, doc("Further attempts after a failure.", ge=0, le=1000)] = 0
    interval: Annotated[Duration, doc("The first pause between attempts or polls; it grows.")] = 2.0
    optional: Annotated[
        bool, doc("A failure becomes `warn`, the step's changes are undone, and the run goes on.")
    ] = False
    fallback: "Annotated[Step | None, doc('Decides when this step is `inconclusive`.')]" = None
    parallel: Annotated[bool, doc("Neighbouring checks that have it run together.")] = False
    secrets: Annotated[list[VariableName], doc("Secret variables that this step gets.")] = []
    options: dict[str, Any] = {}

    def with_fallbacks(self) -> "Iterator[Step]":
        yield self
        if self.fallback:
            yield from self.fallback.with_fallbacks()


def timeout_of(step: Step, phase: str) -> float:
    return step.timeout or _TIMEOUTS.get(phase, STEP_TIMEOUT)


class Repo(Struct, kw_only=True):
    """The site's repository. Give `path` or `url`."""

    path: Annotated[Text | None, TEMPLATED, doc("A checkout, relative to the workflow file.")] = (
        None
    )
    url: Annotated[Text | None, TEMPLATED, doc("A remote, for a clone that Gatepress keeps.")] = (
        None
    )
    remote: Annotated[RefName, TEMPLATED, doc("The checkout's remote.")] = "origin"
    branch: Annotated[RefName | None, TEMPLATED, doc("By default, the remote's own default.")] = (
        None
    )
    copy: Annotated[
        list[SitePath], doc("Ignored files or folders to copy from the checkout, such as `.env`.")
    ] = []
    update: Annotated[bool, doc("Fast-forward a clean checkout after the push.")] = True
    timeout: Annotated[Duration, doc("For each git command, with its hooks.")] = STEP_TIMEOUT


class Commit(Struct, kw_only=True):
    """What may be committed, and how."""

    paths: Annotated[
        list[Glob],
        TEMPLATED,
        doc(
            "git globs for what the draft may change. One that matches nothing is fine.",
            min_length=1,
        ),
    ]
    message: Annotated[
        Text | None, TEMPLATED, doc("By default `Publish` and the post's title or the workflow's.")
    ] = None
    author: Annotated[Author | None, TEMPLATED, doc("`Name <address>`, in place of git's.")] = None
    allow: Annotated[
        list[Literal["add", "modify", "delete"]],
        doc("What the draft may do to files, beside a `queue`'s move.", min_length=1),
    ] = field(default_factory=lambda: ["add", "modify"])
    allow_credentials: Annotated[
        list[Text],
        doc("Example keys that the `secrets` gate lets through, or globs of their files."),
    ] = []
    whitespace: Annotated[bool, doc("False turns the `whitespace` gate off.")] = True
    on_empty: Annotated[
        Literal["no_change", "fail"], doc("The outcome when the draft changes nothing.")
    ] = "no_change"
    via: Annotated[
        Literal["push", "pull_request"], doc("Push to the branch, or [propose](review.md) to it.")
    ] = "push"
    forge: Annotated[ForgeName | None, doc("Where a pull request is opened.")] = None
    repository: Annotated[
        Text | None, TEMPLATED, doc("`OWNER/NAME` there. By default, from the remote's URL.")
    ] = None
    api_url: Annotated[
        Url | None, TEMPLATED, doc("Its API. By default, from the remote's URL.")
    ] = None
    token_env: Annotated[VariableName | None, doc("The secret variable that holds its token.")] = (
        None
    )


Reported = Literal[
    "success",
    "no_change",
    "skipped",
    "waiting",
    "failed",
    "reverted",
    "interrupted",
    "cancelled",
    "missed",
]


class Notify(Struct, kw_only=True):
    """One place to send a message to."""

    url_env: Annotated[VariableName, doc("The secret variable that holds an Apprise URL.")]
    on: Annotated[list[Reported], doc("The outcomes to report.", min_length=1)] = field(
        default_factory=lambda: ["failed", "cancelled", "missed", "reverted", "waiting"]
    )
    template: Annotated[TemplateFile | None, doc("The message. It also sees `trace`.")] = None


class Ping(Struct, kw_only=True):
    """A monitor that raises the alarm when it hears nothing."""

    url_env: Annotated[VariableName, doc("The secret variable that holds the check's URL.")]


Search = Literal["keywords", "embeddings", "ollama"]


_BUDGET = 8000


class _Unset(IntEnum):
    """Equal to the number, so that fingerprints stay, and yet told from it, and never stored."""

    TOP_K = 5
    __repr__ = int.__repr__


class Memory(Struct, kw_only=True, omit_defaults=True):
    """How many [rules](memory.md) a run loads, and how rules and messages are searched."""

    budget: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        doc(
            f"Every rule is loaded while together they have at most this many characters: {_BUDGET}"
            " by default. Past it, the search chooses."
        ),
    ] = None
    search: Annotated[
        Search, doc("By keywords, or by meaning with the `embeddings` extra or Ollama.")
    ] = "keywords"
    model: Annotated[
        Text | None,
        doc(
            "For `embeddings`, a model's name on Hugging Face, or its folder. "
            "For `ollama`, its name there."
        ),
    ] = None
    base_url: Annotated[Url, doc("Ollama's address.")] = "http://localhost:11434"
    top_k: Annotated[
        int,
        doc(
            "The most messages that a search finds. If it is set, also the most rules to retrieve: "
            "past `budget`, or always if that is not set.",
            ge=0,
            le=1000,
        ),
    ] = _Unset.TOP_K
    min_score: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        doc(
            "The lowest score that a search accepts: 0.05 by keywords, 0.3 by meaning. If it is "
            "set, it holds for a run's rules as `top_k` does."
        ),
    ] = None

    @property
    def has_top_k(self) -> bool:
        return self.top_k is not _Unset.TOP_K

    @property
    def room(self) -> int | None:
        """The budget, or None for a file that sets only limits to retrieval, and so asks for it."""
        if self.budget is None and not self.has_top_k and self.min_score is None:
            return _BUDGET
        return self.budget


class Prune(Struct, kw_only=True):
    """Which traces the daemon removes after a run. Given both, it removes those that both allow."""

    older_than: Annotated[Duration | None, doc("Remove runs that began longer ago.")] = None
    keep: Annotated[
        Annotated[int, Meta(ge=0)] | None, doc("Keep this many of the newest runs.")
    ] = None


class Workflow(Struct, kw_only=True):
    """One workflow. Each of these keys may also stand under `defaults`."""

    title: Annotated[Text | None, doc("A name for people.")] = None
    intent: Annotated[Text | None, doc("What the workflow is for. Copied to the trace.")] = None
    standing_approval: Annotated[Text | None, doc("Who allows it to push unattended.")] = None
    timezone: Annotated[
        TimeZone,
        doc("For `schedule`, `run.date` and `run.time`."),
    ] = "UTC"
    schedule: Annotated[
        Annotated[str, formatted("schedule", _schedule)] | None,
        doc("[When it runs](scheduling.md): cron, `@daily`, `every 15m`, or one date and time."),
    ] = None
    catch_up: Annotated[
        Annotated[float, formatted("duration", durations.parse_duration, durations.PATTERN)],
        doc("How late a slot may still run, or an unpushed run be resumed unasked."),
    ] = 3600.0
    retry_later: Annotated[
        list[Duration],
        doc("The pauses before a slot is [tried again](steering.md#retrying-a-slot)."),
    ] = []
    pause_after: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        doc("[Pause](steering.md#pausing-after-failures) after this many failed slots in a row."),
    ] = None
    repo: Annotated[Repo | None, doc("Without it, steps run in the workflow file's folder.")] = None
    vars: Annotated[dict[str, Any], doc("Values for expressions. They stay text, as typed.")] = {}
    env: Annotated[Environment, TEMPLATED, doc("Reaches every step and git hook.")] = {}
    secrets: Annotated[
        list[VariableName], doc("Secret variables that every step gets, and git with its hooks.")
    ] = []
    setup: Annotated[list[Step], doc("Installs. What they leave is never committed.")] = []
    draft: Annotated[list[Step], doc("Steps that make the content.")] = []
    checks: Annotated[list[Step], doc("Gates before the commit. They see the draft staged.")] = []
    repair: Annotated[
        int,
        doc("How often a failed check may [send the draft back](drafting.md#repair).", ge=0, le=20),
    ] = 0
    commit: Annotated[Commit | None, doc("Without it, nothing is committed or pushed.")] = None
    review: Annotated[
        Literal["none", "manual"], doc("`manual` waits for [approval](review.md) before the push.")
    ] = "none"
    review_if: Annotated[
        Expression | None,
        doc("Judged after the checks. True waits for approval, as `manual` does."),
    ] = None
    deploy: Annotated[list[Step], doc("One gate, or several in order, that await the deploy.")] = []
    probes: Annotated[list[Step], doc("Gates that read the site back, after `deploy`.")] = []
    announce: Annotated[
        list[Step], doc("[Tells others](announce.md) of a post that the probes saw, at most once.")
    ] = []
    on_failure: Annotated[
        Literal["stop", "revert"], doc("`revert` [takes back](review.md#revert) a wrong page.")
    ] = "stop"
    notify: Annotated[list[Notify], doc("Who is told how a run ended.")] = []
    ping: Annotated[Ping | None, doc("A monitor to signal start, success and failure to.")] = None
    memory: Annotated[Memory | None, doc("How [rules](memory.md) are retrieved.")] = None
    chat: Annotated[
        Step | None,
        doc("Who answers in [`chat`](chat.md): the options of `llm` or of `agent`."),
    ] = None
    prune: Annotated[Prune | None, doc("Which old traces to [remove](learning.md#prune).")] = None

    def steps(self, phase: Phase) -> list[Step]:
        steps: list[Step] = getattr(self, phase)
        return steps

    def every_step(self) -> Iterator[Step]:
        for phase in PHASES:
            for step in self.steps(phase):
                yield from step.with_fallbacks()

    def secret_names(self) -> set[str]:
        own = {*self.secrets, *self.report_secrets(), *self.forge_secrets()}
        own.update(self.chat.secrets if self.chat else ())
        return own.union(*(step.secrets for step in self.every_step()))

    @property
    def timing(self) -> tuple[str | None, str]:
        return self.schedule, self.timezone

    def forge_secrets(self) -> list[str]:
        return [self.commit.token_env] if self.commit and self.commit.token_env else []

    def report_secrets(self) -> list[str]:
        return [each.url_env for each in (*self.notify, self.ping) if each]
