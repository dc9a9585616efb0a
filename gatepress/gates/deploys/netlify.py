from typing import Annotated, ClassVar

from msgspec import Struct

from gatepress.forges.base import segment, with_prefix
from gatepress.gates.deploys.service import Deploy, Service, search, status_map
from gatepress.kinds.context import PreflightContext
from gatepress.kinds.options import Text, doc
from gatepress.net.api import Api

_STATUS = status_map(
    pending="new accepted enqueued building uploading uploaded preparing prepared processing "
    "processed retrying",
    held="pending_review",
    success="ready",
    failed="error rejected",
)


class _Deploy(Struct):
    id: str
    state: str
    commit_ref: str | None = None
    context: str | None = None
    skipped: bool | None = None
    error_message: str | None = None
    published_at: str | None = None
    admin_url: str | None = None
    deploy_ssl_url: str | None = None


class _Published(Struct):
    id: str
    commit_ref: str | None = None
    locked: bool | None = None


class _Site(Struct):
    published_deploy: _Published | None


class Netlify(Service, kw_only=True):
    """Waits until Netlify has built the commit and, for production, published it."""

    site_id: Annotated[Text, doc("The project's id, or its `NAME.netlify.app`.")]

    likely_causes: ClassVar[str] = (
        "builds are stopped; the branch is not deployed; [skip ci] in the message; the site is "
        "not linked to this repository"
    )

    def connect(self, where: PreflightContext) -> Api:
        base = with_prefix(self.api_url or "https://api.netlify.com", "/api/v1").rstrip("/")
        return self.bearer(f"{base}/sites/{segment(self.site_id)}", where)

    def find(self, api: Api, commit: str, where: PreflightContext) -> Deploy | None:
        pages = api.pages("/deploys", list[_Deploy], branch=where.branch, per_page=100)
        found = search(pages, _commit_of, commit, where)
        if not found:
            return None
        link = f"{found.admin_url}/deploys/{found.id}" if found.admin_url else found.deploy_ssl_url
        deploy = Deploy(_STATUS(found.state), f"deploy {found.id}", found.state, link)
        deploy.why = found.error_message
        # An ignored build is an error, whose message may begin with the stage that it ended in.
        if found.skipped or "Canceled build" in (found.error_message or ""):
            deploy.status, deploy.raw = "stopped", "skipped"
        elif deploy.status == "success" and found.context in ("production", None):
            live = api.get("", _Site).published_deploy
            if live and live.id != found.id and live.locked:
                deploy.status, deploy.why = "held", f"the site is locked to deploy {live.id}"
            elif live and live.id != found.id and found.published_at:
                deploy.status, deploy.why = "stopped", f"deploy {live.id} has replaced it"
            elif not live or live.id != found.id:
                deploy.status, deploy.why = "pending", "it is not published yet"
                deploy.maybe_superseded = live is not None and live.commit_ref != where.tip
        return deploy


def _commit_of(deploy: _Deploy) -> str | None:
    return None if deploy.context == "deploy-preview" else deploy.commit_ref
