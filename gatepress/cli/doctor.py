"""`doctor`."""

from pathlib import Path

import click

from gatepress.cli import completion, output
from gatepress.doctor.checks import examine
from gatepress.process.stop import stop_on_signals
from gatepress.text.wording import counted, printable
from gatepress.workflow import loader


@click.command("doctor", epilog=output.examples("doctor notes"))
@click.argument("key", required=False, shell_complete=completion.keys)
@output.common_options
def command(key: str | None, file: Path, as_json: bool) -> int:
    """Check git, tools, the remote, the right to push, tokens, the deploy service and disk space.

    It looks at every workflow, or at KEY, and changes nothing. It exits 1 if it finds a fault.
    """
    project, findings, heading = loader.load(file, afresh=True), [], None
    with stop_on_signals() as stop:
        for found in examine(project, [key] if key else list(project.workflows), stop):
            findings.append(found)
            if as_json:
                continue
            if found.workflow_key != heading:
                output.emit(click.style(heading := str(found.workflow_key), bold=True))
            said = printable(f"{found.check:14} {found.message}")
            output.emit(f"  {output.painted(found.result, 5)} {said}")
            if found.next:
                output.say(f"{'':23}{found.next}")
    faults = sum(found.result == "fail" for found in findings)
    if as_json:
        output.print_json(findings)
    else:
        output.say(f"{counted(faults, 'fault')}." if faults else "No fault was found.")
    return 1 if faults else 0
