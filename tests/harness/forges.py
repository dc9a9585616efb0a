"""Stand-ins for GitHub's and GitLab's pull requests, over a real remote."""

import json
import re

from harness.hosts import data
from harness.services import TOKEN
from harness.sites import git


class Forge:
    def __init__(self, site, server):
        self.site, self.server = site, server
        self.requests, self.after_opening = [], []
        self.token = TOKEN
        server.routes["*"] = self._answer

    def commit(self, **keys):
        return {
            "paths": ["content/**"],
            "message": "Add a post",
            "via": "pull_request",
            "forge": self.name,
            "repository": "owner/site",
            "api_url": self.server.url,
            "token_env": "TOKEN",
            **keys,
        }

    def merge(self, how="merge", number=1):
        """As the forge would, and it deletes the branch."""
        request, clone = self.requests[number - 1], self.site.root / f"forge{number}"
        git(self.site.root, "clone", "-q", self.site.remote, clone)
        head = f"origin/{request['head']}"
        if how == "squash":
            git(clone, "merge", "-q", "--squash", head)
            git(clone, "commit", "-q", "-m", "Squashed")
        else:
            git(
                clone,
                *(["cherry-pick"] if how == "rebase" else ["merge", "--no-ff", "-m", "Merged"]),
                head,
            )
        git(clone, "push", "-q", "origin", "main", f":{request['head']}")
        request.update(state="merged", how=how, commit=self.site.tip)

    def _answer(self, request):
        if self.token not in (request.headers.get(self.header) or ""):
            return data({"message": "Bad credentials"}, 401)
        found = re.fullmatch(rf"{self.path}(?:/(\d+))?", request.path.partition("?")[0])
        if found[1]:
            known = self.requests[int(found[1]) - 1]
            if request.method == self.closing:
                known["state"] = "closed"
            return data(self.shown(known))
        if request.method == "GET":
            return data([self.shown(r) for r in self.requests if self.is_wanted(r, request.query)])
        new = self.read(json.loads(request.body))
        if any(each["head"] == new["head"] and each["state"] == "open" for each in self.requests):
            return data({"message": "It already exists"}, self.duplicate)
        self.requests.append(new | {"number": len(self.requests) + 1, "state": "open"})
        return (self.after_opening or [data(self.shown(self.requests[-1]), 201)]).pop(0)


class GitHub(Forge):
    name, header, path = "github", "authorization", "/repos/owner/site/pulls"
    closing, duplicate = "PATCH", 422

    def read(self, document):
        return document

    def is_wanted(self, request, query):
        return query["head"] == f"owner:{request['head']}" and query["state"] == "all"

    def shown(self, request):
        merged = request["state"] == "merged"
        return {
            "number": request["number"],
            "html_url": f"https://forge.example/pull/{request['number']}",
            "state": "closed" if merged else request["state"],
            "head": {"ref": request["head"]},
            "body": request["body"],
            "merged_at": "2027-01-01T00:00:00Z" if merged else None,
            "merge_commit_sha": request.get("commit", "f" * 40),  # Until then, a trial merge.
        }


class GitLab(Forge):
    name, header, path = "gitlab", "private-token", "/api/v4/projects/owner%2Fsite/merge_requests"
    closing, duplicate = "PUT", 409

    def read(self, document):
        names = {"head": "source_branch", "base": "target_branch", "body": "description"}
        return document | {ours: document[theirs] for ours, theirs in names.items()}

    def is_wanted(self, request, query):
        return query["source_branch"] == request["head"] and query["state"] == "all"

    def shown(self, request):
        key = {"merge": "merge_commit_sha", "squash": "squash_commit_sha"}.get(
            request.get("how"), "sha"
        )
        return {
            "iid": request["number"],
            "web_url": f"https://forge.example/pull/{request['number']}",
            "state": request["state"].replace("open", "opened"),
            "source_branch": request["head"],
            "description": request["body"],
            "sha": "f" * 40,
            key: request.get("commit", "f" * 40),
        }
