"""Gatepress's own modules as separate processes, whose memory and crashes are their own."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress


def command_of(module: str, *args: str) -> list[str]:
    # -P keeps a folder of the project's, such as `git/`, from being imported in a library's place.
    return [sys.executable, "-P", "-X", "utf8", "-m", module, *args]


def output_of(module: str, *args: str) -> bytes | None:
    """What the module prints, or None if it fails."""
    with suppress(OSError):
        done = subprocess.run(
            command_of(module, *args),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,
            check=False,
        )
        if done.returncode == 0:
            return done.stdout
    return None


class Helper:
    """Starts at once, says when it has loaded, and then waits for its one input on stdin."""

    def __init__(
        self,
        module: str,
        on_ready: "Callable[[Helper], None]",
        on_exit: "Callable[[Helper, int], None]",
    ) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(command_of(module), stdin=theirs.fileno())
        threading.Thread(target=self._watch, args=(on_ready, on_exit), daemon=True).start()

    def _watch(
        self, on_ready: "Callable[[Helper], None]", on_exit: "Callable[[Helper, int], None]"
    ) -> None:
        with suppress(OSError):
            if self._channel.recv(1):
                on_ready(self)
        on_exit(self, self._process.wait())

    def give(self, data: bytes) -> None:
        """An empty input makes it exit. If it has died, its exit is reported as usual."""
        with suppress(OSError), self._channel:
            self._channel.sendall(data)
            self._channel.shutdown(socket.SHUT_WR)

    def signal(self, number: int) -> None:
        self._process.send_signal(number)


def await_input() -> bytes:
    """The helper's side."""
    with suppress(OSError), socket.fromfd(0, socket.AF_UNIX, socket.SOCK_STREAM) as channel:
        channel.sendall(b".")
        return b"".join(iter(lambda: channel.recv(65536), b""))
    return b""


class Detached:
    """A module in a session of its own, which takes one line and answers with one, by `reply`."""

    def __init__(self, module: str, data: bytes) -> None:
        self._process = process = subprocess.Popen(
            command_of(module),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert process.stdin
        assert process.stdout
        self._stdin = process.stdin
        with suppress(BrokenPipeError):
            self._stdin.write(data + b"\n")
            self._stdin.flush()
        with process.stdout:
            self.answer: bytes = process.stdout.readline()
        self._reaper = threading.Thread(target=self._reap, daemon=True)
        self._reaper.start()

    def terminate(self) -> None:
        """It sees its stdin end, as it would if we died."""
        with suppress(OSError):
            self._stdin.close()
        self._reaper.join(5)

    def _reap(self) -> None:
        self._process.wait()
        with suppress(OSError):
            self._stdin.close()


def reply(answer: bytes) -> None:
    """The detached module's side. Nobody reads what it prints after this."""
    with suppress(OSError):
        os.write(1, answer + b"\n")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
