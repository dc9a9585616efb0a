"""`run`, which is also installed as `run-workflow`."""

import re
from collections.abc import Iterable
from pathlib import Path

import click

from gatepress import cluster, files
from gatepress.cli import completing, output, watching
from gatepress.engine import endings
from gatepress.engine.plan import Plan, check_plans, make_plan
from gatepress.errors import BadValue, UsageError
from gatepress.process.stop import stop_on_signals
from gatepress.text.decoding import read_typed_file
from gatepress.text.schedules import parse_time, zone_named
from gatepress.text.wording import listed
from gatepress.trace.model import Trace
from gatepress.workflow import loader
from gatepress.workflow.project import Project

_BEST_TO_WORST = (0, 4, 1, 3)


@click.command(
    epilog=output.examples("run notes --dry-run", "run notes --slot latest --var topic=tides")
)
@click.argument("key", required=False, shell_complete=completing.keys)
@click.option("--all", "everything", is_flag=True, help="Run every workflow, in the file's order.")
@click.option("--slot", metavar="TIME|latest", help="Run for this slot, which is published once.")
@click.option("--var", "assignments", multiple=True, metavar="K=V", help="Set a variable.")
@click.option(
    "--repo", type=output.PATH, metavar="PATH", help="Use this checkout in place of `repo`'s."
)
@click.option("--dry-run", is_flag=True, help="Stop after the commit's hooks; push nothing.")
@click.option("--base", metavar="REF", help="Dry-run from this commit of the checkout, offline.")
@click.option("--skip", multiple=True, metavar="STEP", help="Leave a step out of a dry run.")
@click.option("--junit", type=output.PATH, metavar="FILE", help="Also write a JUnit XML report.")
@output.common_options
def run(
    key: str | None,
    everything: bool,
    slot: str | None,
    assignments: tuple[str, ...],
    repo: Path | None,
    dry_run: bool,
    base: str | None,
    skip: tuple[str, ...],
    junit: Path | None,
    file: Path,
    as_json: bool,
) -> int:
    """Run the workflow KEY once: draft, check, commit, push, await the deploy, probe.

    If an earlier run of it was interrupted, that one is finished in place of drafting again.
    """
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
    _refuse_misspelt(variables, project, [plan.key for plan in plans])
    plans = _slotted(plans, slot, everything)
    check_plans(plans)
    if junit:
        _write_report(junit, b"")
    desk = cluster.desk_for(project.folder, dry_run=dry_run)
    traces: list[Trace] = []
    codes = []
    with stop_on_signals() as stop:
        for plan in plans:
            if stop.signal and traces:
                codes.append(128 + stop.signal)
                break
            with watching.watch(plan.project, endings_to_stderr=as_json) as watcher:
                worked_on = desk.run(plan, stop, watcher, latest=slot == "latest")
            traces.append(worked_on[-1])
            codes.append(_code(worked_on, stop.signal))
        if junit:
            from gatepress.cli.junit import report

            _write_report(junit, report(traces), fatal=False)
        if as_json:
            output.print_json(traces if everything else traces[0])
    return worst_code(codes)


def _slotted(plans: list[Plan], slot: str | None, everything: bool) -> list[Plan]:
    if slot is None:
        return plans
    if slot == "latest":
        if scheduled := [plan for plan in plans if plan.workflow.schedule]:
            return scheduled
        lacking = "no workflow has one" if everything else f'"{plans[0].key}" has none'
        raise UsageError(f"--slot latest needs a `schedule`, and {lacking}.", "Give it a time.")
    try:
        return [p.at(parse_time(slot, zone_named(p.workflow.timezone)), "manual") for p in plans]
    except BadValue as error:
        raise UsageError(f"--slot: {error.message}", error.remedy) from None


def _code(traces: list[Trace], stopped_by: int | None) -> int:
    """That of the run that was asked for, unless one finished on the way left the site in doubt."""
    *earlier, asked = (endings.exit_code(trace, stopped_by) for trace in traces)
    return worst_code([asked, *(code for code in earlier if code == 3)])


def worst_code(codes: Iterable[int]) -> int:
    return max(codes, key=lambda code: _BEST_TO_WORST.index(code) if code < 128 else code)


def _variables(assignments: tuple[str, ...]) -> dict[str, str]:
    variables = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not (name and equals):
            raise UsageError(f'--var "{assignment}" sets nothing.', "Write it as --var NAME=VALUE.")
        variables[name] = value
    return variables


def _refuse_misspelt(variables: dict[str, str], project: Project, keys: list[str]) -> None:
    """A variable need not be declared, so only one that nothing mentions is taken for a slip."""
    workflows = [project.workflows[key] for key in keys]
    declared = {name for workflow in workflows for name in workflow.vars}
    for name in variables.keys() - declared:
        from difflib import get_close_matches

        templates = (read_typed_file(project.folder / each) for each in project.named_files)
        is_mentioned = any(
            re.search(rf"vars\W+{re.escape(name)}\b", text) for text in (str(workflows), *templates)
        )
        if not is_mentioned and (near := get_close_matches(name, declared, n=1)):
            raise UsageError(f'--var: nothing uses "{name}".', f'Did you mean "{near[0]}"?')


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
