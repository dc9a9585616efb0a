"""Executes a command: here, through a cluster's queue, or in a process of its own."""

import functools
import operator
import signal
import sys
import threading
from collections.abc import Callable

import msgspec
from msgspec import Struct

from gatepress import cluster, files
from gatepress.engine.notices import Busy, Ended, Listener, Progress, Queued
from gatepress.errors import GatepressError, Stopped, Unavailable
from gatepress.process import helpers
from gatepress.process.stop import Stop, stop_on_signals
from gatepress.service.actions import ACTIONS, Cancel, Resume, Revert
from gatepress.service.commands import Command, Run
from gatepress.trace import events
from gatepress.trace.model import Trace

_SHORT_WAIT, _WAIT_FOR_A_WORKER = 2.0, 20.0


def execute(command: Command, stop: Stop, listener: Listener) -> list[Trace]:
    """Every run that was worked on. The last is the answer.

    A dry run claims nothing, so it never goes through a cluster's queue.
    """
    is_queued = not command.dry_run and cluster.join(command.project)
    if answer := command.prepare(stop, listener):
        return answer
    if is_queued:
        from gatepress.cluster import client

        return client.submit(command, stop, listener)
    return command.execute(stop, listener)


class _Reply(Struct):
    run_id: str = ""
    error: str = ""
    is_outage: bool = False


def start(command: Command) -> str:
    """In a process that outlives the caller. Gives the run's id as soon as it is at work."""
    try:
        said = helpers.Detached("gatepress.service.executor", msgspec.json.encode(command)).answer
    except OSError as error:
        raise Unavailable(f"No run can start: {files.describe(error)}.") from None
    if not said:
        raise Unavailable("The run's process died as it started.", "See the server's log.")
    reply = msgspec.json.decode(said, type=_Reply)
    if reply.error:
        raise (Unavailable if reply.is_outage else GatepressError)(reply.error)
    return reply.run_id


class _Replier:
    """The other side of `start`. It replies once."""

    def __init__(self, command: Command, stop: Stop) -> None:
        self._command, self._stop = command, stop
        self._once = threading.Lock()
        self._has_begun = False
        self._latest = _Reply(error="Nothing was started.")

    def reply(self, reply: _Reply | None = None) -> bool:
        if is_first := self._once.acquire(blocking=False):
            helpers.reply(msgspec.json.encode(reply or self._latest))
        return is_first

    def __call__(self, progress: Progress) -> None:
        command = self._command
        match progress:
            case events.RunStarted() | events.RunResumed():
                self._latest, self._has_begun = _Reply(progress.run_id), True
                # An earlier run that is given up, or a missed slot, comes before the one asked for.
                is_final = isinstance(progress, events.RunStarted) and not progress.is_not_run
                _later(self.reply, 0 if is_final or not isinstance(command, Run) else _SHORT_WAIT)
            case Ended(trace) if isinstance(command, Resume) and not self._has_begun:
                cause = f"Run {trace.run_id} has nothing to resume: its outcome is {trace.outcome}."
                self._latest = _Reply(error=cause)
            case Ended(trace):
                self._latest = _Reply(trace.run_id)
            case Busy(message):  # A second click must not queue a second post.
                _later(
                    lambda: self._give_up(message), 0 if isinstance(command, Run) else _SHORT_WAIT
                )
            case Queued(message) if isinstance(command, Run | Revert):
                # There is no run to name yet.
                _later(lambda: self._give_up(message), _WAIT_FOR_A_WORKER)
            case Queued() if not isinstance(command, Run):
                self.reply(_Reply(command.target.run_id))

    def _give_up(self, why: str) -> None:
        busy = _Reply(error=f"The workflow is busy. {why} Ask again when that has ended.")
        if not self._has_begun and self.reply(busy):
            self._stop.request(signal.SIGTERM)


def _later(work: Callable[[], object], seconds: float) -> None:
    if not seconds:
        work()
        return
    timer = threading.Timer(seconds, work)
    timer.daemon = True
    timer.start()


def _main() -> None:
    any_command = functools.reduce(operator.or_, ACTIONS.values(), Run)
    command: Command = msgspec.json.decode(sys.stdin.buffer.readline(), type=any_command)
    with stop_on_signals() as stop:
        replier = _Replier(command, stop)
        if isinstance(command, Cancel):  # A run may take a while to stop.
            _later(lambda: replier.reply(_Reply(command.target.run_id)), _SHORT_WAIT)
        try:
            execute(command, stop, replier)
        except GatepressError as error:
            replier.reply(_Reply(error=str(error), is_outage=isinstance(error, Unavailable)))
        except Stopped:
            pass
        replier.reply()


if __name__ == "__main__":
    _main()
