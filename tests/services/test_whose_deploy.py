"""Green runs, statuses and deployments that are not this commit's deploy."""

import pytest
from harness import forges
from harness.command import meddling
from harness.hosts import data
from harness.services import (
    TOKEN,
    CloudflarePages,
    Gitea,
    GitHubActions,
    GitHubDeployment,
    GitHubStatus,
    GitLab,
    Vercel,
)

FAST = meddling(TEST_SKIP_PAUSES="1", TOKEN=TOKEN)
REPO = "/repos/owner/site"
PACE = {"interval": "10s", "start_timeout": "1m", "timeout": "3m"}


def gate(service, **keys):
    """The gate's result and its last words."""
    run = service.site.workflow(deploy=service.step(**PACE | keys)).run(env=FAST)
    return outcome(run)


def outcome(run):
    result = run.verification["deploy"]
    assert run.code == (0 if result in ("pass", "warn") else 3)
    return result, run.evidence("deploy")["states"][-1]["detail"]


def answer(service, routes):
    usual = service.routes()
    service.routes = lambda: usual | routes


def in_turn(*looks):
    looks = list(looks)
    return lambda: looks.pop(0) if len(looks) > 1 else looks[0]


EXTERNAL, SCHEDULED = ("external", "success"), ("schedule", "success")


@pytest.mark.parametrize(
    ("looks", "has_ci", "keys", "result", "said"),
    [
        ([[EXTERNAL], [EXTERNAL, ("push", "canceled")]], False, {}, "fail", "canceled"),
        ([[SCHEDULED], [SCHEDULED, ("push", "success")]], True, {}, "pass", "pipeline 1 "),
        ([[EXTERNAL]], True, {}, "fail", "no deploy has appeared"),
        ([[EXTERNAL]], False, {}, "warn", "set `source: external`"),
        ([[EXTERNAL, ("push", "failed")]], True, {"source": "external"}, "pass", "pipeline 0 "),
        ([[("web", "success"), ("external", "failed")]], True, {}, "pass", "pipeline 0 "),
    ],
)
def test_gitlab_waits_for_the_pushs_pipeline(site, server, looks, has_ci, keys, result, said):
    service, look = GitLab(site, server), in_turn(*looks)

    def pipelines(query):
        found = look() if "sha" in query else [("push", "success")] * has_ci
        return [
            {"id": n, "sha": query.get("sha", service.base), "source": source, "status": status}
            for n, (source, status) in enumerate(found)
        ]

    service.pipelines = pipelines
    found, detail = gate(service, **keys)
    assert (found, said in detail) == (result, True), detail


DEPLOYED = [{"name": "deploy (live)", "conclusion": "success"}]
NO_JOB = [{"name": "build", "conclusion": "success"}, {"name": "deploy", "conclusion": "skipped"}]
NO_STEP = [DEPLOYED[0] | {"steps": [{"name": "Upload", "conclusion": "skipped"}]}]
NO_ALERT = [*DEPLOYED, {"name": "alert", "conclusion": "skipped"}]
FAILED = ("push", "failure", [])


def skipping(name):
    return [DEPLOYED[0] | {"steps": [{"name": name, "conclusion": "skipped"}]}]


@pytest.mark.parametrize(
    ("runs", "job", "result", "said"),
    [
        ([FAILED, ("schedule", "success", NO_JOB)], None, "fail", "run 0 "),
        ([FAILED, ("schedule", "success", NO_STEP)], None, "fail", "run 0 "),
        ([FAILED, ("schedule", "success", NO_STEP)], "deploy", "fail", "run 0 "),
        ([FAILED, ("workflow_dispatch", "success", DEPLOYED)], None, "pass", "run 1 "),
        ([FAILED, ("workflow_dispatch", "success", NO_ALERT)], "deploy", "pass", "run 1 "),
        ([("push", "success", DEPLOYED), ("schedule", "failure", [])], None, "pass", "run 0 "),
        ([("push", "success", NO_JOB)], "deploy", "fail", 'skipped the job "deploy"'),
        ([("push", "success", NO_JOB)], None, "fail", 'skipped "deploy"'),
        ([("push", "success", skipping("Deploy to Pages"))], "deploy", "fail", "Deploy to Pages"),
        ([("push", "success", skipping("Run actions/deploy-pages@v4"))], None, "fail", "skipped"),
        ([("push", "success", skipping("Deploy a preview"))], None, "pass", "run 0 "),
        ([("push", "success", skipping("Report a failed deploy"))], None, "pass", "run 0 "),
        ([("push", "success", [*NO_JOB, *DEPLOYED])], None, "pass", "run 0 "),
        ([("workflow_run", "success", NO_ALERT)], None, "pass", "run 0 "),
        ([("schedule", "success", NO_JOB)], None, "warn", 'run that skipped "deploy"'),
    ],
)
def test_a_run_that_deployed_nothing_does_not_count(site, server, runs, job, result, said):
    service = GitHubActions(site, server)

    def listed(query):
        about = {"path": "deploy.yml", "head_sha": query["head_sha"], "status": "completed"}
        found = [{"id": n, "event": run[0], "conclusion": run[1]} for n, run in enumerate(runs)]
        return {"workflow_runs": [about | each for each in found]}

    service.routes = lambda: {
        f"{REPO}/actions/runs": listed,
        rf"{REPO}/actions/runs/(\d)/jobs": lambda _, number: {"jobs": runs[int(number)][2]},
    }
    found, detail = gate(service, job=job)
    assert (found, said in detail) == (result, True), detail


def status(context, said, host="vercel"):
    link = f"https://{host}.example/{context}"
    return {"context": context, "state": "success", "description": said, "target_url": link}


IGNORED = status("Vercel", "Canceled by Ignored Build Step")


@pytest.mark.parametrize(
    ("statuses", "check", "result"),
    [
        ([IGNORED], "Vercel", "fail"),
        ([IGNORED], None, "fail"),
        ([status("Vercel", "Skipped - Not affected")], "Vercel", "fail"),
        ([status("Vercel", "Deployed, and skipped 2 unchanged files")], "Vercel", "pass"),
        ([IGNORED, status("lint", "Passed", "ci")], None, "warn"),
        ([IGNORED, status("Vercel blog", "Deployment has completed")], None, "pass"),
    ],
)
def test_a_green_status_for_a_build_that_did_not_run(site, server, statuses, check, result):
    service = GitHubStatus(site, server)
    service.statuses = lambda *_: {"statuses": statuses}
    assert gate(service, check=check)[0] == result


def test_a_check_that_another_run_skipped_does_not_hide_the_deploy(site, server):
    service = GitHubStatus(site, server)
    runs = [
        {"name": "host", "status": "completed", "conclusion": c} for c in ("skipped", "success")
    ]
    answer(service, {f"{REPO}/commits/(.*)/check-runs": lambda *_: {"check_runs": runs}})
    assert gate(service)[0] == "pass"


def test_a_requests_job_on_gitea_is_no_deploy(site, server):
    service = Gitea(site, server)
    tested = {"context": "ci / test (pull_request)", "status": "success"}
    service.statuses = lambda *_: {"statuses": [tested]}
    assert "no deploy has appeared" in gate(service, context=None)[1]


def at(seconds):
    """The stand-in merges at 0."""
    day = "2026-12-31T23:59" if seconds < 0 else "2027-01-01T00:00"
    return f"{day}:{seconds % 60:02}Z"


def reported(*history):
    statuses = [
        {"id": n, "context": "host", "state": state, "created_at": at(time), "target_url": job}
        for n, (job, state, time) in enumerate(history)
    ]
    return {f"{REPO}/commits/(.*)/statuses": lambda *_: statuses[::-1]}


def checked(*history):
    runs = [
        {"name": "host", "status": "completed", "conclusion": conclusion}
        | {"started_at": at(began), "completed_at": at(ended)}
        for conclusion, began, ended in history
    ]
    return reported() | {f"{REPO}/commits/(.*)/check-runs": lambda *_: {"check_runs": runs}}


PREVIEW = [{"id": 7, "environment": "preview", "created_at": at(-30)}]
QUEUED = ("queue", "pending", -30)


@pytest.mark.parametrize(
    ("kind", "routes", "said"),
    [
        (GitHubStatus, reported(QUEUED, ("queue", "success", 0)), "no deploy"),
        (
            GitHubStatus,
            reported(QUEUED, ("main", "failure", 5), ("queue", "success", 9)),
            "failure",
        ),
        (GitHubStatus, reported(("main", "pending", -1), ("main", "success", 9)), "success"),
        (GitHubStatus, checked(("success", -30, -1), ("success", -30, 9)), "no deploy"),
        (GitHubStatus, checked(("cancelled", -30, -1), ("success", 1, 9)), "success"),
        (GitHubDeployment, {f"{REPO}/deployments": lambda _: PREVIEW}, "no deploy"),
    ],
)
def test_what_ran_in_a_merge_queue_proves_nothing(site, server, kind, routes, said):
    forge = forges.GitHub(site, server)
    pulls = server.routes["*"]
    service = kind(site, server)
    answer(service, routes)
    server.routes |= {f"{REPO}/pulls": pulls, f"{REPO}/pulls/1": pulls}
    unnamed = {"environment": None} if kind is GitHubDeployment else {}
    site.workflow(commit=forge.commit(), deploy=service.step(**PACE | unnamed))
    site.run(env=FAST).ended("waiting", 4)
    forge.merge("squash")
    # A run that is resumed after its gate has failed still knows when the merge was.
    for _ in range(1 if said == "success" else 2):
        result, detail = outcome(site.gatepress("resume", "last", "--json", env=FAST))
        assert (result == "pass", said in detail) == (said == "success", True), detail


def rollback(time, to="before", job="succeeded"):
    request = {"type": "rollback", "jobStatus": job, "requestedAt": time, "toDeploymentId": to}
    return {"lastAliasRequest": request}


@pytest.mark.parametrize(
    ("project", "result", "said"),
    [
        (rollback(9), "fail", "a rollback request gave its traffic to before"),
        (rollback(1), "pass", "READY"),
        (rollback(9, to="dpl"), "pass", "READY"),
        (rollback(9, job="failed"), "pass", "READY"),
        ({"targets": {"production": {"id": "before", "createdAt": 1}}}, "inconclusive", "older"),
        (data({}, 403), "pass", "a rollback would go unseen"),
    ],
)
def test_vercel_after_a_rollback(site, server, project, result, said):
    service = Vercel(site, server)
    service.project = project
    found, detail = gate(service)
    assert (found, said in detail) == (result, True), detail


def test_vercels_variables_are_not_shown_with_a_bad_answer(site, server):
    service = Vercel(site, server)
    service.project = {"env": [{"value": "project-secret"}], "targets": 1}
    result, detail = gate(service)
    assert (result, "project-secret" in detail) == ("inconclusive", False)


def test_cloudflare_after_a_rollback(site, server):
    service = CloudflarePages(site, server)
    service.rolled_back_to = service.base
    result, detail = gate(service)
    assert (result, "as after a rollback" in detail) == ("inconclusive", True)


def test_cloudflare_serving_a_later_commit_with_our_change_passes(site, server):
    service = CloudflarePages(site, server)
    site.hook("post-receive", site.once(site.rival("echo x > x")), remote=True)
    service.later = [service.success]
    result, detail = gate(service)
    assert (result, f"superseded by {site.tip[:7]}" in detail) == ("pass", True)
