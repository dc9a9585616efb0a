"""The same publish under two general runners, each from a cold process.

They are given the easiest form of the work: the shell script, as one task.
"""

import os
import subprocess
import time
import venv
from pathlib import Path
from statistics import median

from harness.command import BIN, ROOT
from harness.sites import write

from benchmarks.measuring import timed
from benchmarks.publish import SCRIPT, hosted

ROUNDS = 7
CRONSTABLE = """\
jobs:
  - name: publish
    schedule: "@reboot"
    shell: /bin/sh
    command: sh {script} {url} && touch {done}; kill $PPID
"""
PREFECT = """\
import pathlib, subprocess
from prefect import flow, task

@task
def script():
    subprocess.run(["sh", "{script}", "{url}"], check=True)
    pathlib.Path("{done}").touch()

@flow
def publish():
    script()

publish()
"""


def _installed():
    """In an environment of their own, which PEERS may name."""
    folder = Path(os.environ.get("PEERS", ROOT / ".tools/peers"))
    if not (folder / "bin/cronstable").exists():
        venv.create(folder, with_pip=True)
        subprocess.run([folder / "bin/pip", "install", "-q", "cronstable", "prefect"], check=True)
    return folder / "bin"


def _version(programs, name):
    asking = f"import importlib.metadata as m; print(m.version('{name}'))"
    return subprocess.check_output([programs / "python", "-c", asking], text=True).strip()


def measure(folder):
    programs, done = _installed(), folder / "done"
    os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
    with hosted(folder / "ours") as (ours, _), hosted(folder / "theirs") as (theirs, host):
        facts = {"script": SCRIPT, "url": host.url, "done": done}
        write(folder, {"c.yaml": CRONSTABLE.format(**facts), "p.py": PREFECT.format(**facts)})

        def until_published(argv):
            """A peer's shutting down is not counted."""
            took, memory = timed(argv, theirs.checkout)
            return took - (time.time() - done.stat().st_mtime), memory

        rounds = [
            {
                "Gatepress": timed([BIN / "run-workflow", "post"], ours.project),
                "cronstable": until_published([programs / "cronstable", "-c", folder / "c.yaml"]),
                "prefect": until_published([programs / "python", folder / "p.py"]),
            }
            for _ in range(ROUNDS + 1)
        ][1:]
        assert 2 * len(ours.subjects) == len(theirs.subjects) == 2 * (ROUNDS + 1)
    figures = {
        name: f"{median(each[name][0] for each in rounds) * 1000:,.0f} ms, "
        f"{max(each[name][1] for each in rounds):.0f} MiB"
        for name in rounds[0]
    }
    for name in ("cronstable", "prefect"):
        result = f"{figures['Gatepress']}; and {figures[name]}"
        yield f"One publish, beside {name} {_version(programs, name)}", result, "ahead in both"
