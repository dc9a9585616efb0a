from typing import Any, Literal

from msgspec import Struct

from gatepress.forges.base import Forge, PullRequest, segment


class _MergeRequest(Struct):
    iid: int
    web_url: str
    state: Literal["opened", "locked", "merged", "closed"]
    source_branch: str | None = None
    source_project_id: int | None = None
    target_project_id: int | None = None
    description: str | None = None
    merge_commit_sha: str | None = None
    squash_commit_sha: str | None = None
    sha: str | None = None

    def request(self) -> PullRequest:
        body = self.description or ""
        if self.state == "merged":  # A fast-forward has neither of the first two.
            commit = self.merge_commit_sha or self.squash_commit_sha or self.sha
            return PullRequest(self.iid, self.web_url, "merged", body, commit)
        return PullRequest(
            self.iid, self.web_url, "closed" if self.state == "closed" else "open", body
        )

    def comes_from(self, branch: str) -> bool:
        """Anyone can give a fork's branch the same name."""
        ours = self.source_project_id == self.target_project_id
        return ours and self.source_branch in (branch, None)


class GitLab(Forge):
    prefix = "/api/v4"
    name = "gitlab"

    def repository_in(self, path: str) -> str:
        return path

    def repository_path(self) -> str:
        return f"/projects/{segment(self.repository)}"

    def headers(self, token: str | None) -> dict[str, str]:
        return {"private-token": token} if token else {}

    def find(self, branch: str, base: str) -> PullRequest | None:
        query = {"source_branch": branch, "target_branch": base, "state": "all"}
        pages = self.api.pages("/merge_requests", list[_MergeRequest], **query)
        return next((m.request() for page in pages for m in page if m.comes_from(branch)), None)

    def open(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        document = {"source_branch": branch, "target_branch": base, "title": title}
        document["description"] = body
        return self.api.send("POST", "/merge_requests", _MergeRequest, document).request()

    def read(self, number: int) -> PullRequest:
        return self.api.get(f"/merge_requests/{number}", _MergeRequest).request()

    def close(self, number: int) -> None:
        self.api.send("PUT", f"/merge_requests/{number}", dict[str, Any], {"state_event": "close"})
