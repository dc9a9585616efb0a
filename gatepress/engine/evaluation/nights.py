"""A workflow's kept nights: its real runs that set out to draft, read from their journals."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from gatepress import files
from gatepress.engine.evaluation.rounds import Round, rounds_of
from gatepress.errors import RecordError
from gatepress.trace import backend, events, journal, store
from gatepress.trace.model import Artifact, Trace

# Keys of a plan whose run is no night of the workflow's.
_NO_NIGHT = ("dry_run", "foregone", "reverts")


class KeptNight(Struct):
    folder: Path
    start: events.RunStarted
    history: list[events.Event]
    trace: Trace
    rounds: list[Round]

    @property
    def time(self) -> str:
        return str(self.start.plan.data["time"])

    def content_of(self, artifact: Artifact) -> bytes:
        """Raises RecordError unless it is as it was saved."""
        file = store.artifact_file(self.folder, artifact.path_or_url)
        with suppress(OSError):
            if file and files.sha256_of(file) == artifact.sha256:
                return file.read_bytes()
        raise RecordError(f"Its {artifact.path_or_url} is missing or was changed.")


class LeftOut(Struct):
    run_id: str
    reason: str


def read_night(folder: Path) -> KeptNight:
    """Raises RecordError if the run is damaged."""
    trace = store.load_state(folder).trace()
    history = journal.read(folder).events
    start = history[0]
    assert isinstance(start, events.RunStarted)
    if _lost_its_end(folder, history):
        raise RecordError(f"{folder / journal.FILE_NAME} has lost its last lines.")
    is_growing = trace.outcome == "running"
    return KeptNight(folder, start, history, trace, [] if is_growing else rounds_of(history, trace))


def _lost_its_end(folder: Path, history: list[events.Event]) -> bool:
    """Such a journal reads as a crash, but `trace.json` still knows of a later ending."""
    with suppress(OSError, msgspec.MsgspecError, ValueError, RecursionError):
        shown = msgspec.json.decode((folder / store.TRACE_FILE).read_bytes(), type=Trace)
        endings = [each.time for each in history if isinstance(each, events.RunFinished)]
        return shown.finished_at not in (None, *endings)
    return False


def nights_of(project: Path, key: str) -> Iterator[KeptNight | LeftOut]:
    """Newest first, less one that is at work."""
    backend.current.refresh([key])
    for folder in store.Store(project).folders(key):
        start = journal.first_event(folder)
        if start and any(map(start.plan.data.get, _NO_NIGHT)):
            continue
        backend.current.fetch(folder)
        try:
            night = read_night(folder)
        except (RecordError, OSError) as error:
            yield LeftOut(folder.name, str(error))
        else:
            yield from [night] if night.rounds and not _had_nothing_to_do(night) else ()


def _had_nothing_to_do(night: KeptNight) -> bool:
    """It was skipped before any model was asked, as for an empty queue."""
    return night.trace.outcome == "skipped" and not any(each.spent for each in night.rounds)
