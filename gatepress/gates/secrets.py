"""No secret's value goes into the commit."""

from gatepress.git.changes import Change
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import StepContext
from gatepress.text.wording import listed


class Secrets(Kind):
    """Fails when added text, a binary file, a file's name, the message or the author holds the
    value of a secret, as masking would know it. It knows only those that the file names."""

    def run(self, step: StepContext) -> Verdict:
        site, masker = step.site, step.call.masker
        assert site
        leaks = [f"{name} in the commit message" for name in masker.found_in(site.message)]
        leaks += [f"{name} in the author" for name in masker.found_in(site.author or "")]
        for change in site.draft.changes if masker.names else ():
            if change.action != "delete":
                leaks += [f"{name} in {change.path}" for name in self._found_in(change, step)]
        evidence = {"tree": site.draft.tree, "looked_for": masker.names, "found": leaks}
        if leaks:
            remedy = "Keep the secret out of the draft, and rotate it if it went anywhere else."
            return Verdict("fail", f"Found the value of {listed(leaks)}.", evidence, remedy=remedy)
        if not masker.names:
            return Verdict("pass", "No secret is set, so there was none to look for.", evidence)
        return Verdict("pass", f"No value of {listed(masker.names)} is in the change.", evidence)

    def _found_in(self, change: Change, step: StepContext) -> list[str]:
        masker = step.call.masker
        added = "\n".join(line for _, line in change.added_lines())
        found = masker.found_in(f"{change.path}\n{added}")
        in_lfs = "oid sha256:" in added
        if change.is_file and (change.is_binary or in_lfs):
            found += masker.found_in_file((step.root / change.path).read_bytes())
        return sorted(set(found))
