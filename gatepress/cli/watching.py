"""A run's progress on stderr: live on a terminal, and plain lines anywhere else."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from gatepress.cli import output
from gatepress.cli.concluding import print_ending
from gatepress.text.durations import format_duration
from gatepress.text.wording import printable, shortened
from gatepress.trace import events
from gatepress.trace.model import Trace

NAME_WIDTH = 14


def label(name: str, item: int | None, attempt: int = 1) -> str:
    return name + ("" if item is None else f"[{item}]") + (f" #{attempt}" if attempt > 1 else "")


class PlainWatcher:
    def __init__(self, on_end: Callable[[Trace], None]) -> None:
        self._on_end = on_end
        self.running: dict[str, events.CallStarted] = {}

    def ended(self, trace: Trace) -> None:
        self._on_end(trace)

    def notice(self, message: str) -> None:
        self.print(printable(message))

    def print(self, styled: str) -> None:
        output.emit(styled, to_stderr=True)

    def event(self, event: events.Event) -> None:
        match event:
            case events.RunStarted():
                kind = "dry run" if event.dry_run else "run"
                self.notice(f"{event.workflow_key}: {kind} {event.run_id}")
            case events.RunResumed():
                self.notice(f"{event.workflow_key}: taking up run {event.run_id}")
            case events.RepairBegun():
                self.notice(f"Sending the draft back to {', '.join(event.steps)}.")
            case events.CallStarted():
                self.running[event.call_id] = event
            case events.CallWaiting():
                self.waiting(self.running[event.call_id], event.message)
            case events.CallFinished():
                self.finished(self.running.pop(event.call_id), event)

    def waiting(self, call: events.CallStarted, message: str) -> None:
        self._line("waiting", call, "", message)

    def finished(self, call: events.CallStarted, end: events.CallFinished) -> None:
        took = "" if end.result == "skipped" else format_duration(end.duration_ms / 1000)
        self._line(end.result, call, took, end.state_change.after)
        if end.result in ("fail", "inconclusive") and call.uses != "git":
            tail = str(end.evidence.get("output_tail") or "").splitlines()
            for line in tail[-10:] if len(tail) > 1 else ():
                self.print(printable(f"    | {line}"))

    def _line(self, word: str, call: events.CallStarted, took: str, message: str) -> None:
        name = label(call.name, call.item, call.attempt).ljust(NAME_WIDTH)
        rest = printable(f"{name} {took:>6}  {shortened(message, 400)}")
        self.print(f"  {output.painted(word, 7)} {rest}")


@contextmanager
def watch(project: Path, *, endings_to_stderr: bool) -> Iterator[PlainWatcher]:
    on_end = partial(print_ending, project=project, to_stderr=endings_to_stderr)
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if not on_terminal or os.environ.get("CI") or os.environ.get("TERM") == "dumb":
        yield PlainWatcher(on_end)
        return
    from gatepress.cli.live import LiveWatcher

    with LiveWatcher(on_end) as watcher:
        yield watcher
