"""Runs the user's command to learn whether the deploy is done."""

from gatepress.gates.deploys.base import Observation, State, await_deploy
from gatepress.jobs.command import Command
from gatepress.kinds.base import Verdict
from gatepress.kinds.context import StepContext
from gatepress.trace.recorder import Log

NOT_YET = 75


class DeployCommand(Command):
    """Runs a command until it stops exiting 75 (not yet). 0 means that `$GATEPRESS_COMMIT` is
    deployed, and any other code that its deploy failed."""

    def run(self, step: StepContext) -> Verdict:
        with step.call.log() as log:
            return await_deploy(step, lambda: self._read(step, log), None)

    def _read(self, step: StepContext, log: Log) -> Observation:
        verdict = self.execute(step, log)
        evidence = verdict.evidence
        if evidence["exit_code"] is None:
            return Observation("unreadable", verdict.message, evidence, final=True, timed_out=True)
        if evidence["exit_code"] == NOT_YET:
            return Observation("running", "the command says not yet (exit code 75)", evidence)
        if verdict.result == "warn":
            return Observation("doubted", verdict.message, evidence, verdict.outputs, final=True)
        if verdict.result in ("inconclusive", "skipped"):
            return Observation("unreadable", verdict.message, evidence, final=True)
        state: State = "failed" if verdict.result == "fail" else "done"
        return Observation(state, verdict.message, evidence, verdict.outputs)
