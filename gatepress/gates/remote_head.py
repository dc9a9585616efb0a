"""The remote itself confirms the push."""

from gatepress.errors import Fault
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import StepContext


class RemoteHead(Kind):
    """Fails when, after the push, the remote branch does not contain the commit."""

    def run(self, step: StepContext) -> Verdict:
        site = step.site
        assert site
        assert site.remote
        assert site.commit
        remote, commit = site.remote, site.commit
        try:
            tip = remote.tip()
            contained = tip == commit or remote.repository.contains(tip := remote.fetch(), commit)
        except Fault as fault:
            verdict = Verdict.of(fault)
            verdict.result = "inconclusive"
            return verdict
        step.call.link("commit", commit)
        evidence = {"remote": remote.url, "branch": remote.branch, "tip": tip, "commit": commit}
        if contained:
            return Verdict("pass", f"{remote} contains {commit[:7]}.", evidence)
        return Verdict(
            "fail",
            f"{remote} is at {tip[:7]}, which does not contain our commit {commit[:7]}.",
            evidence,
            remedy="Find out who rewrote the branch, or whether the remote pushes to another URL.",
            point="external_service",
        )
