from contextlib import suppress
from typing import Annotated, ClassVar

from msgspec import Struct

from gatepress.forges.base import Forge
from gatepress.forges.gitlab import GitLab
from gatepress.gates.deploys.service import Deploy, ForgeService, status_map
from gatepress.kinds.context import PreflightContext
from gatepress.kinds.options import Text, doc
from gatepress.net.api import Api, ApiError

_STATUS = status_map(
    pending="created waiting_for_resource preparing waiting_for_callback pending running "
    "scheduled canceling",
    held="manual",
    success="success",
    failed="failed",
    stopped="canceled skipped",
)
# Any outside status makes an `external` pipeline, and a schedule's comes whatever was pushed.
_UNRELATED = ("external", "schedule")


class _Pipeline(Struct):
    id: int
    sha: str
    status: str
    source: str | None = None
    web_url: str | None = None


class _Job(Struct):
    name: str
    stage: str = ""
    allow_failure: bool = False
    web_url: str | None = None


class GitLabPipeline(ForgeService, kw_only=True):
    """Waits for the commit's GitLab pipeline on the branch: the push's, or else one that was
    started by hand or through the API."""

    source: Annotated[
        Text | None,
        doc("Await only a pipeline of this source, such as `external` where outside CI deploys."),
    ] = None

    forge: ClassVar[type[Forge]] = GitLab
    likely_causes: ClassVar[str] = (
        "the push used the CI's own token (CI_JOB_TOKEN), which starts nothing; [skip ci] in the "
        "message; `rules` that leave no job; no .gitlab-ci.yml; a deploy by another `source`"
    )

    def find(self, api: Api, commit: str, where: PreflightContext) -> Deploy | None:
        found = api.get("/pipelines", list[_Pipeline], sha=commit, ref=where.branch)
        found = [
            each for each in found if each.sha == commit and self.source in (None, each.source)
        ]
        if not found:
            return None
        last = max(found, key=lambda p: (p.source == "push", p.source not in _UNRELATED, p.id))
        deploy = Deploy(_STATUS(last.status), f"pipeline {last.id}", last.status, last.web_url)
        if last.source in _UNRELATED and not self.source:
            earlier = api.get("/pipelines", list[_Pipeline], ref=where.branch, source="push")
            if any(each.source == "push" for each in earlier):
                return None
            deploy.doubt = f"it is not the push's: if it deploys, set `source: {last.source}`"
        if deploy.status == "failed":
            with suppress(ApiError):  # That it failed is known, with or without the details.
                pages = api.pages(f"/pipelines/{last.id}/jobs", list[_Job], **{"scope[]": "failed"})
                if job := next((j for page in pages for j in page if not j.allow_failure), None):
                    deploy.why = f'the job "{job.name}" failed in the stage "{job.stage}"'
                    deploy.link = job.web_url or deploy.link
        return deploy
