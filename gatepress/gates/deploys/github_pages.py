from typing import Annotated

from msgspec import Struct

from gatepress.gates.deploys.github_base import GitHubService
from gatepress.gates.deploys.service import Deploy, search, status_map
from gatepress.kinds.context import PreflightContext
from gatepress.kinds.options import Text, doc
from gatepress.net.api import Api, ApiError

_BUILD = status_map(pending="building queued null", success="built", failed="errored")
_DEPLOYMENT = status_map(
    pending="deployment_queued deployment_in_progress syncing_files finished_file_sync "
    "updating_pages purging_cdn deployment_attempt_error",
    success="succeed",
    failed="deployment_failed deployment_content_failed deployment_lost",
    stopped="deployment_cancelled",
)


class _Site(Struct):
    build_type: str | None = None
    html_url: str | None = None


class _Error(Struct):
    message: str | None = None


class _Build(Struct):
    commit: str
    status: str | None
    error: _Error | None = None


class _Deployment(Struct):
    status: str = ""


class GitHubPages(GitHubService, kw_only=True):
    """Waits for GitHub Pages, whether it builds from a branch or is deployed by a workflow."""

    branch: Annotated[
        Text | None,
        doc(
            "Await this branch's tip, as when CI builds to `gh-pages`. Put a gate for that CI "
            "first, or the old tip passes."
        ),
    ] = None

    def awaited_commit(self, where: PreflightContext) -> str | None:
        elsewhere = self.branch not in (None, where.branch)
        return where.tip_of(self.branch) if elsewhere and self.branch and where.tip_of else None

    def find(self, api: Api, commit: str, where: PreflightContext) -> Deploy | None:
        site = api.get("/pages", _Site)
        if site.build_type != "workflow":
            pages = api.pages("/pages/builds", list[_Build], per_page=100)
            if not (build := search(pages, lambda each: each.commit, commit, where)):
                return None
            why = build.error.message if build.error else None
            return Deploy(_BUILD(build.status), "Pages build", build.status, site.html_url, why)
        try:
            raw = api.get(f"/pages/deployments/{commit}", _Deployment).status
        except ApiError as error:
            if error.kind != "missing":  # The site itself has just been read.
                raise
            return None
        if raw in ("", "not_found"):
            return None
        return Deploy(_DEPLOYMENT(raw), "Pages deployment", raw, site.html_url)
