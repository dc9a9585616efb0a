"""The drafts that runs kept, each with what the checks said of it then."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gatepress.trace import events
from gatepress.trace.model import Artifact, Result, Scope


class KeptDraft(Struct):
    """Its `verdict` is None if the checks never came to one."""

    patch: Artifact
    base: str
    files: list[str]
    judged_at: str
    gates: dict[str, Result] = {}
    verdict: Literal["pass", "fail"] | None = None


def drafts_in(history: list[events.Event]) -> Iterator[KeptDraft]:
    draft, scope = None, Scope()
    for event in history:
        match event:
            case events.ScopeChanged():
                scope = event.scope
            case events.ArtifactSaved(judged_by="checks") if event.artifact.kind == "patch":
                yield from [draft] if draft and draft.verdict else ()
                draft = KeptDraft(event.artifact, scope.base or "", scope.files, event.time)
            case _ if draft is None or draft.verdict:
                pass
            case events.StepSettled(phase="checks"):
                draft.gates |= event.verdicts
                draft.judged_at = event.time
            case events.CallStarted(name="commit" | "push", uses="git") | events.ReviewRequested():
                draft.verdict = "pass" if draft.gates else None
            case events.RepairBegun() | events.Concluded():
                # A check that lacked its tool said nothing of the draft.
                judged = event.failure and event.failure.point == "verification"
                draft.verdict = "fail" if judged and "fail" in draft.gates.values() else None
    yield from [draft] if draft and draft.verdict else ()
