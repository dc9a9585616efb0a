from datetime import datetime
from typing import Annotated

from msgspec import Struct

from gatepress.gates.deploys.github_base import GitHubService
from gatepress.gates.deploys.service import Deploy, status_map, worst
from gatepress.gates.deploys.statuses import actual_state, follows
from gatepress.kinds.context import PreflightContext
from gatepress.kinds.options import Text, doc
from gatepress.net.api import Api

_STATUS = status_map(
    pending="pending queued in_progress",
    held="waiting",
    success="success",
    failed="failure error",
    stopped="inactive skipped cancelled",
)


class _Deployment(Struct):
    id: int
    environment: str = ""
    created_at: datetime | None = None


class _Status(Struct):
    state: str
    id: int = 0
    created_at: str = ""
    description: str | None = None
    log_url: str | None = None
    target_url: str | None = None
    environment_url: str | None = None


class GitHubDeployment(GitHubService, kw_only=True):
    """Waits for the commit's newest deployment, in GitHub's deployments API."""

    environment: Annotated[
        Text | None, doc("Such as `production`. Without one, all that have appeared must succeed.")
    ] = None

    def find(self, api: Api, commit: str, where: PreflightContext) -> Deploy | None:
        query = {"sha": commit, "environment": self.environment, "per_page": 100}
        found = [d for page in api.pages("/deployments", list[_Deployment], **query) for d in page]
        if not self.environment:  # One from before the merge is then the request's preview.
            found = [each for each in found if follows(where.merged_at, each.created_at, None)]
        newest = {each.environment: each for each in sorted(found, key=lambda each: each.id)}
        return worst(self._deploy(api, each) for each in newest.values())

    def _deploy(self, api: Api, newest: _Deployment) -> Deploy:
        name = f"deployment {newest.id} to {newest.environment or 'the site'}"
        pages = api.pages(f"/deployments/{newest.id}/statuses", list[_Status], per_page=100)
        statuses = [status for page in pages for status in page]
        if not statuses:
            return Deploy("pending", name, "no status yet")
        last = max(statuses, key=lambda each: (each.created_at, each.id))
        link = last.log_url or last.target_url or last.environment_url
        state = actual_state(last.state, last.description)
        return Deploy(_STATUS(state), name, state, link, last.description)
