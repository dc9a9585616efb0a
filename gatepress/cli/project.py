"""`validate` and `schema`."""

from pathlib import Path

import click

from gatepress.cli import output
from gatepress.text.wording import counted, listed
from gatepress.workflow import loader


@click.command()
@output.common_options
def validate(file: Path, as_json: bool) -> None:
    """Check the workflow file and its templates without running anything."""
    keys = list(loader.load(file).workflows)
    if as_json:
        output.print_json({"file": str(file), "workflows": keys, "errors": []})
    else:
        output.say(f"{file} is valid, with {counted(len(keys), 'workflow')}: {listed(keys, 10)}.")


@click.command()
@click.argument("what", type=click.Choice(["workflow", "trace"]))
@output.common_options
def schema(what: str, file: Path, as_json: bool) -> None:
    """Print the JSON Schema of the workflow file or of trace.json."""
    from gatepress.trace.schema import trace_schema
    from gatepress.workflow.schema import workflow_schema

    output.print_json(workflow_schema() if what == "workflow" else trace_schema())
