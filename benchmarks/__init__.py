"""Speed and memory, measured on the same real repositories and hosts as the tests use."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
