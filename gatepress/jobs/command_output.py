"""The JSON object that a command may write to `$GATEPRESS_OUTPUT`: its outputs and its account."""

from pathlib import Path
from typing import Any

import msgspec

from gatepress.errors import BadValue
from gatepress.files import MIB
from gatepress.kinds.base import Verdict
from gatepress.kinds.context import OUTPUT_LIMIT, StepContext
from gatepress.text.decoding import decode
from gatepress.text.yaml_nodes import is_too_deep
from gatepress.trace.model import ArtifactKind, Decision, Result, Source

ARTIFACT_LIMIT = 20 * MIB


class _Artifact(msgspec.Struct):
    path: str | None = None
    url: str | None = None
    path_or_url: str | None = None
    kind: ArtifactKind | None = None
    safe_to_share: bool = False


class _Account(msgspec.Struct):
    skip: str | bool | None = None
    result: Result | None = None
    reason: str | None = None
    sources: list[Source | str] | None = None
    decisions: list[Decision | str] | None = None
    artifacts: list[_Artifact | str] | None = None
    skills: list[Any] | None = None
    usage: dict[str, Any] | None = None


def read_output(path: Path, verdict: Verdict, step: StepContext) -> Verdict:
    outputs = _load(path)
    try:
        account = msgspec.convert(outputs, _Account)
    except msgspec.ValidationError as error:
        raise BadValue(
            f"$GATEPRESS_OUTPUT has a reserved key of the wrong form: {error}.",
            "skip, result, reason, sources, decisions, artifacts, skills and usage have fixed "
            "meanings; correct the value, or use another key.",
        ) from None
    _record(account, step)
    verdict.outputs = outputs
    if account.usage:
        verdict.evidence["usage"] = account.usage
    if account.result or account.reason:
        verdict.result = account.result or "pass"
        verdict.message = account.reason or f'The command reported "{account.result}".'
        verdict.condemns = verdict.result == "fail"
        verdict.remedy = "Mend what the command reports, and run again."
        verdict.evidence["reported"] = {"result": verdict.result, "reason": account.reason}
    if account.skip and not verdict.stops:
        reason = account.skip if isinstance(account.skip, str) else "The command asked to skip."
        verdict.result, verdict.message, verdict.end_run = "skipped", reason, True
    return verdict


def _load(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    if path.stat().st_size > OUTPUT_LIMIT:
        raise BadValue(
            "$GATEPRESS_OUTPUT is larger than the limit of 5 MiB.",
            "Write large results to a file, and give its path.",
        )
    try:
        text = decode(path.read_bytes())
        outputs = msgspec.json.decode(text) if text.strip() else {}
    except (BadValue, msgspec.DecodeError, RecursionError) as error:
        cause = error.message.rstrip(".") if isinstance(error, BadValue) else error
        raise BadValue(
            f"$GATEPRESS_OUTPUT is not valid JSON: {cause}.", "Write one JSON object to it."
        ) from None
    if not isinstance(outputs, dict):
        raise BadValue("$GATEPRESS_OUTPUT is not a JSON object.", 'Wrap it: {"items": …}.')
    if is_too_deep(outputs):
        raise BadValue("$GATEPRESS_OUTPUT nests deeper than the limit of 50.", "Flatten it.")
    return outputs


def _record(account: _Account, step: StepContext) -> None:
    call = step.call
    for source in account.sources or ():
        source = Source(call.name, source) if isinstance(source, str) else source
        call.read(source.name, source.value)
    for decision in account.decisions or ():
        decision = Decision(decision) if isinstance(decision, str) else decision
        call.decide(decision.what, decision.reason or f"Reported by {call.name}.")
    if account.skills:
        call.used_skills(account.skills)
    for artifact in account.artifacts or ():
        _keep(_Artifact(artifact) if isinstance(artifact, str) else artifact, step)


def _keep(artifact: _Artifact, step: StepContext) -> None:
    where = artifact.path or artifact.url or artifact.path_or_url or ""
    if where.startswith(("http://", "https://")):
        step.call.link(artifact.kind or "url", where, safe_to_share=artifact.safe_to_share)
        return
    path = step.path(where.removeprefix(f"{step.root}/") or ".")
    if not path.is_file() or path.stat().st_size > ARTIFACT_LIMIT:
        raise BadValue(
            f'$GATEPRESS_OUTPUT names the artifact "{where}", which is not a file in the site '
            "within the limit of 20 MiB.",
            'Give each artifact a "path" from the site\'s root, or a "url".',
        )
    kind = artifact.kind or "report"
    step.call.save(kind, path.name, path.read_bytes(), safe_to_share=artifact.safe_to_share)
