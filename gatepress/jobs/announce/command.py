"""Runs the user's command to announce a post."""

import signal

from gatepress.errors import Fault
from gatepress.jobs.command import Command
from gatepress.kinds.base import Verdict
from gatepress.kinds.context import StepContext

# How a shell reports that a signal ended its child.
_KILLED = range(129, 128 + signal.NSIG)


class AnnounceCommand(Command):
    """Runs a command. Exit code 0 means sent, and another not sent. After a timeout, a signal or a
    code in `inconclusive_on` it may have been sent, and is never repeated."""

    def run(self, step: StepContext) -> Verdict:
        try:
            verdict = super().run(step)
        except Fault as fault:
            if fault.evidence.get("exit_code") != 0:
                raise
            # Only its output is at fault, which may or may not have said that it failed.
            verdict = Verdict.of(fault)
            verdict.result = "inconclusive"
            return verdict
        code = verdict.evidence["exit_code"]
        if code is None or code < 0 or code in _KILLED:
            verdict.result = "inconclusive"
        return verdict
