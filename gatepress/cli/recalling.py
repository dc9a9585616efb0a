"""`memory list`, `memory search` and `memory status`."""

import typing
from collections import Counter
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from gatepress.cli import asking, output
from gatepress.errors import Fault, UsageError
from gatepress.kinds.options import web_address
from gatepress.memory import retrieval
from gatepress.memory.rules import CATEGORIES, Memory, Rule
from gatepress.process.stop import stop_on_signals
from gatepress.text.wording import counted, listed, quoted, shortened
from gatepress.trace.model import Category
from gatepress.workflow import model

CATEGORY = click.Choice(CATEGORIES, case_sensitive=False)


def opened(file: Path) -> Memory:
    found = Memory(output.project_folder(file))
    for damage in found.damage:
        output.say(f"{damage.message} {damage.remedy}", to_stderr=True)
    return found


def _line(rule: Rule) -> str:
    notes = [f"only {rule.workflow}"] * bool(rule.workflow)
    notes += [f"forbids {listed([quoted(each) for each in rule.forbid])}"] * bool(rule.forbid)
    notes += [f"from {listed(rule.runs, 3)}"] * bool(rule.runs)
    return f"{rule.id}  ({'; '.join([rule.category, *notes])})\n  {shortened(rule.text, 400)}"


@click.command(name="list", epilog=output.examples("memory list --workflow notes"))
@click.option("--workflow", metavar="KEY", help="Only the rules that apply to this workflow.")
@click.option("--category", type=CATEGORY, help="Only the rules of this category.")
@output.common_options
def list_rules(workflow: str | None, category: Category | None, file: Path, as_json: bool) -> None:
    """List the rules."""
    rules = [
        each
        for each in opened(file).rules
        if each.applies_to(workflow) and category in (None, each.category)
    ]
    if as_json:
        output.print_json(rules)
    else:
        output.say(
            "\n".join(map(_line, rules))
            or f"There is no {'such rule' if workflow or category else 'rule yet'}. "
            "Make one with `gatepress memory add`."
        )


@click.command(epilog=output.examples('memory search "cover images"'))
@click.argument("query")
@click.option(
    "--top-k", type=click.IntRange(min=0), metavar="N", help="At most N rules.  [default: 5]"
)
@click.option(
    "--min-score",
    type=click.FloatRange(0, 1),
    metavar="SCORE",
    help="None that scores less, from 0 to 1.",
)
@click.option("--workflow", metavar="KEY", help="Search this workflow's rules, as it would.")
@click.option(
    "--search",
    type=click.Choice(typing.get_args(model.Search)),
    help="In place of `memory.search`.",
)
@click.option("--model", metavar="NAME", help="In place of `memory.model`.")
@click.option("--base-url", metavar="URL", help="In place of `memory.base_url`.")
@output.common_options
def search(query: str, workflow: str | None, file: Path, as_json: bool, **given: Any) -> None:
    """Find the rules that fit QUERY, best first. It is plain text, with no operators."""
    found, workflows = opened(file), asking.workflows_if_readable(file) or {}
    own = [
        each.memory for key, each in workflows.items() if workflow in (None, key) and each.memory
    ]
    setting = own[0] if own and given["search"] in (None, own[0].search) else model.Memory()
    setting = replace(setting, **{key: value for key, value in given.items() if value is not None})
    rules = [each for each in found.rules if each.applies_to(workflow)]
    with stop_on_signals() as stop:
        try:
            web_address(setting.base_url)
            hits = retrieval.best(
                retrieval.ranked(
                    shortened(query, 5000).encode(errors="replace").decode(),
                    rules,
                    setting,
                    found.project,
                    stop,
                ),
                setting,
            )
        except Fault as fault:
            raise UsageError(fault.message, fault.remedy) from None
    if as_json:
        output.print_json([msgspec.to_builtins(rule) | {"score": score} for rule, score in hits])
    else:
        output.say(
            "\n".join(f"{score:.2f}  {_line(rule)}" for rule, score in hits) or "No rule fits."
        )


@click.command(epilog=output.examples("memory status"))
@output.common_options
def status(file: Path, as_json: bool) -> int:
    """Count the rules, say which each workflow would load, and name the files that cannot be read.

    It exits 1 if one cannot.
    """
    found, workflows = Memory(output.project_folder(file)), asking.workflows_if_readable(file) or {}
    with stop_on_signals() as stop:
        contexts = {
            key: retrieval.retrieve(found.rules, each, key, found.project, stop)
            for key, each in workflows.items()
        }
    warnings = [warning for each in contexts.values() for warning in each.warnings]
    warnings += [
        f'{rule.file} is for "{rule.workflow}", and there is no such workflow.'
        for rule in found.rules
        if workflows and rule.workflow not in (None, *workflows)
    ]
    counts = Counter(rule.category for rule in found.rules)
    loads = {
        key: {"search": each.search, "rules": [rule.id for rule in each.rules]}
        for key, each in contexts.items()
    }
    if as_json:
        damage = [
            {
                "file": each.file,
                "message": each.message,
                "next": each.remedy,
                "stops_runs": each.may_forbid,
            }
            for each in found.damage
        ]
        output.print_json(
            {
                "folder": str(found.folder),
                "rules": len(found.rules),
                "categories": counts,
                "workflows": loads,
                "damaged": damage,
                "warnings": warnings,
            }
        )
    else:
        lines = [f"{counted(len(found.rules), 'rule')} in {found.folder}."]
        lines += [f"  {category:12} {count}" for category, count in counts.most_common()]
        lines += [
            f"{key} would load "
            f"{listed([rule.id for rule in each.rules]) or 'none'} (by {each.search})."
            for key, each in contexts.items()
        ]
        lines += [
            f"{each.message} {each.remedy}{' Until then, it stops runs.' * each.may_forbid}"
            for each in found.damage
        ]
        output.say("\n".join([*lines, *dict.fromkeys(warnings)]))
    return 1 if found.damage else 0
