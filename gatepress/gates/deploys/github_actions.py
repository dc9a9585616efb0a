from contextlib import suppress
from typing import Annotated

from msgspec import Struct

from gatepress.gates.deploys.github_base import GitHubService, run_status
from gatepress.gates.deploys.service import Deploy
from gatepress.kinds.context import PreflightContext
from gatepress.kinds.options import Text, doc
from gatepress.net.api import Api, ApiError

_BAD = ("failure", "timed_out", "startup_failure")


class _Run(Struct):
    id: int
    status: str | None
    path: str
    head_sha: str
    name: str | None = None
    head_branch: str | None = None
    event: str = ""
    conclusion: str | None = None
    html_url: str | None = None


class _Runs(Struct):
    workflow_runs: list[_Run]


class _Step(Struct):
    name: str
    conclusion: str | None = None


class _Job(_Step):
    html_url: str | None = None
    steps: list[_Step] | None = None


class _Jobs(Struct):
    jobs: list[_Job]


class GitHubActions(GitHubService, kw_only=True):
    """Waits for the newest run of one GitHub Actions workflow for the commit."""

    workflow: Annotated[Text, doc("Its file, such as `deploy.yml`, or its name.")]

    def find(self, api: Api, commit: str, where: PreflightContext) -> Deploy | None:
        pages = api.pages("/actions/runs", _Runs, head_sha=commit, per_page=100)
        runs = [run for page in pages for run in page.workflow_runs if self._is_ours(run, commit)]
        runs = [run for run in runs if run.head_branch in (where.branch, None)]
        if not runs:
            return None
        run = max(runs, key=lambda each: each.id)
        status, raw = run_status(run.status, run.conclusion)
        deploy = Deploy(status, f"run {run.id} of {self.workflow}", raw, run.html_url)
        if status == "failed":
            with suppress(ApiError):  # That it failed is known, with or without the details.
                _add_failed_job(api, run, deploy)
        return deploy

    def _is_ours(self, run: _Run, commit: str) -> bool:
        path = run.path.partition("@")[0]
        named = self.workflow in (run.name, path, path.rpartition("/")[2])
        # A pull request's run of the same commit deploys nothing.
        return named and run.head_sha == commit and not run.event.startswith("pull_request")


def _add_failed_job(api: Api, run: _Run, deploy: Deploy) -> None:
    pages = api.pages(f"/actions/runs/{run.id}/jobs", _Jobs, filter="latest", per_page=100)
    if job := next((job for page in pages for job in page.jobs if job.conclusion in _BAD), None):
        step = next((step for step in job.steps or () if step.conclusion in _BAD), None)
        deploy.why = f'the job "{job.name}" failed' + (f' at "{step.name}"' if step else "")
        deploy.link = job.html_url or deploy.link
