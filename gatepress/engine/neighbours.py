"""The workflows that draw on the same queue or series of the same site."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gatepress.engine.plan import Plan, make_plan
from gatepress.errors import GatepressError
from gatepress.workflow import loader, rendering


def of(plan: Plan) -> list[Plan]:
    with suppress(OSError, GatepressError):
        known = _by_source(file := Path(plan.file), file.stat().st_ctime_ns)
        others = {each.key: each for source in _sources(plan) for each in known.get(source, ())}
        return [each for key, each in others.items() if key != plan.key]
    return []


@functools.lru_cache(maxsize=1)
def _by_source(file: Path, version: int) -> dict[str, list[Plan]]:
    project, found = loader.load(file), defaultdict(list)
    for plan in (make_plan(project, key) for key in project.workflows):
        for source in _sources(plan) if plan.workflow.schedule else ():
            found[source].append(plan)
    return found


def _sources(plan: Plan) -> Iterator[str]:
    def rendered(text: str | None) -> str | None:
        with suppress(GatepressError):
            return text and str(rendering.text(text, {"vars": plan.variables}))
        return text

    repo = plan.repo
    site = repo and [rendered(each) for each in (repo.path, repo.url, repo.branch)]
    for step in plan.workflow.draft:
        with suppress(GatepressError):
            if option := plan.kind_of(step, "draft").draws_on:
                yield repr([site, step.uses, rendered(step.options.get(option))])
