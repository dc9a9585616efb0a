"""Searching what is remembered."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gatepress.errors import Fault, UsageError
from gatepress.kinds.options import web_address
from gatepress.memory import retrieval
from gatepress.memory.rules import Memory
from gatepress.process.stop import Stop
from gatepress.service.queries import workflows_if_readable
from gatepress.text.wording import shortened
from gatepress.workflow import model


def search(
    file: Path, memory: Memory, query: str, key: str | None, stop: Stop, **given: Any
) -> list[retrieval.Hit]:
    """As the workflow would, but for the keys of its `memory` that are `given`."""
    workflows = workflows_if_readable(file) or {}
    own = [each.memory for name, each in workflows.items() if key in (None, name) and each.memory]
    setting = own[0] if own and given["search"] in (None, own[0].search) else model.Memory()
    setting = replace(setting, **{k: value for k, value in given.items() if value is not None})
    rules = [each for each in memory.rules if each.applies_to(key)]
    query = shortened(query, 5000).encode(errors="replace").decode()
    try:
        web_address(setting.base_url)
        return retrieval.best(
            retrieval.ranked(query, rules, setting, memory.project, stop), setting
        )
    except Fault as fault:
        raise UsageError(fault.message, fault.remedy) from None
