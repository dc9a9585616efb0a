"""Runs a child in a group of its own, reads its output, and ends the whole group on time."""

import os
import selectors
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from gatepress.process import groups
from gatepress.process.ledger import Ledger
from gatepress.process.stopping import GLANCE, Stop

PIPE = subprocess.PIPE
Sink = Callable[[bytes], object]
Launcher = Callable[[dict[str, str]], "subprocess.Popen[bytes]"]

# How long a background process may keep the output open after its parent has exited.
_LINGER = 0.25


class Children:
    def __init__(self, stop: Stop, ledger: Ledger) -> None:
        self.stop = stop
        self.ledger = ledger

    def run(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], timeout: float, sink: Sink
    ) -> int | None:
        """Run a command with no stdin and one output stream. None means that it timed out."""

        def launch(mark: dict[str, str]) -> "subprocess.Popen[bytes]":
            return subprocess.Popen(
                argv,
                cwd=cwd,
                env={**env, **mark},
                stdin=subprocess.DEVNULL,
                stdout=PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

        return self.supervise(launch, timeout=timeout, stdout=sink, stderr=sink)

    def supervise(
        self,
        launch: Launcher,
        *,
        timeout: float,
        stdout: Sink,
        stderr: Sink,
        stdin: bytes = b"",
        grace: float = 0,
    ) -> int | None:
        """`grace` is how long the child may go on after a request to stop, or our own death."""
        self.stop.check()
        ledger = self.ledger
        mark = ledger.starting(grace)
        child = launch({groups.MARK_VARIABLE: mark})
        pipes = _Pipes(child, stdout, stderr, stdin)
        code = None
        try:
            ledger.started(mark, child.pid)
            code = self._wait(child, pipes, time.monotonic() + timeout, grace)
            if code is None:
                groups.end(child.pid)
                pipes.drain(_LINGER)
        finally:
            if code is None:
                groups.end(child.pid)
                child.poll()
            pipes.close()
        # What it left in the background stays on the ledger, and ends with the run.
        if not groups.exists(child.pid):
            ledger.ended(mark)
        return code

    def _wait(
        self, child: "subprocess.Popen[bytes]", pipes: "_Pipes", deadline: float, grace: float
    ) -> int | None:
        stop_at, pause = None, 0.0001
        while (code := child.poll()) is None:
            now = time.monotonic()
            if self.stop.requested:
                stop_at = stop_at or now + grace
                if now >= stop_at:
                    self.stop.check()
            if now >= deadline:
                return None
            if pipes.open:
                pipes.pump(min(GLANCE, deadline - now))
            else:
                time.sleep(pause)
                pause = min(pause * 2, GLANCE)
        pipes.drain(_LINGER)
        return code


class _Pipes:
    def __init__(
        self, child: "subprocess.Popen[bytes]", stdout: Sink, stderr: Sink, stdin: bytes
    ) -> None:
        self._selector = selectors.PollSelector()
        self._unsent = memoryview(stdin)
        for stream, sink in ((child.stdout, stdout), (child.stderr, stderr)):
            if stream:
                self._selector.register(stream, selectors.EVENT_READ, (stream, sink))
        if child.stdin:
            os.set_blocking(child.stdin.fileno(), False)
            self._selector.register(child.stdin, selectors.EVENT_WRITE, (child.stdin, None))

    @property
    def open(self) -> bool:
        return bool(self._selector.get_map())

    def pump(self, wait: float) -> None:
        for key, _ in self._selector.select(wait):
            stream, sink = key.data
            if sink is None:
                more = self._send(key.fd)
            elif more := bool(chunk := os.read(key.fd, 65536)):
                sink(chunk)
            if not more:
                self._selector.unregister(stream)
                stream.close()

    def drain(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.open and (left := deadline - time.monotonic()) > 0:
            self.pump(left)

    def close(self) -> None:
        for key in list(self._selector.get_map().values()):
            stream, sink = key.data
            if sink is None:
                stream.close()
            else:
                # A closed pipe would kill a server that a step left running for later steps.
                copy = os.fdopen(os.dup(key.fd), "rb", buffering=0)
                stream.close()
                threading.Thread(target=_discard, args=(copy,), daemon=True).start()
        self._selector.close()

    def _send(self, descriptor: int) -> bool:
        try:
            self._unsent = self._unsent[os.write(descriptor, self._unsent[:65536]) :]
        except BrokenPipeError:
            return False
        return bool(self._unsent)


def _discard(stream: IO[Any]) -> None:
    with stream, suppress(OSError):
        while stream.read(65536):
            pass
