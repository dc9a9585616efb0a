"""What reviewers keep asking for, and keep doing themselves."""

from collections.abc import Iterator

from gatepress.files import MIB
from gatepress.history import edits, feedback
from gatepress.history.nights import artifact_of, events_of
from gatepress.history.observations import Observation, mark, quotation
from gatepress.trace import events
from gatepress.trace.model import Trace

_CHANGE = "Promote this, or say it in the prompt, and spare the reviewer."


def observations_of(trace: Trace) -> Iterator[Observation]:
    """From the journal, since any command can report a decision that reads like a reviewer's."""
    if not any(each.what.startswith(("Rejected by", "Edited by")) for each in trace.decisions):
        return
    journal = events_of(trace)
    for event in journal:
        if isinstance(event, events.Reviewed) and event.feedback:
            yield from _of_feedback(trace, event.feedback)
    for number, (copy, after) in enumerate(_edits(journal)):
        before = artifact_of(trace, copy, MIB)
        for change in edits.between(before, after) if before else ():
            yield _of_change(trace, change, number)


def _of_feedback(trace: Trace, words: str) -> Iterator[Observation]:
    for remark, gist in feedback.remarks_in(words):
        said = quotation(remark)
        text = f"a reviewer asked for the same thing, lately as: {said}"
        rule = f"Reviewers have sent drafts back with this remark, so heed it at once: {said}"
        yield Observation("feedback", mark(trace, "feedback", gist), text, _CHANGE, rule, gist=gist)


def _edits(journal: list[events.Event]) -> Iterator[tuple[str, str]]:
    """For each file of each draft: the saved copy that the drafter wrote, and the text that the
    reviewer left. An edit that the checks refused does not count."""
    copies: dict[str, str] = {}
    edited: dict[str, tuple[str, str]] = {}
    pending: events.Edited | None = None
    first = ""
    for event in journal:
        match event:
            case events.ArtifactSaved() if event.copy_of and not pending:
                copies[event.copy_of] = event.artifact.path_or_url
            case events.Edited():
                pending = event
                first = (
                    edited[event.path][0] if event.path in edited else copies.get(event.path, "")
                )
            case events.ReviewRequested() if pending:
                edited[pending.path], pending = (first, pending.text), None
            case events.EditRefused():
                pending = None
            case events.RepairBegun():
                yield from edited.values()
                edited = {}
    yield from edited.values()


def _of_change(trace: Trace, change: edits.Change, number: int) -> Observation:
    old, new = quotation(change.old), quotation(change.new)
    if change.what == "deleted":
        text = f"a reviewer deleted the same sentence: {old}"
        rule = f"Leave out this sentence, which reviewers delete: {old}"
    elif change.what == "added":
        text = f"a reviewer added the same sentence: {new}"
        rule = f"Include this sentence, which reviewers add: {new}"
    else:
        instead = f", lately for {new}" * bool(change.new)
        text = f"a reviewer took out {old}{instead}."
        rule = f"Do not write {old}. Reviewers take it out{instead}."
    return Observation(
        "edit",
        mark(trace, "edit", change.what, change.key),
        text,
        _CHANGE,
        rule,
        place=f"{number} {change.place}",
    )
