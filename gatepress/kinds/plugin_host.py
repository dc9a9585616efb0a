"""Holds a plug-in to what a built-in does by itself: its deadline, its log, and plain data."""

import os
import sys
import threading
import time
import traceback
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from gatepress.errors import Fault, RecordError, Stopped
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import OUTPUT_LIMIT, StepContext
from gatepress.process import children
from gatepress.text.durations import format_duration
from gatepress.text.wording import sentence
from gatepress.trace.model import Result

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_SIDE_EFFECTS = ("open", "os.", "shutil.", "subprocess.", "sqlite3.")
_thread = threading.local()
_diverting = threading.Lock()


def described(error: BaseException) -> str:
    """The error, and the last line of the plug-in's that led to it."""
    if isinstance(error, SyntaxError) and error.lineno:
        return sentence(f"line {error.lineno}: SyntaxError: {error.msg}")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((_OURS, "<")) and "importlib" not in frame.filename
    ]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    if not own:
        return sentence(str(error))
    return sentence(f"line {own[-1].lineno}: {type(error).__name__}: {error}".removesuffix(": "))


def guarded(kind: type[Kind], label: str, origin: dict[str, str]) -> type[Kind]:
    def run(self: Kind, step: StepContext) -> Verdict:
        with step.call.log() as log:

            def work() -> Verdict:
                with printing_to(log.write):
                    return _verdict(lambda: kind.run(self, step), label)

            threads, began = set(threading.enumerate()), time.time()
            try:
                verdict = step.children.stop.call(work, step.time_left)
            except TimeoutError:
                # Among checks, the other new threads may be a neighbour's, and no file is drafted.
                if step.call.phase in ("setup", "draft"):
                    _disarm(set(threading.enumerate()) - threads)
                    children.end_own_children(began)
                late = f"The plug-in {label} timed out after {format_duration(step.timeout)}."
                verdict = Verdict(
                    "fail",
                    late,
                    {"timed_out": True},
                    remedy="Raise the step's `timeout`.",
                    recoverability="safe_to_retry",
                )
        verdict.evidence = verdict.evidence | {"plugin": origin}
        return verdict

    return type(
        kind.__name__, (kind,), {"run": run, "__doc__": kind.__doc__, "__module__": kind.__module__}
    )


def _disarm(threads: set[threading.Thread]) -> None:
    """Python cannot end a thread, but it can refuse it every file and process from now on."""

    def refuse(event: str, _: object) -> None:
        if event.startswith(_SIDE_EFFECTS) and threading.current_thread() in threads:
            raise SystemExit

    sys.addaudithook(refuse)


def _verdict(work: Callable[[], object], label: str) -> Verdict:
    try:
        return _plain(work(), label)
    except Fault as fault:
        return Verdict.of(fault)
    except RecordError:
        raise
    except Stopped:
        return Verdict("inconclusive", "The run was stopped.")
    except BaseException as error:
        return Verdict(
            "fail",
            f"The plug-in {label} raised an error: {described(error)}",
            {"traceback": "".join(traceback.format_exception(error))},
            remedy="Fix the plug-in; the step's evidence has the traceback.",
            point="tool_execution",
        )


def _plain(verdict: object, label: str) -> Verdict:
    try:
        if not isinstance(verdict, Verdict):
            raise TypeError(f"it is {type(verdict).__name__}, not a Verdict")
        if verdict.result not in typing.get_args(Result):
            raise TypeError(f"{verdict.result!r} is none of {', '.join(typing.get_args(Result))}")
        encoded = msgspec.json.encode(verdict, enc_hook=os.fspath)
        if len(encoded) > OUTPUT_LIMIT:
            raise TypeError("it is larger than the limit of 5 MiB")
        return msgspec.json.decode(encoded, type=Verdict)
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise Fault(
            f"What the plug-in {label} returned cannot be used: {error}.",
            'Return Verdict("pass", "What was found."), with plain data in it.',
            point="tool_execution",
            evidence={"traceback": "".join(traceback.format_exception(error))},
        ) from None


class _Diverted:
    """A stream whose writes from a plug-in's thread go to its log, masked."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: Any) -> Any:
        if (sink := getattr(_thread, "sink", None)) is None:
            return self._stream.write(text)
        sink(text.encode(errors="replace"))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def printing_to(sink: Callable[[bytes], None]) -> Iterator[None]:
    with _diverting:
        for name in ("stdout", "stderr"):
            if (stream := getattr(sys, name)) and not isinstance(stream, _Diverted):
                setattr(sys, name, _Diverted(stream))
    _thread.sink = sink
    try:
        yield
    finally:
        _thread.sink = None
