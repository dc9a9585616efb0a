"""What the services share: trouble, paging, ETags, addresses and the token's origin."""

import time
from email.utils import formatdate

import pytest
from harness.command import meddling
from harness.hosts import Reply, Server, data
from harness.services import TOKEN, CloudflarePages, GitHubActions, GitHubPagesBuild, Netlify
from harness.sites import POST, git, step

from gatepress.errors import BadValue
from gatepress.forges.known import FORGES
from gatepress.net.api import Api, ApiError
from gatepress.net.client import BODY_LIMIT
from gatepress.process.stop import Stop

FAST = meddling(TEST_SKIP_PAUSES="1", TOKEN=TOKEN)


@pytest.fixture
def actions(site, server):
    return GitHubActions(site, server)


def wait(service, *interjections, **keys):
    service.interjections = list(interjections)
    return service.site.workflow(deploy=service.step(**keys)).run(env=FAST)


def api(server):
    return Api(server.url, {"private-token": TOKEN}, time.monotonic() + 60, Stop())


def test_an_empty_list_and_a_502_come_before_success(actions, server):
    empty = data({"total_count": 0, "workflow_runs": []})
    wait(actions, empty, Reply("Bad gateway", 502)).ended("success")
    assert server.requests[0].headers["x-github-api-version"] == "2022-11-28"


def test_a_deadline_before_start_timeout_still_says_never_started(actions):
    actions.ours = [None]
    run = wait(actions, timeout="1m", interval="2s").failed_at("deploy", 3)
    assert "never started" in run.failure["message"]
    assert "GITHUB_TOKEN" in run.failure["next"]


def test_a_rate_limit_is_waited_out(actions):
    run = wait(actions, data({}, 429, retry_after=400)).ended("success")
    assert run.attempts("deploy")[0]["duration_ms"] >= 400_000


def test_a_rate_limit_that_outlasts_the_timeout_ends_the_wait(actions, server):
    run = wait(actions, data({}, 429, retry_after=9999)).failed_at("deploy", 3)
    assert (run.verification["deploy"], len(server.requests)) == ("inconclusive", 1)
    assert "rate limit" in run.failure["message"]


@pytest.mark.parametrize(
    ("status", "headers", "message", "trouble", "seconds"),
    [
        (403, {"retry_after": 7}, "", "limited", 7),
        (403, {"x_ratelimit_remaining": 0, "x_ratelimit_reset": 500}, "", "limited", 500),
        (403, {"x_ratelimit_remaining": 9}, "a secondary rate limit", "limited", 60),
        (429, {"ratelimit_reset": 200}, "", "limited", 200),
        (503, {"retry_after": "date"}, "", "unavailable", 100),
        (429, {"retry_after": "soon"}, "", "limited", 60),
        (403, {"x_ratelimit_remaining": 9}, "Resource not accessible", "denied", 0),
        (404, {}, "Not Found", "missing", 0),
    ],
)
def test_what_a_refusal_means(server, status, headers, message, trouble, seconds):
    now = int(time.time())
    headers = {name: now + value if "reset" in name else value for name, value in headers.items()}
    if headers.get("retry_after") == "date":
        headers["retry_after"] = formatdate(now + 100, usegmt=True)
    server.routes["*"] = data({"message": message}, status, **headers)
    with pytest.raises(ApiError) as raised:
        api(server).get("/", dict)
    assert (raised.value.kind, raised.value.wait) == (trouble, pytest.approx(seconds, abs=30))
    assert (raised.value.wait > 0) == (seconds > 0)


@pytest.mark.parametrize("status", [403, 404])
def test_a_403_or_a_404_is_never_taken_for_no_run_yet(actions, server, status):
    denied = data({"message": "No"}, status, x_accepted_github_permissions="actions=read")
    run = wait(actions, denied).failed_at("deploy", 3)
    assert (run.classes[1], len(server.requests)) == ("blocked_on_auth", 1)
    assert ("actions=read" in run.failure["message"]) == (status == 403)


def test_an_answer_that_drips_or_is_too_large_is_inconclusive(actions, site):
    def drip(_):
        return Reply(iter(lambda: time.sleep(0.02) or b" ", None))

    run = wait(actions, drip, timeout="1s").failed_at("deploy", 3)
    assert (run.verification["deploy"], "no whole answer" in run.failure["message"]) == (
        "inconclusive",
        True,
    )
    actions.interjections = [Reply(bytes(BODY_LIMIT + 1))] * 3
    run = site.workflow(draft=[step("write", "date > content/x")], deploy=actions.step()).run(
        env=FAST
    )
    assert (run.verification["deploy"], "20 MiB" in run.failure["message"]) == (
        "inconclusive",
        True,
    )


def test_cloudflares_variables_are_not_shown_with_a_bad_answer(site, server):
    broken = data({"result": [{"env_vars": {"KEY": {"value": "project-secret"}}}]})
    run = wait(CloudflarePages(site, server), *[broken] * 3).failed_at("deploy", 3)
    assert "project-secret" not in run.out + run.err


def test_an_unchanged_answer_is_asked_for_by_its_etag(server):
    server.routes["*"] = [data({"a": 1}, etag='"v1"'), Reply("", 304)]
    client = api(server)
    assert [client.get("/", dict) for _ in range(2)] == [{"a": 1}] * 2
    assert server.requests[1].headers["if-none-match"] == '"v1"'


def test_the_token_follows_neither_a_link_nor_a_redirect_elsewhere(server):
    with Server() as other:
        other.routes["*"] = data([3])
        link = f'<{other.url}/x?page=9>; rel="last", <{other.url}/x?page=2>; rel="next"'
        server.routes["/list"] = [data([1], link=link), Reply("", 302, {"location": other.url})]
        assert list(api(server).pages("/list", list)) == [[1], [3]]
    assert server.paths == ["/list", "/list?page=2"]
    assert "private-token" not in other.requests[0].headers


def test_a_deploy_is_found_on_a_later_page(site, server, actions):
    other = {"id": 1, "status": "queued", "path": "other.yml", "head_sha": "0"}
    wait(
        actions,
        data({"workflow_runs": [other]}, link='<?head_sha={}&page=2>; rel="next"'),
        timeout="1ms",
    )
    assert server.requests[1].query["page"] == "2"
    site.commit({POST: None})
    netlify = Netlify(site, server)
    first = data([{"id": "x", "state": "ready"}], link='<?page=2>; rel="next"')
    wait(netlify, first, timeout="30s", interval="1m").ended("success")


def test_a_descendant_that_took_the_change_back_does_not_count(site, actions):
    site.hook("post-receive", site.once(site.rival(f"rm {POST}")), remote=True)
    actions.ours, actions.later = ["cancelled"], ["success"]
    assert "took it back" in wait(actions).failed_at("deploy", 3).failure["message"]


def test_pages_with_a_branch_awaits_that_branchs_tip(site, server):
    pages = GitHubPagesBuild(site, server)
    built = git(site.remote, "commit-tree", "-m", "Built", "main^{tree}")
    git(site.remote, "branch", "gh-pages", built)
    builds = [data([{"commit": built, "status": status}]) for status in ("building", "built")]
    server.routes["/repos/owner/site/pages/builds"] = builds
    assert wait(pages, branch="gh-pages").ended("success").evidence("deploy")["awaited"] == built


def test_a_repository_that_cannot_be_told_stops_the_run_before_its_push(site, actions):
    assert (
        "Set `repository`" in wait(actions, repository=None).failed_at("deploy", 1).failure["next"]
    )
    assert site.subjects == []


def test_a_dry_run_needs_no_token_and_a_real_one_needs_it_first(site, actions):
    site.workflow(deploy=actions.step()).run("--dry-run").ended("dry_run")
    assert "TOKEN is not set" in site.run().failed_at("isolate").failure["message"]


@pytest.mark.parametrize(
    ("forge", "remote", "base"),
    [
        ("github", "git@github.com:o/r.git", "https://api.github.com/repos/o/r"),
        ("github", "https://x:pw@github.com/o/r/", "https://api.github.com/repos/o/r"),
        ("github", "ssh://git@ssh.github.com:443/o/r.git", "https://api.github.com/repos/o/r"),
        ("github", "work:o/r.git", None),
        ("github", "git@github.com.work:o/r.git", None),
        ("github", "https://gitlab.com/o/r.git", None),
        ("gitlab", "git@github.com:o/r.git", None),
        ("github", "https://git.corp.example/o/r", "https://git.corp.example/api/v3/repos/o/r"),
        ("github", "https://corp.ghe.com/o/r", "https://api.corp.ghe.com/repos/o/r"),
        ("gitlab", "git@gitlab.com:g/s/r.git", "https://gitlab.com/api/v4/projects/g%2Fs%2Fr"),
        (
            "gitea",
            "http://h.example:3000/git/o/r.git",
            "http://h.example:3000/git/api/v1/repos/o/r",
        ),
        ("gitea", "/srv/git/o/r.git", None),
        ("gitea", "work:o/r.git", None),
    ],
)
def test_the_api_is_found_from_the_remote(forge, remote, base):
    if base:
        assert FORGES[forge](remote, None, None, None, 0, Stop()).api.base == base
    else:
        with pytest.raises(BadValue):
            FORGES[forge](remote, None, None, None, 0, Stop())


def test_an_outage_at_the_deadline_does_not_erase_what_was_seen(actions):
    actions.ours = ["in_progress"]
    outage = [lambda request: data(actions.runs(request.query)), *[Reply("", 502)] * 50]
    run = wait(actions, *outage, timeout="1m", interval="5s").failed_at("deploy", 3)
    assert "Before that, run 7 of deploy.yml is still running" in run.failure["message"]


def test_of_several_successors_the_one_that_is_live_counts(site, actions):
    later = "; ".join(site.rival(f"echo {n} > x") for n in range(2))
    site.hook("post-receive", site.once(later), remote=True)
    actions.ours, actions.later = ["failure"], ["failure", "success"]
    run = wait(actions).ended("success")
    assert run.evidence("deploy")["superseded_by"] == git(site.remote, "rev-parse", "main~1")
    assert '"publish" failed at "Build"' in run.evidence("deploy")["states"][-1]["detail"]


def test_a_token_with_a_line_break_is_found_before_the_push(site, actions):
    run = site.workflow(deploy=actions.step()).run(env={"TOKEN": "first-line\nsecond-line"})
    assert "line break" in run.failed_at("deploy", 1).failure["message"]


def test_doctor_warns_of_a_name_that_finds_no_deploy(site, actions):
    site.workflow(deploy=actions.step(workflow="typo.yml"))
    findings = site.gatepress("doctor", "--json", env={"TOKEN": TOKEN}).json
    assert [each["result"] for each in findings if each["check"] == "deploy"] == ["warn"]
