from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from msgspec import Struct

from gatepress.forges.base import segment, with_prefix
from gatepress.gates.deploys.service import Deploy, Service, search, status_map
from gatepress.kinds.context import PreflightContext
from gatepress.kinds.options import Text, doc
from gatepress.net.api import Api

_STATUS = status_map(
    pending="idle active", success="success", failed="failure", stopped="canceled skipped"
)
_MAX_PAGES = 5


class _Stage(Struct):
    name: str
    status: str


class _Metadata(Struct):
    commit_hash: str | None = None


class _Trigger(Struct):
    metadata: _Metadata


class _Deployment(Struct):
    id: str
    latest_stage: _Stage
    deployment_trigger: _Trigger
    is_skipped: bool | None = None
    skip_reason: str | None = None

    @property
    def commit(self) -> str | None:
        return self.deployment_trigger.metadata.commit_hash


class _Project(Struct):
    canonical_deployment: _Deployment | None = None


class _ProjectAnswer(Struct):
    result: _Project


class _Paging(Struct):
    total_pages: int | None = None


class _Listing(Struct):
    result: list[_Deployment]
    result_info: _Paging | None = None


class CloudflarePages(Service, kw_only=True):
    """Waits until the commit's Cloudflare Pages deployment has passed its last stage and, for
    production, is the one that the project serves."""

    account_id: Annotated[Text, doc("The account's id.")]
    project: Annotated[Text, doc("The project's name.")]
    environment: Annotated[Literal["production", "preview"], doc("Its target.")] = "production"

    likely_causes: ClassVar[str] = (
        "the branch is not the project's production branch; automatic deployments are off; the "
        "project is not linked to this repository"
    )

    def connect(self, where: PreflightContext) -> Api:
        base = with_prefix(self.api_url or "https://api.cloudflare.com", "/client/v4").rstrip("/")
        path = f"/accounts/{segment(self.account_id)}/pages/projects/{segment(self.project)}"
        return self.bearer(base + path, where)

    def find(self, api: Api, commit: str, where: PreflightContext) -> Deploy | None:
        found = search(self._pages(api), lambda each: each.commit, commit, where)
        if not found:
            return None
        stage, place = found.latest_stage, "/".join(map(segment, (self.project, found.id)))
        link = f"https://dash.cloudflare.com/{segment(self.account_id)}/pages/view/{place}"
        name = f'deployment {found.id}, at the stage "{stage.name}",'
        deploy = Deploy(_STATUS(stage.status), name, stage.status, link, found.skip_reason)
        if found.is_skipped:
            deploy.status, deploy.raw = "stopped", "skipped"
        elif deploy.status == "success" and stage.name != "deploy":
            deploy.status = "pending"
        elif deploy.status == "success" and self.environment == "production":
            # A rollback makes no deployment, and leaves ours a success.
            live = api.get("", _ProjectAnswer).result.canonical_deployment
            if live and live.commit != commit:
                deploy.status, deploy.maybe_superseded = "held", True
                deploy.why = f"the project serves deployment {live.id}, as after a rollback"
        return deploy

    def _pages(self, api: Api) -> Iterator[list[_Deployment]]:
        """By `page` alone: this list can refuse `per_page`."""
        for page in range(1, _MAX_PAGES + 1):
            listing = api.get("/deployments", _Listing, env=self.environment, page=page)
            yield listing.result
            last = listing.result_info and listing.result_info.total_pages
            if not listing.result or page == last:
                return
