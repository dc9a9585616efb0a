from gatepress.forges.base import PullRequest
from gatepress.forges.github import GitHubLike, Pull


class Gitea(GitHubLike):
    prefix = "/api/v1"
    name = "gitea"

    def headers(self, token: str | None) -> dict[str, str]:
        return {"authorization": f"token {token}"} if token else {}

    def find(self, branch: str, base: str) -> PullRequest | None:
        """The list has no filter by head. Once the branch is deleted, only `label` names it."""
        pages = self.api.pages("/pulls", list[Pull], state="all", limit=50)
        return next((p.request() for page in pages for p in page if p.merges(branch, base)), None)
