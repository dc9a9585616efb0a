"""No secret's value goes into the commit."""

from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import StepContext
from gatepress.kinds.credentials import added_text
from gatepress.text.secret_values import as_read
from gatepress.text.wording import listed

_ROTATE = "Keep the secret out of the draft, and rotate it if it went anywhere else."


class Secrets(Kind):
    """Fails when added text, a binary file, a file's name, the message or the author holds a
    [secret](workflows.md#secrets), or a credential of a well-known shape that
    `commit.allow_credentials` does not name. It reads them with their escapes undone."""

    def run(self, step: StepContext) -> Verdict:
        site, masker = step.site, step.call.masker
        assert site
        texts = {"the commit message": site.message, "the author": site.author or ""}
        drafted = [each for each in site.draft.changes if each.action != "delete"]
        texts |= {each.path: added_text(site.draft, each) for each in drafted}
        credentials = site.credentials_in(texts)
        leaks = [
            f"{name} in {place}"
            for place, text in (texts.items() if masker.declared else ())
            for name in masker.found_in(f"{text}\n{as_read(text)}")
            if name in masker.declared
        ]
        shapes = list(dict.fromkeys(f"{each.rule} in {place}" for place, each in credentials))
        evidence = {"tree": site.draft.tree, "looked_for": masker.declared}
        evidence |= {"found": leaks, "credentials": shapes}
        if leaks:
            return Verdict("fail", f"Found the value of {listed(leaks)}.", evidence, remedy=_ROTATE)
        if shapes:
            remedy = f"{_ROTATE} If it is only an example, add it to commit.allow_credentials."
            return Verdict(
                "fail", f"Found a credential: {listed(shapes)}.", evidence, remedy=remedy
            )
        values = f" No value of {listed(masker.declared)} is in it." * bool(masker.declared)
        return Verdict("pass", f"The change has no credential of a known shape.{values}", evidence)
