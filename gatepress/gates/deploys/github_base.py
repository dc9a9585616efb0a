"""What the GitHub gates share."""

from typing import ClassVar

from gatepress.forges.base import Forge
from gatepress.forges.github import GitHub
from gatepress.gates.deploys.service import ForgeService, WorkflowStatus, statuses

_UNDER_WAY = statuses(
    pending="requested queued pending in_progress", held="waiting action_required"
)
_CONCLUDED = statuses(
    success="success",
    held="action_required",
    failed="failure timed_out startup_failure neutral",
    stopped="cancelled skipped stale",
)


def run_standing(status: str | None, conclusion: str | None) -> tuple[WorkflowStatus, str | None]:
    """Of a workflow run or a check run, with the word that decided it."""
    if status == "completed":
        return _CONCLUDED(conclusion), conclusion
    return _UNDER_WAY(status), status


class GitHubService(ForgeService, kw_only=True):
    forge: ClassVar[type[Forge]] = GitHub
    likely_causes: ClassVar[str] = (
        "the push used the CI's own token (GITHUB_TOKEN), which starts nothing; a path or branch "
        "filter; [skip ci] in the message; a disabled workflow; a wrong name in this step"
    )
