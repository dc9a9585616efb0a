"""Imported by the fork server alone."""

import gc
import pkgutil
from importlib import import_module

import gatepress
from gatepress.git.command import load_library
from gatepress.kinds import registry

for found in pkgutil.walk_packages(gatepress.__path__, "gatepress."):
    if not found.name.endswith("__main__") and not found.name.startswith("gatepress.web"):
        import_module(found.name)
for _, _, kind in registry.everything():
    kind.warm_up()
load_library()
gc.freeze()
