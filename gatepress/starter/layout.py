"""Creates a project's files for the detected site. Nothing that exists is replaced."""

import os
import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import jinja2

from gatepress import files
from gatepress.errors import UsageError
from gatepress.starter.drafters import PROMPT, Drafter
from gatepress.starter.findings import Findings
from gatepress.text.front_matter_edits import yaml_value
from gatepress.text.wording import printable

# These build a post whatever its date.
_SHOW_FUTURE = ("Eleventy", "MkDocs", "Pelican", "Next.js")


def refuse_existing(file: Path) -> None:
    if os.path.lexists(file):
        raise UsageError(
            f"{file} already exists, and `init` overwrites nothing.", "Name another with --file."
        )


def create_project(file: Path, found: Findings, drafter: Drafter) -> list[Path]:
    """Returns the paths that it created."""
    project, made = file.absolute().parent, [file]
    try:
        project.mkdir(parents=True, exist_ok=True)
        text = _render("workflows.yaml.j2", found, drafter, project.resolve())
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
        for name in ("jobs", "gates", "traces"):
            with suppress(FileExistsError):
                (project / name).mkdir()
                made.append(file.with_name(name))
        if drafter.name != "queue":
            with (
                suppress(FileExistsError),
                (project / PROMPT).open("x", encoding="utf-8") as stream,
            ):
                stream.write(_render("post.md.j2", found, drafter, project))
                made.append(file.parent / PROMPT)
        if file.with_name("traces") in made:
            files.make_ignored_folder(project / "traces")
    except OSError as error:
        raise UsageError(
            f"{files.describe(error)}.", "Name a file that can be written with --file."
        ) from None
    return made


def _render(template: str, found: Findings, drafter: Drafter, project: Path) -> str:
    # The workflow's own expressions use Jinja's usual delimiters.
    environment = jinja2.Environment(
        "[%",
        "%]",
        "[[",
        "]]",
        "[#",
        "#]",
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"quoted": yaml_value, "value": _value, "line": _line, "inert": _inert}
    generator, folder = found.generator, found.site.folder
    address = _line(generator.address).rstrip("/") if generator and generator.address else None
    where = f", built: {_value(found.output)}" if found.output else ""
    return environment.from_string(Path(__file__).with_name(template).read_text()).render(
        found=found,
        drafter=drafter,
        prompt=PROMPT,
        repo=os.path.relpath(found.site.root, project),
        cwd=f", cwd: {_value(folder)}" if folder else "",
        address=address or "https://example.com",
        where=where + (f", base_url: {_value(address)}" if address else ""),
        shows_future=generator and generator.name in _SHOW_FUTURE,
        has_pillow=find_spec("PIL") is not None,
    )


def _inert(text: str) -> str:
    """A folder's name is never an expression."""
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)


def _value(text: str) -> str:
    text = _inert(text)
    is_plain = re.fullmatch(r"[\w./][\w ./-]*(?<! )", text) and text.lower() != "null"
    return text if is_plain else yaml_value(text)


def _line(text: str) -> str:
    return " ".join(printable(text).split())
