"""What the GitHub gates share."""

from typing import ClassVar

from gatepress.forges.base import Forge
from gatepress.forges.github import GitHub
from gatepress.gates.deploys.service import DeployStatus, ForgeService, status_map

_IN_PROGRESS = status_map(
    pending="requested queued pending in_progress", held="waiting action_required"
)
_CONCLUDED = status_map(
    success="success",
    held="action_required",
    failed="failure timed_out startup_failure neutral",
    stopped="cancelled skipped stale",
)


def run_status(status: str | None, conclusion: str | None) -> tuple[DeployStatus, str | None]:
    """The status of a workflow run or a check run, and GitHub's own name for it."""
    if status == "completed":
        return _CONCLUDED(conclusion), conclusion
    return _IN_PROGRESS(status), status


class GitHubService(ForgeService, kw_only=True):
    forge: ClassVar[type[Forge]] = GitHub
    likely_causes: ClassVar[str] = (
        "the push used the CI's own token (GITHUB_TOKEN), which starts nothing; a path or branch "
        "filter; [skip ci] in the message; a disabled workflow; a wrong name in this step"
    )
