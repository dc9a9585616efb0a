import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path

from harness.sites import GIT_CONFIG

# A child's peak memory starts at its parent's, so the parent must be a small process.
_LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_DUP2, 2, 1)]
began = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(status != 0)
"""


def use_home(folder):
    os.environ.setdefault("HF_HOME", str(Path(__file__).parents[1] / ".tools/models"))
    (folder / ".gitconfig").write_text(GIT_CONFIG)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(HOME=str(folder), GATEPRESS_HOME=f"{folder}/state", GIT_CONFIG_NOSYSTEM="1")
    os.environ["no_proxy"] = "127.0.0.1"


def timed(argv, cwd):
    """Wall seconds, and the peak resident MiB of the command's largest process."""
    launcher = [sys.executable, "-S", "-c", _LAUNCHER]
    done = subprocess.run([*launcher, *argv], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seconds, mebibytes = map(float, done.stdout.split())
    return seconds, mebibytes


def seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp()
