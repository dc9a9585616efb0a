"""`eval --export`: where the data set is written, so that no file is lost to it."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gatepress.cli import output
from gatepress.engine.evaluation import dataset
from gatepress.engine.evaluation.nights import LeftOut
from gatepress.errors import BadArgument, GatepressError
from gatepress.process.stop import stop_on_signals
from gatepress.text.wording import counted
from gatepress.trace import store
from gatepress.workflow.loader import Project


def export(project: Project, key: str, target: str, most: int | None, as_json: bool) -> int:
    traces = store.Store(project.folder)
    if key not in traces.workflow_keys():  # The runs of one that has left the file still count.
        project.workflow(key)
    count, left_out = 0, []
    with _opened(target, traces.root) as stream, stop_on_signals() as stop:
        for line in dataset.lines_of(project.folder, key, project.secret_names, stop):
            if isinstance(line, LeftOut):
                output.say(f"Run {line.run_id} is left out: {line.reason}", to_stderr=True)
                left_out.append(line)
                continue
            stream.write(line)
            if (count := count + 1) == most:
                break
        if not count:
            raise GatepressError(
                f"{key} has no kept night{' that can be read' * bool(left_out)}.",
                "Nothing was written.",
            )
    if as_json:
        document = {"workflow_key": key, "file": target, "nights": count, "left_out": left_out}
        output.print_json(document)
    else:
        output.say(f"Wrote {counted(count, 'night')} of {key} to {_place(target)}.", to_stderr=True)
    return 0


def _place(target: str) -> str:
    return "stdout" if target == "-" else target


@contextmanager
def _opened(target: str, traces: Path) -> Iterator[BinaryIO]:
    """A file takes its place only when it is whole."""
    try:
        if target == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif os.path.exists(target) and not (os.path.isfile(target) or os.path.isdir(target)):
            with open(target, "wb") as stream:  # A pipe or a device.
                yield stream
        else:
            with _replacing(_checked(target, traces)) as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GatepressError(
            f"{_place(target)} cannot be written: {error.strerror}.",
            "Check its folder's permissions and the free disk space, or name another file.",
        ) from None


def _checked(target: str, traces: Path) -> Path:
    file, cause = Path(os.path.realpath(target)), None
    if file.is_dir() or target.endswith(os.sep):
        cause = "names a folder"
    elif not file.parent.is_dir():
        cause = "is in a folder that does not exist"
    elif file.is_relative_to(os.path.realpath(traces)):
        cause = "is among the traces"
    elif not os.access(file if file.exists() else file.parent, os.W_OK):
        cause = "may not be written"
    elif file.exists():
        with file.open("rb") as stream:
            if (first := stream.readline()) and not dataset.is_line(first):
                cause = "exists, and is not an earlier export"
    if cause:
        raise BadArgument("export", f'"{target}" {cause}.', "Name another file, or - for stdout.")
    return file


@contextmanager
def _replacing(file: Path) -> Iterator[BinaryIO]:
    partial = file.with_name(f".export-{os.urandom(4).hex()}.partial")
    try:
        with partial.open("xb") as stream:
            if file.exists():
                shutil.copymode(file, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
