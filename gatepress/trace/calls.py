"""One attempt at one step, as the journal sees it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gatepress.trace import events
from gatepress.trace.logs import Log
from gatepress.trace.messages import Message, Role
from gatepress.trace.model import ArtifactKind, Decision, Result, Source, StateChange
from gatepress.trace.recorder import Recorder


class Call:
    def __init__(
        self,
        recorder: Recorder,
        name: str,
        phase: str,
        uses: str,
        before: str,
        *,
        reason: str | None = None,
        item: int | None = None,
    ) -> None:
        self.recorder = recorder
        self.masker = recorder.masker
        self._began = time.monotonic()
        self._start = recorder.start_call(name, phase, uses, reason, item, before)
        self._waiting_for = ""
        self.id = self._start.call_id
        self.name, self.phase, self.item = name, phase, item

    def read(self, name: str, value: Any) -> None:
        self.recorder.emit(events.Read(self.id, Source(name, value)))

    def decide(self, what: str, reason: str) -> None:
        self.recorder.emit(events.Decided(self.id, Decision(what, reason)))

    def used_skills(self, skills: list[Any]) -> None:
        self.recorder.emit(events.SkillsUsed(self.id, skills))

    def waiting(self, message: str) -> None:
        if message != self._waiting_for:
            self._waiting_for = message
            self.recorder.emit(events.CallWaiting(self.id, message))

    def say(self, role: Role, content: str, parent: Message | None, **about: Any) -> Message:
        """Add to the run's conversations."""
        message = Message(
            "", parent.id if parent else None, role, content, self.id, self.name, self.item, **about
        )
        return self.recorder.keep_message(message)

    def save(
        self,
        kind: ArtifactKind,
        name: str,
        content: bytes,
        *,
        judged_by: str | None = None,
        safe_to_share: bool = False,
    ) -> str:
        """Keep a masked copy as an artifact. Gives its path in the run's folder."""
        path = self.recorder.save_file(self.id, name, content)
        return self.link(kind, path, judged_by=judged_by, safe_to_share=safe_to_share)

    def link(
        self,
        kind: ArtifactKind,
        what: Path | str,
        *,
        judged_by: str | None = None,
        safe_to_share: bool = False,
    ) -> str:
        return self.recorder.add_artifact(
            self._start, kind, what, judged_by=judged_by, safe_to_share=safe_to_share
        )

    @contextmanager
    def log(self) -> Iterator[Log]:
        log = Log(self.recorder.artifact_path(self.id, f"{self.name}.log"), self.masker)
        try:
            yield log
        finally:
            log.close()
            self.link("log", log.path)

    def finish(self, result: Result, message: str, evidence: dict[str, Any]) -> None:
        elapsed = round((time.monotonic() - self._began) * 1000)
        change = StateChange(self._start.before, message)
        evidence = evidence or {"reason": message}
        self.recorder.emit(events.CallFinished(self.id, result, elapsed, change, evidence))
