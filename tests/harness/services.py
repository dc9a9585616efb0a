"""Stand-ins for the deploy services, answering as their documentation says.

Each has lists of the states that it gives for a commit, one a look; the last repeats.
"""

import re
from urllib.parse import unquote

from harness.hosts import Reply, data
from harness.sites import git

TOKEN = "tok-5e6f7a8b9c0d"
LINK = "https://service.example/deploys/7"


class Service:
    """`ours` is for the first new commit, and `later` for the rest. None is no deploy at all."""

    auth = ("authorization", f"Bearer {TOKEN}")
    options = {"repository": "owner/site"}
    held = stopped = ()
    blame = "Build broke"
    link = LINK

    def __init__(self, site, server):
        self.site, self.server, self.base = site, server, site.tip
        self.ours, self.later, self.interjections = [self.success], [None], []
        server.routes["*"] = self._answer

    def step(self, **keys):
        usual = {"uses": self.uses, "api_url": self.server.url, "token_env": "TOKEN"}
        return usual | self.options | {"interval": "5ms"} | keys

    def commits(self):
        """Newest first, back to the base."""

        return git(self.site.remote, "rev-list", f"{self.base}..main").split()

    def state_of(self, commit):
        states = self.ours if commit in self.commits()[-1:] else self.later
        self.state = states.pop(0) if len(states) > 1 else states[0]
        return self.state

    def _answer(self, request):
        if request.headers.get(self.auth[0]) != self.auth[1]:
            return data({"message": "Bad credentials"}, 401)
        if self.interjections:
            reply = self.interjections.pop(0)
            return reply(request) if callable(reply) else reply
        path = request.path.partition("?")[0]
        for pattern, answer in self.routes().items():
            if found := re.fullmatch(pattern, path):
                document = answer(request.query, *map(unquote, found.groups()))
                return document if isinstance(document, Reply) else data(document)
        return data({"message": "Not Found"}, 404)

    def listing(self, entry):
        """For services with no filter by commit."""
        found = [(commit, self.state_of(commit)) for commit in self.commits()]
        return [entry(*each) for each in [*found, (self.base, self.success)] if each[1]]


def _status_and_conclusion(state):
    under_way = state in ("requested", "queued", "pending", "in_progress", "waiting")
    return {
        "status": state if under_way else "completed",
        "conclusion": None if under_way else state,
    }


class GitHubActions(Service):
    uses, success = "github_actions", "success"
    options = Service.options | {"workflow": "deploy.yml"}
    pending = ("requested", "queued", "pending", "in_progress")
    held = ("waiting", "action_required")
    failed = ("failure", "timed_out", "startup_failure", "neutral")
    stopped = ("cancelled", "skipped", "stale")
    blame = 'the job "publish" failed at "Build"'

    def routes(self):
        steps = [
            {"name": "Checkout", "conclusion": "success"},
            {"name": "Build", "conclusion": "failure"},
        ]
        jobs = [
            {"name": "prepare", "conclusion": "success"},
            {"name": "publish", "conclusion": "failure", "html_url": LINK, "steps": steps},
        ]
        return {
            "/repos/owner/site/actions/runs": self.runs,
            "/repos/owner/site/actions/runs/7/jobs": lambda _: {"jobs": jobs},
        }

    def runs(self, query):
        def run(number, file, state, event="push"):
            about = {"id": number, "path": f".github/workflows/{file}", "event": event}
            return about | {"head_sha": query["head_sha"], **_status_and_conclusion(state)}

        runs = [run(9, "lint.yml", "success"), run(8, "deploy.yml", "success", "pull_request")]
        runs.append(run(10, "deploy.yml", "success") | {"head_branch": "staging"})
        if state := self.state_of(query["head_sha"]):
            runs.append(run(7, "deploy.yml", state) | {"html_url": f"{LINK}/run"})
        return {"total_count": len(runs), "workflow_runs": runs}


class GitHubCheckRun(GitHubActions):
    uses, options, blame = "github_check", Service.options | {"check": "host"}, Service.blame

    def routes(self):
        return {
            "/repos/owner/site/commits/(.*)/check-runs": self.checks,
            "/repos/owner/site/commits/(.*)/status": lambda *_: {
                "state": "pending",
                "statuses": [],
            },
        }

    def checks(self, _, commit):
        runs = [{"name": "lint", **_status_and_conclusion("success")}]
        if state := self.state_of(commit):
            about = {"name": "host", "details_url": LINK, "output": {"summary": self.blame}}
            runs.append(about | _status_and_conclusion(state))
        return {"check_runs": runs}


class GitHubStatus(Service):
    uses, success, options = "github_check", "success", GitHubCheckRun.options
    pending, failed = ("pending",), ("failure", "error")
    state_key = "state"

    def routes(self):
        return {
            "/repos/owner/site/commits/(.*)/check-runs": lambda *_: {"check_runs": []},
            "/repos/owner/site/commits/(.*)/status": self.statuses,
        }

    def statuses(self, _, commit):
        statuses = [{"context": "lint", self.state_key: "success"}]
        if state := self.state_of(commit):
            about = {"context": "host", "description": self.blame, "target_url": LINK}
            statuses.append(about | {self.state_key: state})
        return {"state": "success", "total_count": len(statuses), "statuses": statuses}


class Gitea(GitHubStatus):
    uses, auth = "gitea", ("authorization", f"token {TOKEN}")
    options, state_key = Service.options | {"context": "host"}, "status"
    failed, stopped = ("failure", "error", "warning"), ("skipped",)

    def routes(self):
        return {"/api/v1/repos/owner/site/commits/(.*)/status": self.statuses}


class GitHubDeployment(Service):
    uses, success = "github_deployment", "success"
    options = Service.options | {"environment": "production"}
    pending = ("no statuses", "pending", "queued", "in_progress")
    held, failed, stopped = ("waiting",), ("failure", "error"), ("inactive",)

    def routes(self):
        return {
            "/repos/owner/site/deployments": self.deployments,
            "/repos/owner/site/deployments/7/statuses": self.statuses,
        }

    def deployments(self, query):
        wanted = self.state_of(query["sha"]) and query["environment"] == "production"
        return [{"id": 7, "environment": "production"}] if wanted else []

    def statuses(self, _):
        first = {"state": "pending", "created_at": "2027-01-01T00:00:00Z"}
        last = {"state": self.state, "created_at": "2027-01-01T00:00:09Z", "log_url": LINK}
        return [] if self.state == "no statuses" else [first, last | {"description": self.blame}]


class GitHubPagesBuild(Service):
    uses, success, build_type = "github_pages", "built", "legacy"
    pending, failed = ("queued", "building", "null"), ("errored",)

    def routes(self):
        return {
            "/repos/owner/site/pages": lambda _: {"build_type": self.build_type, "html_url": LINK},
            "/repos/owner/site/pages/builds": lambda _: self.listing(self.build),
            "/repos/owner/site/pages/deployments/(.*)": self.deployment,
        }

    def build(self, commit, state):
        status = None if state == "null" else state
        return {"commit": commit, "status": status, "error": {"message": self.blame}}

    def deployment(self, _, commit):
        return {"status": self.state} if self.state_of(commit) else data({}, 404)


class GitHubPagesDeployment(GitHubPagesBuild):
    success, build_type, blame = "succeed", "workflow", "Pages deployment"
    pending = (
        *("deployment_in_progress", "syncing_files", "finished_file_sync", "updating_pages"),
        *("purging_cdn", "deployment_attempt_error"),
    )
    failed = ("deployment_failed", "deployment_content_failed", "deployment_lost")
    stopped = ("deployment_cancelled",)


class GitLab(Service):
    uses, success, auth = "gitlab", "success", ("private-token", TOKEN)
    options = {"repository": "group/sub/site"}
    pending = (
        *("created", "waiting_for_resource", "preparing", "waiting_for_callback", "pending"),
        *("running", "scheduled", "canceling"),
    )
    held, failed, stopped = ("manual",), ("failed",), ("canceled", "skipped")
    blame = 'the job "pages" failed in the stage "deploy"'

    def routes(self):
        jobs = [
            {"name": "spell", "stage": "test", "allow_failure": True},
            {"name": "pages", "stage": "deploy", "allow_failure": False, "web_url": LINK},
        ]
        project = "/api/v4/projects/group%2Fsub%2Fsite"
        return {
            f"{project}/pipelines": self.pipelines,
            f"{project}/pipelines/7/jobs": lambda _: jobs,
        }

    def pipelines(self, query):
        outside = {"id": 8, "sha": query["sha"], "source": "external", "status": "success"}
        state = query["ref"] == "main" and self.state_of(query["sha"])
        return (
            [
                {
                    "id": 7,
                    "sha": query["sha"],
                    "source": "push",
                    "status": state,
                    "web_url": f"{LINK}/run",
                },
                outside,
            ]
            if state
            else []
        )


class Netlify(Service):
    uses, success, options = "netlify", "ready", {"site_id": "abc"}
    pending = (
        *("new", "accepted", "enqueued", "building", "uploading", "uploaded", "preparing"),
        *("prepared", "processing", "processed", "retrying", "unpublished"),
    )
    held, failed, stopped = (
        ("pending_review", "locked"),
        ("error", "rejected"),
        ("skipped", "ignored"),
    )

    def routes(self):
        return {"/api/v1/sites/abc/deploys": self.deploys, "/api/v1/sites/abc": self.published}

    def deploys(self, _):
        self.listed = self.listing(self.deploy)
        return [{"id": "manual", "state": "ready"}, *self.listed]

    def deploy(self, commit, state):
        about = {"id": commit, "commit_ref": commit, "context": "production", "test_state": state}
        about |= {
            "deploy_ssl_url": LINK,
            "error_message": self.blame if state in self.failed else None,
        }
        return about | {
            "skipped": {"state": "ready", "skipped": True},
            "ignored": {
                "state": "error",
                "error_message": "Failed during stage 'checking build content for changes': "
                "Canceled build due to no content change",
            },
            "locked": {"state": "ready"},
            "unpublished": {"state": "ready"},
        }.get(state, {"state": state})

    def published(self, _):
        live = next(each for each in self.listed if each["test_state"] == "ready")
        return {"published_deploy": live | {"locked": self.listed[0]["test_state"] == "locked"}}


class Vercel(Service):
    uses, success, options = "vercel", "READY", {"project_id": "prj", "team_id": "team"}
    pending = ("QUEUED", "INITIALIZING", "BUILDING", "ROLLING")
    held, stopped = ("STAGED",), ("CANCELED",)
    failed = ("ERROR", "BLOCKED", "DELETED", "alias")
    project = {"lastAliasRequest": None, "targets": {}}

    def routes(self):
        return {"/v7/deployments": self.deployments, "/v9/projects/prj": lambda _: self.project}

    def deployments(self, query):
        assert (query["projectId"], query["teamId"], query["target"]) == (
            "prj",
            "team",
            "production",
        )
        state = self.state_of(query["sha"])
        found = {"uid": "dpl", "created": 2, "inspectorUrl": LINK, "readyState": "READY"} | {
            "READY": {"readySubstate": "PROMOTED", "aliasAssigned": 3},
            "STAGED": {"readySubstate": state},
            "ROLLING": {"readySubstate": state},
            "alias": {"aliasError": {"code": "x", "message": self.blame}},
            "BLOCKED": {"readyState": state, "seatBlock": {"blockCode": self.blame}},
        }.get(state, {"readyState": state, "errorMessage": self.blame})
        older = {"uid": "old", "created": 1, "readyState": "ERROR"}
        return {"deployments": [found, older] if state else [], "pagination": {"next": None}}


class CloudflarePages(Service):
    uses, success = "cloudflare_pages", "deploy success"
    options = {"account_id": "acc", "project": "site"}
    pending = ("queued idle", "initialize active", "build success", "deploy active")
    failed, stopped = ("build failure",), ("build canceled", "queued skipped", "is_skipped")
    blame, link = 'the stage "build"', "https://dash.cloudflare.com/acc/pages/view/site/7"
    rolled_back_to = None

    def routes(self):
        project = "/client/v4/accounts/acc/pages/projects/site"
        return {f"{project}/deployments": self.deployments, project: self.project}

    def project(self, _):
        built = [each for each in self.listed if each["latest_stage"]["name"] == "deploy"]
        live = self.rolled_back_to and self.deployment(self.rolled_back_to, self.success)
        return {"result": {"canonical_deployment": live or built[0]}}

    def deployments(self, query):
        if "per_page" in query:
            return data({"success": False}, 400)
        self.listed = self.listing(self.deployment) if query["page"] == "1" else []
        return {"result": self.listed}

    def deployment(self, commit, state):
        stage, _, status = ("deploy success" if state == "is_skipped" else state).rpartition(" ")
        return {
            "id": "7",
            "is_skipped": state == "is_skipped",
            "latest_stage": {"name": stage, "status": status},
            "deployment_trigger": {"metadata": {"commit_hash": commit}},
            "env_vars": {"KEY": {"value": "cloudflare-project-secret"}},
        }


SERVICES = [
    GitHubActions,
    GitHubCheckRun,
    GitHubStatus,
    GitHubDeployment,
    GitHubPagesBuild,
    GitHubPagesDeployment,
    GitLab,
    Gitea,
    Netlify,
    Vercel,
    CloudflarePages,
]
