"""The terminal's view of a run: finished steps scroll by, and running ones tick below them."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from gatepress.cli.progress import NAME_WIDTH, PlainProgress, label
from gatepress.engine.notices import Progress
from gatepress.text.durations import format_duration
from gatepress.text.wording import printable, shortened
from gatepress.trace import events
from gatepress.trace.model import ToolCall, Trace

_SPINNER = "|/-\\"


class LiveProgress(PlainProgress):
    def __init__(self, on_end: Callable[[Trace], None]) -> None:
        super().__init__(on_end)
        self._rows: dict[str, tuple[str, float, str]] = {}
        self._live = Live(
            console=Console(stderr=True),
            get_renderable=self._draw,
            refresh_per_second=8,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._live.stop()

    def print(self, styled: str) -> None:
        with suppress(OSError):
            self._live.console.print(Text.from_ansi(styled), soft_wrap=True)

    def __call__(self, event: Progress) -> None:
        if isinstance(event, events.CallStarted):
            name = label(event.name, event.item, event.attempt)
            self._rows[event.call_id] = (name, time.monotonic(), event.reason or "")
        elif isinstance(event, events.CallFinished):
            self._rows.pop(event.call_id, None)
            with suppress(OSError):
                self._live.refresh()
        super().__call__(event)

    def waiting(self, call: events.CallStarted, message: str) -> None:
        name, began, _ = self._rows[call.call_id]
        self._rows[call.call_id] = (name, began, message)

    def tool_call(self, call: events.CallStarted, tool: ToolCall) -> None:
        self.waiting(call, "" if tool.is_over else tool.in_words)
        super().tool_call(call, tool)

    def _draw(self) -> Group:
        now, lines = time.monotonic(), []
        for name, began, message in list(self._rows.values()):
            elapsed = format_duration(max(round(now - began, 1), 0.1))
            rest = printable(f"{name.ljust(NAME_WIDTH)} {elapsed:>6}  {shortened(message)}")
            spinner = (f"  {_SPINNER[int(now * 8) % len(_SPINNER)]:<7} ", "cyan")
            lines.append(Text.assemble(spinner, rest, no_wrap=True, overflow="ellipsis"))
        return Group(*lines)
