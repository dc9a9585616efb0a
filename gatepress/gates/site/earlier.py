"""What later steps take from a `site` check, also in a run that was resumed."""

from typing import Any

from gatepress.kinds.context import StepContext


def site_evidence(step: StepContext) -> dict[str, Any]:
    """That of the last one that passed this draft. Empty if none did."""
    tree = step.site.draft.tree if step.site else None
    passed = [
        each.evidence
        for each in step.call.recorder.state.trace().steps
        if each.uses == "site" and each.result in ("pass", "warn")
    ]
    if not passed or (step.call.phase == "checks" and passed[-1].get("tree") != tree):
        return {}
    return dict(step.call.masker.unmask(passed[-1]))
