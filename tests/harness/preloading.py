"""Imported by the fork server alone."""

import gc
import pkgutil
from importlib import import_module

import gatepress
from gatepress.git.command import load_library
from gatepress.kinds import registry

# Few tests need these, and their libraries would make every fork slower.
LEFT_OUT = (
    "gatepress.web",
    "gatepress.mcp",
    "gatepress.cli.mcp",
    "gatepress.memory.conversion",
    "gatepress.memory.local_model",
)

for found in pkgutil.walk_packages(gatepress.__path__, "gatepress."):
    if not found.name.endswith("__main__") and not found.name.startswith(LEFT_OUT):
        import_module(found.name)
for _, _, kind in registry.everything():
    kind.warm_up()
load_library()
gc.freeze()
