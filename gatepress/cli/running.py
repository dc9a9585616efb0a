"""`run`, which is also installed as `run-workflow`."""

from collections.abc import Iterable
from pathlib import Path

import click

from gatepress import files
from gatepress.cli import output, watching
from gatepress.engine import endings, runner
from gatepress.engine.plan import Plan, check_plans, make_plan
from gatepress.errors import UsageError
from gatepress.process.stopping import Stop, stop_on_signals
from gatepress.text.wording import listed, printable
from gatepress.trace.model import Trace
from gatepress.trace.store import Store
from gatepress.workflow import loader

_BEST_TO_WORST = (0, 4, 1, 3)


@click.command()
@click.argument("key", required=False)
@click.option("--all", "everything", is_flag=True, help="Run every workflow, in the file's order.")
@click.option("--var", "assignments", multiple=True, metavar="K=V", help="Set a variable.")
@click.option("--repo", type=Path, metavar="PATH", help="Use this checkout in place of `repo`'s.")
@click.option("--dry-run", is_flag=True, help="Stop after the commit's hooks; push nothing.")
@click.option("--base", metavar="REF", help="Dry-run from this commit of the checkout, offline.")
@click.option("--skip", multiple=True, metavar="STEP", help="Leave a step out of a dry run.")
@click.option("--junit", type=Path, metavar="FILE", help="Also write a JUnit XML report.")
@output.common_options
def run(
    key: str | None,
    everything: bool,
    assignments: tuple[str, ...],
    repo: Path | None,
    dry_run: bool,
    base: str | None,
    skip: tuple[str, ...],
    junit: Path | None,
    file: Path,
    as_json: bool,
) -> int:
    """Run the workflow KEY once: draft, check, commit, push, await the deploy, probe."""
    project = loader.load(file)
    if bool(key) == everything:
        known = listed(list(project.workflows), 10)
        raise UsageError("Name one workflow, or give --all.", f"{file} has: {known}.")
    variables = _variables(assignments)
    plans = [
        make_plan(
            project, each, variables=variables, dry_run=dry_run, repo=repo, base=base, skip=skip
        )
        for each in ([key] if key else project.workflows)
    ]
    check_plans(plans)
    if junit:
        _write_report(junit, b"")
    traces: list[Trace] = []
    with stop_on_signals() as stop:
        for plan in plans:
            if not stop.signal or not traces:
                traces.append(carry_out(plan, stop, quiet=as_json))
        if junit:
            from gatepress.cli.junit import report

            _write_report(junit, report(traces), fatal=False)
        if as_json:
            output.print_json(traces if everything else traces[0])
    code = worst_code(endings.exit_code(trace, stop.signal) for trace in traces)
    return 128 + stop.signal if stop.signal and len(traces) < len(plans) else code


def carry_out(plan: Plan, stop: Stop, *, quiet: bool) -> Trace:
    with watching.watch() as watcher:
        trace = runner.start(plan, stop, watcher)
    print_ending(trace, plan.project, to_stderr=quiet)
    return trace


def worst_code(codes: Iterable[int]) -> int:
    return max(codes, key=lambda code: _BEST_TO_WORST.index(code) if code < 128 else code)


def print_ending(trace: Trace, project: Path, *, to_stderr: bool) -> None:
    folder = Store(project).root / trace.workflow_key / trace.run_id
    lines = []
    patches = [artifact for artifact in trace.artifacts if artifact.kind == "patch"]
    if trace.dry_run and patches:
        lines += ["", *_diff(folder / patches[-1].path_or_url), ""]
    for step in trace.steps if trace.dry_run else ():
        urls = step.evidence.get("urls", []) if step.phase == "probes" else []
        lines += [printable(f"would probe: {url}") for url in urls]
    lines.append(f"{output.painted(trace.outcome)}: {printable(trace.summary)}")
    if trace.failure:
        lines.append(printable(f"next: {trace.failure.next}"))
    shown = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    lines.append(printable(f"trace: {shown}"))
    output.emit("\n".join(lines), to_stderr=to_stderr)


def _diff(patch: Path) -> list[str]:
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


def _variables(assignments: tuple[str, ...]) -> dict[str, str]:
    variables = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not (name and equals):
            raise UsageError(f'--var "{assignment}" sets nothing.', "Write it as --var NAME=VALUE.")
        variables[name] = value
    return variables


def _write_report(path: Path, content: bytes, *, fatal: bool = True) -> None:
    """It is tried before the run, so that a bad path is not found out after a push."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        problem = UsageError(
            f"--junit: {files.describe(error)}.", "Name a file that can be written."
        )
        if fatal:
            raise problem from None
        output.say(str(problem), to_stderr=True)
