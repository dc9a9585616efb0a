from datetime import datetime
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from gatepress.forges.base import Forge, PullRequest, Remote


class _Head(Struct):
    ref: str = ""
    label: str = ""
    sha: str = ""
    repo_id: int | None = None


class Pull(Struct):
    """Gitea answers in the same form."""

    number: int
    html_url: str
    state: Literal["open", "closed"] = "open"
    head: _Head | None = None
    base: _Head | None = None
    body: str | None = None
    merged: bool = False
    merged_at: datetime | None = None
    merge_commit_sha: str | None = None

    def request(self) -> PullRequest:
        # Until it is merged, `merge_commit_sha` names a trial merge.
        if self.merged or self.merged_at:
            merge = (self.merge_commit_sha, self.merged_at)
            return PullRequest(self.number, self.html_url, "merged", self.body or "", *merge)
        return PullRequest(self.number, self.html_url, self.state, self.body or "")

    def merges(self, branch: str, base: str) -> bool:
        """Anyone can give a fork's branch the same name."""
        head, into = self.head or _Head(), self.base
        ours = into is None or (into.ref == base and into.repo_id == head.repo_id)
        return ours and branch in (head.ref, head.label)


class GitHubLike(Forge):
    """The endpoints that Gitea copied from GitHub."""

    def open(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        document = {"title": title, "head": branch, "base": base, "body": body}
        return self.api.send("POST", "/pulls", Pull, document).request()

    def read(self, number: int) -> PullRequest:
        return self.api.get(f"/pulls/{number}", Pull).request()

    def close(self, number: int) -> None:
        self.api.send("PATCH", f"/pulls/{number}", dict[str, Any], {"state": "closed"})


class GitHub(GitHubLike):
    prefix = ""
    name = "github"

    def api_of(self, remote: Remote) -> str:
        host = urlsplit(remote.site or "").hostname or ""
        if host in ("github.com", "www.github.com"):
            return "https://api.github.com"
        return f"https://api.{host}" if host.endswith(".ghe.com") else f"{remote.site}/api/v3"

    def headers(self, token: str | None) -> dict[str, str]:
        # A later version of the API drops `merge_commit_sha`.
        headers = {"accept": "application/vnd.github+json", "x-github-api-version": "2022-11-28"}
        return headers | ({"authorization": f"Bearer {token}"} if token else {})

    def find(self, branch: str, base: str) -> PullRequest | None:
        head = f"{self.repository.split('/')[0]}:{branch}"
        pages = self.api.pages("/pulls", list[Pull], head=head, base=base, state="all")
        return next((p.request() for page in pages for p in page if p.merges(branch, base)), None)
