import os
import shutil
import time

import httpx
import pytest
from harness import gitea as real
from harness.command import wait_for
from harness.sites import POST, git

pytestmark = pytest.mark.needs("gitea")
SLOT = ("--slot", "2026-03-01T04:00:00Z")


@pytest.fixture(scope="module")
def gitea():
    with real.running() as server:
        yield server


class Hosted:
    """A public repository, whose raw files stand for the site's pages."""

    def __init__(self, site, gitea):
        self.site, self.gitea = site, gitea
        name = f"site-{os.urandom(3).hex()}"
        self.api, self.url = f"/repos/owner/{name}", f"{gitea.url}/owner/{name}"
        gitea.call("POST", "/user/repos", name=name, default_branch="main")
        git(
            site.checkout, "push", "-q", self.url.replace("://", f"://owner:{gitea.token}@"), "main"
        )
        wait_for(lambda: gitea.ask("GET", f"{self.api}/branches/main").is_success)

    def workflow(self, context="host", **commit):
        return self.site.workflow(
            secrets=["TOKEN"],
            repo={"url": self.url.replace("://", "://owner:{{ env.TOKEN }}@") + ".git"},
            commit={"paths": ["content/**"], **commit},
            deploy={"uses": "gitea", "context": context, "token_env": "READ", "interval": "100ms"},
            probes=[{"name": "page", "url": f"{self.url}/raw/branch/main/{POST}", "fresh": True}],
        )

    def proposing(self, context="host"):
        return self.workflow(context, via="pull_request", forge="gitea", token_env="TOKEN")

    @property
    def tip(self):
        return git(self.site.root, "ls-remote", self.url, "main").split()[0]

    @property
    def requests(self):
        return self.gitea.call("GET", f"{self.api}/pulls?state=all")

    def protect(self):
        self.gitea.call("POST", f"{self.api}/branch_protections", rule_name="main")

    def merge(self, how):
        merging = {"Do": how, "delete_branch_after_merge": True}
        wait_for(lambda: self.gitea.ask("POST", f"{self.api}/pulls/1/merge", **merging).is_success)

    def report(self, state, context="host", commit=None):
        status = {"state": state, "context": context, "target_url": "/owner/runs/1"}
        self.gitea.call("POST", f"{self.api}/statuses/{commit or self.tip}", **status)

    def next_second(self):
        """Gitea's times are whole seconds."""
        now = int(time.time())
        wait_for(lambda: int(time.time()) > now)

    def until_waiting(self, started, words):
        while words not in (line := started.process.stderr.readline()):
            assert line


@pytest.fixture
def hosted(site, gitea, monkeypatch):
    monkeypatch.setenv("TOKEN", gitea.token)
    monkeypatch.setenv("READ", gitea.read_token)
    return Hosted(site, gitea)


@pytest.mark.parametrize(("state", "outcome"), [("success", "success"), ("warning", "failed")])
def test_a_token_push_its_commit_status_and_its_page(site, hosted, state, outcome):
    started = hosted.workflow().start("run", "post", "--json")
    hosted.until_waiting(started, "no deploy has appeared")
    hosted.report("success", context="lint")
    hosted.report("pending")
    hosted.until_waiting(started, "still running")
    hosted.report(state)
    run = started.finish()
    assert (run.outcome, run.trace["scope"]["commit"]) == (outcome, hosted.tip)
    assert run.evidence("deploy")["link"] == f"{hosted.gitea.url}/owner/runs/1"
    assert hosted.gitea.token not in run.out + run.err


@pytest.mark.parametrize("how", ["merge", "squash", "rebase"])
def test_a_protected_branch_takes_a_pull_request(site, hosted, how):
    hosted.protect()
    assert "via: pull_request" in hosted.workflow().run().failed_at("push").failure["next"]
    hosted.proposing().run(*SLOT).ended("waiting", 4)
    [request] = hosted.requests
    assert "<td>pass</td>" in httpx.get(request["html_url"], trust_env=False).text
    hosted.merge(how)
    hosted.next_second()  # A rebase with nothing to do is a fast-forward.
    hosted.report("success")
    run = site.gatepress("resume", "last", "--json").ended("success")
    assert (run.trace["scope"]["commit"], run.verification["page"]) == (hosted.tip, "pass")
    shutil.rmtree(site.project / "traces")
    site.run(*SLOT).ended("skipped")


@pytest.mark.parametrize(
    ("named", "early", "state", "outcome"),
    [
        (None, "ci / test (pull_request)", "failure", "failed"),
        ("host", "host", "failure", "failed"),
        ("host", "host", "success", "success"),
    ],
)
def test_a_status_from_before_a_fast_forward_proves_nothing(
    site, hosted, named, early, state, outcome
):
    hosted.proposing(named).run().ended("waiting", 4)
    head = hosted.requests[0]["head"]["sha"]
    hosted.report("success", early, head)
    hosted.merge("fast-forward-only")
    started = site.start("resume", "last", "--json")
    hosted.until_waiting(started, "no deploy has appeared")
    hosted.next_second()
    hosted.report(state)
    run = started.finish()
    assert (run.outcome, run.trace["scope"]["commit"]) == (outcome, head)
    assert f'status "host" is "{state}"' in run.evidence("deploy")["states"][-1]["detail"]


def test_killed_just_after_opening_the_request_it_opens_no_second(site, hosted):
    hosted.proposing().die_at("effect pull_request done", "run", "post", *SLOT, where="before")
    site.run(*SLOT).ended("waiting", 4)
    site.gatepress("cancel", "last", "--json").ended("cancelled", 3)
    assert [request["state"] for request in hosted.requests] == ["closed"]


def test_doctor_tells_a_token_that_may_push_from_one_that_may_not(site, hosted):
    tip = hosted.tip
    assert hosted.proposing().gatepress("doctor").code == 0
    done = site.gatepress("doctor", "--json", env={"TOKEN": hosted.gitea.read_token})
    assert [each["check"] for each in done.json if each["result"] == "fail"] == ["push"]
    assert (hosted.tip, hosted.requests) == (tip, [])
