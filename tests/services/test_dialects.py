"""Answers whose meaning is not what their status or their state says."""

import time
from types import SimpleNamespace

import msgspec
import pytest
from harness.hosts import Reply, data

from gatepress.forges.gitlab import GitLab
from gatepress.gates.deploys.gitea import GiteaStatus
from gatepress.gates.deploys.github_check import GitHubCheck
from gatepress.gates.deploys.github_deployment import GitHubDeployment
from gatepress.gates.deploys.github_pages import GitHubPages
from gatepress.gates.deploys.vercel import Vercel
from gatepress.net import notifications
from gatepress.net.api import Api, ApiError
from gatepress.process.stop import Stop
from gatepress.text.feeds import read_feed

LINK = "https://service.example/7"


@pytest.fixture
def find(server):
    def find(kind, *answers, **options):
        server.routes["*"] = [each if isinstance(each, Reply) else data(each) for each in answers]
        api = Api(server.url, {}, time.monotonic() + 60, Stop())
        gate = msgspec.convert(options, kind)
        return gate.find(api, "abc", SimpleNamespace(branch="main", tip="base", merged_at=None))

    return find


@pytest.mark.parametrize(
    ("status", "said"),
    [
        ("success", "Has been skipped"),
        ("skipped", "Skipped"),
        ("failure", "Has been cancelled"),
        ("failure", "Canceled after 12s"),
        ("failure", "Cancelled after 1m3s"),
    ],
)
def test_a_gitea_job_that_did_not_run_is_stopped(find, status, said):
    answer = {"statuses": [{"context": "deploy", "status": status, "description": said}]}
    assert find(GiteaStatus, answer, context="deploy").status == "stopped"


@pytest.mark.parametrize(
    ("environment", "substate", "more", "status"),
    [
        ("production", "STAGED", {"checks": {"deployment-alias": {"state": "failed"}}}, "failed"),
        ("production", "STAGED", {"checks": {"deployment-alias": {"state": "pending"}}}, "pending"),
        ("production", None, {"checksConclusion": "failed", "aliasAssigned": None}, "failed"),
        ("production", "PROMOTED", {"checksConclusion": "failed"}, "success"),
        ("preview", "STAGED", {"target": None, "aliasAssigned": 1}, "success"),
        ("preview", "PROMOTED", {"target": "production"}, None),
    ],
)
def test_what_a_ready_vercel_deployment_means(find, environment, substate, more, status):
    ready = {"uid": "dpl", "readyState": "READY", "readySubstate": substate} | more
    found = find(Vercel, {"deployments": [ready]}, {}, project_id="prj", environment=environment)
    assert (found and found.status) == status


@pytest.mark.parametrize("answer", [{}, {"status": "not_found"}])
def test_a_pages_deployment_that_has_not_appeared(find, answer):
    assert find(GitHubPages, {"build_type": "workflow"}, answer) is None


def test_githubs_other_links_stand_in_for_the_optional_ones(find):
    run = {"name": "host", "status": "queued", "details_url": None, "html_url": LINK}
    assert find(GitHubCheck, {"check_runs": [run]}, check="host").link == LINK
    assert (
        find(GitHubDeployment, [{"id": 7}], [{"state": "error", "target_url": LINK}]).link == LINK
    )


@pytest.mark.parametrize(
    ("code", "trouble"), [(6003, "denied"), (9106, "denied"), (7003, "refused")]
)
def test_cloudflares_400_for_a_bad_token(server, code, trouble):
    server.routes["*"] = data({"success": False, "errors": [{"code": code}]}, 400)
    with pytest.raises(ApiError) as raised:
        Api(server.url, {}, time.monotonic() + 60, Stop()).get("/", dict)
    assert raised.value.kind == trouble


def test_a_forks_merge_request_is_not_ours(server):
    usual = {"web_url": LINK, "state": "opened", "source_branch": "post", "target_project_id": 3}
    server.routes["*"] = [
        data([usual | {"iid": 2, "source_project_id": 9}], link='<?page=2>; rel="next"'),
        data([usual | {"iid": 1, "source_project_id": 3}]),
    ]
    forge = GitLab(None, "owner/site", server.url, None, time.monotonic() + 60, Stop())
    assert forge.find("post", "main").number == 1


@pytest.mark.parametrize("cause", ["not found", "rate limited"])
def test_a_ping_that_is_ignored_with_a_200_is_undelivered(server, cause):
    server.routes["*"] = Reply(f"OK ({cause})")
    with pytest.raises(notifications.Undelivered) as raised:
        notifications.ping(f"{server.url}/check", "success", Stop())
    assert (cause in raised.value.message, len(server.requests)) == (True, 1)


def test_an_empty_description_gives_way_to_the_content():
    feed = b"""<rss version="2.0" xmlns:content="http://purl.org/rss/1.0/modules/content/">
    <channel><item><description/><content:encoded>Whole</content:encoded></item></channel></rss>"""
    assert read_feed(feed, "", LINK, "news").items[0].summary == "Whole"


@pytest.mark.needs("chromium")
def test_the_browser_tells_of_a_demand_for_a_password(site, server):
    server.routes["*"] = Reply("Who?", 401, {"www-authenticate": 'Basic realm="site"'})
    probe = {"name": "page", "uses": "browser", "url": server.url, "timeout": "1ms"}
    run = site.workflow(probes=[probe]).run().failed_at("page", 3)
    assert "blocked the probe with status 401" in run.failure["message"]
