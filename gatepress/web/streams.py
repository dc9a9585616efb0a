"""A run's journal as server-sent events, whichever process writes it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path

from gatepress.errors import GatepressError
from gatepress.trace import backend, journal

_POLL_INTERVAL = 0.02
_HEARTBEAT = 15.0
_AT_ONCE = 100


class _Tail:
    """One reader of the file for all of its watchers. Each takes lines at its own pace."""

    def __init__(self, folder: Path) -> None:
        self.frames: list[bytes] = []
        self.watchers, self.ended = 0, False
        self.grown = asyncio.Event()
        self._folder, self._read = folder, 0

    async def follow(self, is_closing: Callable[[], bool]) -> None:
        try:
            with suppress(OSError, GatepressError):  # The run is pruned, or the database away.
                while self.watchers and not is_closing():
                    # Asked first, so that a writer's last lines are read after it has gone.
                    alive = await self._is_alive()
                    self._take_new()
                    if not alive:
                        break
                    await asyncio.sleep(_POLL_INTERVAL)
        finally:
            self.ended = True
            self.grown.set()

    async def _is_alive(self) -> bool:
        if backend.current.is_shared:  # The database may be slow to answer.
            return await asyncio.to_thread(journal.has_writer, self._folder)
        return journal.has_writer(self._folder)

    def _take_new(self) -> None:
        with (self._folder / journal.FILE_NAME).open("rb") as stream:
            stream.seek(self._read)
            *lines, _ = stream.read().split(b"\n")
        for line in lines:
            self._read += len(line) + 1
            self.frames.append(b"id: %d\ndata: %s\n\n" % (len(self.frames) + 1, line))
        if lines:
            woken, self.grown = self.grown, asyncio.Event()
            woken.set()


class Streams:
    def __init__(self) -> None:
        self.is_closing: Callable[[], bool] = lambda: False
        self._tails: dict[Path, _Tail] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def events(self, folder: Path, after: int) -> AsyncIterator[bytes]:
        tail = self._joined(folder)
        try:
            spoke = time.monotonic()
            while not tail.ended or after < len(tail.frames):
                if frames := tail.frames[after : after + _AT_ONCE]:
                    after, spoke = after + len(frames), time.monotonic()
                    yield b"".join(frames)
                    continue
                with suppress(TimeoutError):
                    async with asyncio.timeout(_HEARTBEAT):
                        await tail.grown.wait()
                if time.monotonic() - spoke >= _HEARTBEAT:  # Or a proxy would hang up.
                    spoke = time.monotonic()
                    yield b": still running\n\n"
        finally:
            tail.watchers -= 1

    def _joined(self, folder: Path) -> _Tail:
        self._tails = {key: tail for key, tail in self._tails.items() if not tail.ended}
        if folder not in self._tails:
            self._tails[folder] = _Tail(folder)
            self._tasks.add(
                task := asyncio.create_task(self._tails[folder].follow(self.is_closing))
            )
            task.add_done_callback(self._tasks.discard)
        self._tails[folder].watchers += 1
        return self._tails[folder]
