"""`validate`."""

from pathlib import Path

import click

from gatepress import clock, cluster
from gatepress.cli import output
from gatepress.text.schedules import Once, parse_schedule
from gatepress.text.wording import counted, listed
from gatepress.workflow import loader
from gatepress.workflow.loader import Problem, Project, WorkflowFileError


@click.command("validate", epilog=output.examples("validate --file site/workflows.yaml"))
@output.common_options
def command(file: Path, as_json: bool) -> None:
    """Check the workflow file and its templates without running anything."""
    project = loader.load(file)
    if problems := project.step_errors + _lapsed_schedules(project):
        raise WorkflowFileError(file, problems)
    keys = list(project.workflows)
    if as_json:
        output.print_json({"file": str(file), "workflows": keys, "errors": []})
    else:
        output.say(f"{file} is valid, with {counted(len(keys), 'workflow')}: {listed(keys, 10)}.")


def _lapsed_schedules(project: Project) -> list[Problem]:
    """Only here, since a daemon must still load the file, and account for that slot."""
    problems = []
    for key, workflow in project.workflows.items():
        schedule = (
            parse_schedule(workflow.schedule, workflow.timezone) if workflow.schedule else None
        )
        if isinstance(schedule, Once):
            from gatepress.trace import backend
            from gatepress.trace.recent import Recent

            lapsed = (clock.now() - schedule.slot).total_seconds() > workflow.catch_up
            if lapsed:
                cluster.join(project.folder)
                backend.current.refresh([key])
            if lapsed and Recent(project.folder, key).last_slot() != schedule.slot:
                cause = f'"{workflow.schedule}" has passed without a run, and can never fire.'
                line, remedy = project.schedule_lines[key], "Give a time to come, or remove it."
                problems.append(Problem(line, f"workflows.{key}.schedule", cause, remedy))
    return problems
