"""Steps that run `scripted_agent.py`."""

import sys
from pathlib import Path

from harness.sites import POST, PROSE, write

WRITES = f"write({POST!r}, '# A new post\\n\\n{PROSE}\\n')"
_PROGRAM = str(Path(__file__).with_name("scripted_agent.py"))


def agent(site, *turns, **keys):
    write(site.project, {"task.j2": "Write tonight's post."})
    run = [sys.executable, _PROGRAM, *("{% raw %}" + each + "{% endraw %}" for each in turns)]
    usual = {"name": "write", "uses": "agent", "run": run, "prompt": "task.j2", "sandbox": False}
    return usual | keys


def drafting(site, *turns, keys=None, **options):
    """`options` are the step's, and `keys` the workflow's."""
    return site.workflow(draft=[agent(site, *turns, **options)], **keys or {})
