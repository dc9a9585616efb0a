"""Renders one of the project's templates into the site."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from gatepress.errors import Fault
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import StepContext
from gatepress.kinds.options import Destination, TemplateFile, doc
from gatepress.text.front_matter import read_post


class Template(Kind, kw_only=True):
    """Renders a Jinja template into a file of the site, as UTF-8 with LF line ends."""

    template: Annotated[TemplateFile, doc("The template, relative to the workflow file.")]
    to: Annotated[Destination, doc("The file to write. Its folders are created.")]
    overwrite: Annotated[bool, doc("Whether a file that exists may be replaced.")] = False

    gives: ClassVar[Mapping[str, str]] = {
        "path": "The file that was written.",
        "title": "From its front matter, or else its first heading.",
    }

    def run(self, step: StepContext) -> Verdict:
        evidence: dict[str, object] = {"template": self.template, "path": self.to}
        if step.path(self.to).exists() and not self.overwrite:
            raise Fault(
                f"{self.to} already exists.",
                "Make `to` name a new file on each run, or set `overwrite: true`.",
                evidence=evidence,
            )
        text = step.render_file(self.template)
        evidence["bytes"] = step.write(self.to, text)
        outputs = {"path": self.to, "title": read_post(text).title}
        return Verdict("pass", f"Wrote {self.to}.", evidence | outputs, outputs)
