from gatepress.forges.base import PullRequest
from gatepress.forges.github import GitHubLike, Pull


class Gitea(GitHubLike):
    prefix = "/api/v1"
    name = "gitea"

    def headers(self, token: str | None) -> dict[str, str]:
        return {"authorization": f"token {token}"} if token else {}

    def read(self, number: int) -> PullRequest:
        pull = self.api.get(f"/pulls/{number}", Pull)
        # With no merge queue, only a fast-forward puts a commit on the base that was there before.
        if pull.head and pull.head.sha not in ("", pull.merge_commit_sha):
            pull.merged, pull.merged_at = pull.merged or bool(pull.merged_at), None
        return pull.request()

    def find(self, branch: str, base: str) -> PullRequest | None:
        """The list has no filter by head. Once the branch is deleted, only `label` names it."""
        pages = self.api.pages("/pulls", list[Pull], state="all", limit=50)
        return next((p.request() for page in pages for p in page if p.merges(branch, base)), None)
