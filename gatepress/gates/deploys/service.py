"""Deploy gates that ask a service's API. This follows the commit; a kind finds its deploy."""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, ClassVar, Literal, TypeVar

from msgspec import Struct

from gatepress.errors import DoctorWarning, Fault
from gatepress.forges.base import Forge
from gatepress.gates.deploys.base import Reading, State, await_deploy
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import PreflightContext, StepContext
from gatepress.kinds.options import Duration, SecretName, Text, Url, doc
from gatepress.net.api import Api, ApiError
from gatepress.net.client import load_libraries
from gatepress.process.polling import Pace
from gatepress.text.durations import format_duration
from gatepress.text.wording import shortened

T = TypeVar("T")
WorkflowStatus = Literal["pending", "held", "success", "failed", "stopped", "unknown"]

_STATES: dict[WorkflowStatus, State] = {
    "pending": "running",
    "held": "held",
    "success": "done",
    "failed": "failed",
    "stopped": "failed",
    "unknown": "unreadable",
}
_WORST_FIRST: tuple[WorkflowStatus, ...] = (
    "failed",
    "stopped",
    "unknown",
    "held",
    "pending",
    "success",
)
_MOST_GARBLED = 3
_MOST_SUCCESSORS = 5


class Deploy(Struct):
    """`raw` is the service's own word for its state, and `why` says more.

    `overtaken` means that it is pending, but a later deploy may have gone live in its place.
    """

    standing: WorkflowStatus
    name: str
    raw: str | None
    link: str | None = None
    why: str | None = None
    overtaken: bool = False

    def __str__(self) -> str:
        how = {"pending": "is still running", "unknown": "has an unknown state"}
        said = f'{self.name} {how[self.standing]} ("{self.raw}")' if self.standing in how else None
        why = f": {shortened(self.why, 300)}" if self.why else ""
        return (said or f'{self.name} is "{self.raw}"') + why


def statuses(**words: str) -> Callable[[str | None], WorkflowStatus]:
    """From a service's words, given with spaces between them, to ours."""
    table = {word: each for each in _WORST_FIRST for word in words.get(each, "").split()}
    return lambda word: table.get(word or "null", "unknown")


def worst(deploys: Iterable[Deploy]) -> Deploy | None:
    return min(deploys, key=lambda each: _WORST_FIRST.index(each.standing), default=None)


def search(
    pages: Iterable[list[T]],
    commit_of: Callable[[T], str | None],
    commit: str,
    where: PreflightContext,
) -> T | None:
    """In a list with no filter, newest first. Past the deploy of our base there is only older."""
    for page in pages:
        for each in page:
            if commit_of(each) == commit:
                return each
        if where.tip in map(commit_of, page):
            break
    return None


class Service(Kind, kw_only=True):
    api_url: Annotated[Url | None, doc("The API's base, if it is not the usual one.")] = None
    token_env: Annotated[SecretName | None, doc("The secret variable that holds a token.")] = None
    start_timeout: Annotated[Duration, doc("How long the deploy may take to appear.")] = 300.0

    gives: ClassVar[Mapping[str, str]] = {
        "commit": "The commit that is deployed.",
        "link": "The deploy's page at the service.",
    }
    likely_causes: ClassVar[str]

    @abstractmethod
    def connect(self, where: PreflightContext) -> Api: ...

    @abstractmethod
    def find(self, api: Api, commit: str, where: PreflightContext) -> Deploy | None:
        """The newest deploy of this commit."""

    def subject(self, where: PreflightContext) -> str | None:
        """The commit to ask about, where that is not the run's own."""
        return None

    def token(self, where: PreflightContext) -> str | None:
        return where.env.get(self.token_env, "").strip() if self.token_env else None

    def bearer(self, base: str, where: PreflightContext) -> Api:
        headers = {"authorization": f"Bearer {token}"} if (token := self.token(where)) else {}
        return Api(base, headers, where.deadline, where.stop)

    @classmethod
    def warm_up(cls) -> None:
        load_libraries()

    def require(self, where: PreflightContext) -> None:
        self.connect(where)

    def diagnose(self, where: PreflightContext) -> str:
        api, tip = self.connect(where), self.subject(where) or where.tip
        assert tip
        found = self.find(api, tip, where)
        said = f"{api.base} answers. For {tip[:7]}, {found or 'it has no deploy'}."
        if not found or found.standing in ("failed", "stopped", "unknown"):
            remedy = f"If the next one goes the same way, look for: {self.likely_causes}."
            raise DoctorWarning(said, "Look at that deploy at the host." if found else remedy)
        return said

    def run(self, step: StepContext) -> Verdict:
        following = _Following(self, step)
        return await_deploy(step, following.read, None, following.pace)


class ForgeService(Service, kw_only=True):
    repository: Annotated[Text | None, doc("`OWNER/NAME`. By default, from the remote's URL.")] = (
        None
    )

    forge: ClassVar[type[Forge]]

    def connect(self, where: PreflightContext) -> Api:
        given = (self.repository, self.api_url, self.token(where))
        return self.forge(where.remote_url, *given, where.deadline, where.stop).api


class _Following:
    def __init__(self, service: Service, step: StepContext) -> None:
        assert step.site
        assert step.site.commit
        self._service, self._step, self._site = service, step, step.site
        self._where = step.surroundings
        self._api = service.connect(self._where)
        self._ours = self._commit = step.site.commit
        self._absent_since = time.monotonic()
        self._garbled = 0
        self._own_failure = ""
        self.pace = Pace()

    def read(self) -> Reading:
        before, self.pace.least, self.pace.most = self._api.requests, 0, None
        try:
            reading = self._look()
            self._garbled = 0
        except ApiError as error:
            reading = self._trouble(error)
        except Fault as fault:
            reading = Reading("unreadable", fault.message)
        # Rate limits count requests, so a look that takes two is made half as often.
        self.pace.factor = max(self._api.requests - before, 1)
        reading.evidence |= {"api": self._api.base, "requests": self._api.requests}
        return reading

    def _trouble(self, error: ApiError) -> Reading:
        if error.trouble in ("denied", "missing"):
            return Reading("forbidden", error.message, remedy=error.remedy)
        self._garbled += error.trouble in ("garbled", "refused")
        self.pace.least = error.wait
        final, late = self._garbled == _MOST_GARBLED, error.trouble == "late"
        return Reading(
            "unreadable", error.message, final=final, cut_short=late, remedy=error.remedy
        )

    def _look(self) -> Reading:
        other = self._service.subject(self._where)
        found = self._service.find(self._api, other or self._commit, self._where)
        ended = found is not None and found.standing in ("stopped", "failed")
        if found and not ended:
            self._absent_since = time.monotonic()
        left = self._absent_since + self._service.start_timeout - time.monotonic()
        waiting = left > 0 and self._step.time_left > self._step.interval
        replaced = (ended or found.overtaken) if found else not waiting
        later = self._later_commits() if replaced and not other else []
        holding = [commit for commit in later if self._site.carries_our_change(commit)]
        if successor := self._successor(holding, must_be_live=bool(found and not ended)):
            if found and found.standing == "failed":
                self._own_failure = f"; before that, {found} ({found.link})"
            self._commit = successor[0]
            return self._reading(successor[1], None)
        if not found:
            return self._not_started(left, waiting)
        if found.standing == "stopped" and holding and waiting:
            return Reading(
                "running", f"{found}; {holding[0][:7]} came after it, with no deploy yet"
            )
        reading = self._reading(found, other)
        if found.standing == "stopped":
            took_back = f", and {later[0][:7]} took it back" if later and not holding else ""
            reading.detail += took_back or ", and no later deploy holds our change"
        return reading

    def _successor(self, commits: list[str], *, must_be_live: bool) -> tuple[str, Deploy] | None:
        """Of the later commits' deploys, the one that has come furthest."""
        deploys = [(c, self._service.find(self._api, c, self._where)) for c in commits]
        useless = _WORST_FIRST[:-1] if must_be_live else ("stopped",)
        usable = [(c, deploy) for c, deploy in deploys if deploy and deploy.standing not in useless]
        return max(usable, key=lambda each: _WORST_FIRST.index(each[1].standing), default=None)

    def _not_started(self, left: float, waiting: bool) -> Reading:
        self.pace.most = max(left, 0)
        waited = format_duration(time.monotonic() - self._absent_since)
        detail = "no deploy has appeared" + (" yet" if left > 0 else f" in {waited}")
        causes = self._service.likely_causes
        if left <= 0 or not waiting:
            detail += f". Likely causes: {causes}"
        remedy = f"Rule out these, or raise `start_timeout`: {causes}."
        return Reading("not_started", detail, final=left <= 0, remedy=remedy)

    def _later_commits(self) -> list[str]:
        remote = self._site.remote
        assert remote
        return remote.repository.descendants(self._commit, remote.fetch())[:_MOST_SUCCESSORS]

    def _reading(self, found: Deploy, other: str | None) -> Reading:
        reading = Reading(_STATES[found.standing], str(found), link=found.link)
        reading.outputs = {"commit": other or self._commit, "link": found.link}
        reading.evidence = {"raw_state": found.raw} | ({"awaited": other} if other else {})
        if self._commit != self._ours:
            reading.detail = f"superseded by {self._commit[:7]}, whose {reading.detail}"
            reading.detail += self._own_failure
            reading.evidence["superseded_by"] = self._commit
        return reading
