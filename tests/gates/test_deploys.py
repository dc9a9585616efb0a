import subprocess

import pytest
from harness.hosts import Reply, page
from harness.sites import POST, step


def awaiting(site, server, **keys):
    url = f"{server.url}/version"
    server.routes["/post"] = page("Hello")
    return site.workflow(
        deploy={"uses": "version_url", "url": url, "interval": "10ms", **keys},
        probes=[{"name": "page", "url": f"{server.url}/post"}],
    )


def test_no_probe_is_sent_before_this_commit_is_deployed(site, server):
    def deployed(_):
        return Reply(f'{{"built": 1735689600, "commit": "{site.tip[:7]}"}}')

    server.routes["/version"] = [Reply(site.tip), Reply("", 502), Reply("", 404), deployed]
    run = awaiting(site, server).run().ended("success")
    assert server.paths == ["/version"] * 4 + ["/post"]
    evidence = run.evidence("deploy")
    assert [s["state"] for s in evidence["states"]] == [
        "running",
        "unreadable",
        "unreadable",
        "done",
    ]
    assert (evidence["commit"], evidence["link"]) == (site.tip, f"{server.url}/version")


def test_a_deploy_that_never_comes_exits_3(site, server):
    server.routes["/version"] = Reply(old := site.tip)
    run = awaiting(site, server, timeout="1s").run().failed_at("deploy", 3)
    assert f"still serves {old[:7]}" in run.failure["message"]
    assert run.classes == ("external_service", "safe_to_retry", "external_side_effect")
    assert (run.verification["page"], "/post" in server.paths) == ("skipped", False)


def test_not_being_allowed_to_look_ends_the_wait_at_once(site, server):
    server.routes["/version"] = Reply("", 401)
    run = awaiting(site, server).run().failed_at("deploy", 3)
    assert (run.verification["deploy"], len(server.requests)) == ("fail", 1)
    assert run.classes[:2] == ("permission_auth", "blocked_on_auth")


@pytest.mark.parametrize(
    ("later", "result"),
    [
        ("echo x > x", "pass"),
        (f"sed s/eleven/twelve/ {POST} > t && mv t {POST}", "pass"),
        (f"echo Withdrawn > {POST}", "fail"),
        (f"rm {POST}", "fail"),
    ],
)
def test_a_later_commit_counts_only_while_it_holds_our_change(site, server, later, result):
    rival = site.once(site.rival(later))

    def superseded(_):
        subprocess.run(rival, shell=True, check=True)
        return Reply(site.tip)

    server.routes["/version"] = superseded
    assert awaiting(site, server).run().verification["deploy"] == result


def test_a_deploy_command_is_asked_until_it_stops_saying_not_yet(site):
    command = f'{site.once("exit 75")}; echo "$GATEPRESS_COMMIT"'
    run = site.workflow(deploy={"run": command, "interval": "10ms"}).run().ended("success")
    assert [each["state"] for each in run.evidence("deploy")["states"]] == ["running", "done"]
    assert run.evidence("deploy")["output_tail"] == site.tip


@pytest.mark.parametrize(
    ("command", "named"),
    [("echo Build broke; exit 1", "failed: `echo"), ("exit 75", "not deployed within 1s")],
)
def test_a_deploy_command_tells_failed_from_late(site, command, named):
    run = site.workflow(deploy={"run": command, "timeout": "1s", "interval": "10ms"}).run()
    assert named in run.failed_at("deploy", 3).failure["message"]


def test_several_deploys_are_awaited_in_order(site):
    site.workflow(deploy=[step("ci", "true"), step("pages", "false"), step("cdn", "true")])
    run = site.run().failed_at("pages", 3)
    assert [run.verification[name] for name in ("ci", "pages", "cdn")] == [
        "pass",
        "fail",
        "skipped",
    ]


def test_the_summary_claims_no_more_than_was_observed(site):
    doubt = """echo '{"result": "warn", "reason": "Could not tell"}' > "$GATEPRESS_OUTPUT" """
    site.workflow(
        checks=[step("lint", "true"), step("build", "true") | {"if": "false"}],
        deploy=[step("ci", "true"), step("cdn", doubt)],
    )
    assert (
        site.run()
        .ended("success")
        .trace["summary"]
        .endswith(
            "1 check passed, 1 of 2 deploy gates passed, the public page was not checked; "
            "build skipped; cdn warned."
        )
    )
