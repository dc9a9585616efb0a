from typing import Annotated

from msgspec import Struct

from gatepress.gates.deploys.github_base import GitHubService, run_status
from gatepress.gates.deploys.service import Deploy, status_map, worst
from gatepress.kinds.context import PreflightContext
from gatepress.kinds.options import Text, doc
from gatepress.net.api import Api

_STATUS = status_map(pending="pending", success="success", failed="failure error")


class _Output(Struct):
    summary: str | None = None


class _Check(Struct):
    name: str
    status: str
    conclusion: str | None = None
    details_url: str | None = None
    html_url: str | None = None
    output: _Output | None = None


class _Checks(Struct):
    check_runs: list[_Check]


class _Status(Struct):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None


class _Statuses(Struct):
    statuses: list[_Status]


class GitHubCheck(GitHubService, kw_only=True):
    """Waits for a check run or a commit status, which is how many hosts report to GitHub."""

    check: Annotated[
        Text | None,
        doc("Its name or context. Without one, all that have appeared must succeed."),
    ] = None

    def find(self, api: Api, commit: str, where: PreflightContext) -> Deploy | None:
        found = []
        query = {"check_name": self.check, "per_page": 100}
        for page in api.pages(f"/commits/{commit}/check-runs", _Checks, **query):
            for run in page.check_runs:
                status, raw = run_status(run.status, run.conclusion)
                why = run.output.summary if run.output and status == "failed" else None
                # One of many checks is often skipped by design.
                if self.check == run.name or not (self.check or raw in ("skipped", "neutral")):
                    link = run.details_url or run.html_url
                    found.append(Deploy(status, f'check "{run.name}"', raw, link, why))
        if not (found and self.check):
            found += [
                Deploy(
                    _STATUS(s.state),
                    f'status "{s.context}"',
                    s.state,
                    s.target_url,
                    s.description,
                )
                for statuses in api.pages(f"/commits/{commit}/status", _Statuses, per_page=100)
                for s in statuses.statuses
                if self.check in (None, s.context)
            ]
        return worst(found)
