"""Processes forked from one that has done its imports, so that each starts in milliseconds.

That one has no thread and no connection, which is what makes forking it safe.
"""

import os
import select
import signal
import socket
import subprocess
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress

from gatepress.process.helpers import command_of

_PULSE, _PULSE_EVERY = b"\0", 0.5
Work = Callable[[bytes, threading.Event], str]


class Fork:
    """It sends a heartbeat, and at its end a result. `unheard` is the caller's to count up."""

    def __init__(self, channel: socket.socket, data: bytes) -> None:
        self._channel, self._result, self.unheard = channel, b"", 0
        self.pid = int(channel.recv(10, socket.MSG_WAITALL) or 0)
        if not self.pid:
            raise ConnectionResetError("the process that forks runs has died")
        channel.sendall(data + b"\n")

    def fileno(self) -> int:
        return self._channel.fileno()

    def signal(self, number: int) -> None:
        with suppress(OSError):
            os.kill(self.pid, number)

    def listen(self) -> str | None:
        """When it is readable. None while it lives; then its result, or none if it crashed."""
        with suppress(OSError):
            if heard := self._channel.recv(4096):
                self._result, self.unheard = self._result + heard.replace(_PULSE, b""), 0
                return None
        self._channel.close()
        return self._result.decode()


class Forker:
    def __init__(self, module: str, env: Mapping[str, str]) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(command_of(module), stdin=theirs.fileno(), env=env)

    def wait_until_ready(self) -> bool:
        return bool(self._channel.recv(1))

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def fork(self, data: bytes) -> Fork:
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._channel, [b"."], [theirs.fileno()])
        return Fork(ours, data)

    def close(self) -> None:
        self._channel.close()
        self._process.wait()


def serve(work: Work) -> None:
    """The module's side: `work` is called in each fork, with its data and a flag for our death."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with suppress(ConnectionError), socket.socket(fileno=os.dup(0)) as parent:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        parent.sendall(b".")
        while descriptors := socket.recv_fds(parent, 1, 1)[1]:
            with socket.socket(fileno=descriptors[0]) as channel, suppress(OSError):
                if os.fork() == 0:
                    parent.close()
                    _be_fork(work, channel)


def _be_fork(work: Work, channel: socket.socket) -> None:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        channel.set_inheritable(False)
        channel.sendall(b"%10d" % os.getpid())
        data, orphaned = channel.makefile("rb").readline(), threading.Event()
        threading.Thread(target=_pulse, args=(channel, orphaned), daemon=True).start()
        result = work(data, orphaned)
        with suppress(OSError):
            channel.sendall(result.encode())
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _pulse(channel: socket.socket, orphaned: threading.Event) -> None:
    with suppress(OSError):
        while not select.select([channel], [], [], _PULSE_EVERY)[0]:
            channel.sendall(_PULSE)
    orphaned.set()
