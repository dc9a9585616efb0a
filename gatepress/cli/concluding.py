"""The lines that close a run."""

from pathlib import Path

import click

from gatepress.cli import output
from gatepress.text.wording import printable
from gatepress.trace.model import Trace
from gatepress.trace.store import Store


def print_ending(trace: Trace, project: Path, *, to_stderr: bool) -> None:
    folder = Store(project).root / trace.workflow_key / trace.run_id
    lines = []
    patches = [artifact for artifact in trace.artifacts if artifact.kind == "patch"]
    if trace.dry_run and patches:
        lines += ["", *diff_lines(folder / patches[-1].path_or_url), ""]
    for step in trace.steps if trace.dry_run else ():
        urls = step.evidence.get("urls", []) if step.phase == "probes" else []
        lines += [printable(f"would probe: {url}") for url in urls]
    lines.append(f"{output.painted(trace.outcome)}: {printable(trace.summary)}")
    if trace.failure:
        lines.append(printable(f"next: {trace.failure.next}"))
    lines += [
        printable(f"lesson {each.id}: {each.text}")
        for each in trace.lessons
        if each.kind != "dirty"
    ]
    shown = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    lines.append(printable(f"trace: {shown}"))
    output.emit("\n".join(lines), to_stderr=to_stderr)


def diff_lines(patch: Path) -> list[str]:
    lines, binary = [], False
    for line in printable(patch.read_text(errors="replace")).splitlines():
        if line == "GIT binary patch":
            lines.append("(binary)")
        binary = line == "GIT binary patch" or (binary and not line.startswith("diff --git "))
        if not binary:
            lines.append(
                click.style(line, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))
            )
    return lines
