"""`memory`: only a person makes a rule, with these commands or with an editor."""

from pathlib import Path
from typing import Any

import click

from gatepress.cli import asking, output, recalling
from gatepress.errors import UsageError, suggest
from gatepress.memory import retrieval
from gatepress.memory.rules import Memory, Rule
from gatepress.trace.model import Category

_forbid = click.option(
    "--forbid",
    multiple=True,
    metavar="PHRASE",
    help="Fail a draft that adds this. Repeat it for several.",
)


@click.group(
    commands=[recalling.list_rules, recalling.search, recalling.status],
    epilog=output.examples("memory list"),
)
@click.option("-f", "--file", hidden=True)
@click.option("--json", "as_json", is_flag=True, default=None, hidden=True)
@click.pass_context
def memory(context: click.Context, /, **given: Any) -> None:
    """Make, find and remove the rules that runs load.

    Each is a Markdown file in memory/, beside the workflow file, which you may also edit.
    """
    context.default_map = {name: {k: v for k, v in given.items() if v} for name in memory.commands}


def _added(rule: Rule, file: Path, as_json: bool) -> None:
    workflows = asking.workflows_if_readable(file)
    if workflows is None and not file.exists():
        raise UsageError(
            f"The workflow file {file} does not exist.",
            "Rules are kept beside it: name it with --file.",
        )
    if rule.workflow is not None and workflows and rule.workflow not in workflows:
        raise UsageError(
            f'{file} has no workflow "{rule.workflow}".', suggest(rule.workflow, workflows)
        )
    rule = recalling.opened(file).add(rule)
    if as_json:
        output.print_json(rule)
        return
    when = "Every run" if retrieval.why_always(rule) else "A run whose `intent` or `title` it fits"
    output.say(
        f"Remembered {rule.id}, in {rule.file}.\n{when} will load "
        f"it{f', in {rule.workflow}' if rule.workflow else ''}."
    )


@memory.command(
    epilog=output.examples('memory add "No hype" --category prohibition --forbid revolutionary')
)
@click.argument("text")
@click.option(
    "--category", type=recalling.CATEGORY, required=True, help="Prohibitions are always loaded."
)
@_forbid
@click.option("--workflow", metavar="KEY", help="Only for this workflow.")
@output.common_options
def add(
    text: str,
    category: Category,
    forbid: tuple[str, ...],
    workflow: str | None,
    file: Path,
    as_json: bool,
) -> None:
    """Remember TEXT as a rule."""
    _added(Rule("", text, category, workflow, list(forbid)), file, as_json)


@memory.command(
    epilog=output.examples(
        'memory promote failure-5d1c09aa --text "Keep lines under 100 characters"'
    )
)
@click.argument("lesson")
@click.option("--text", help="The rule in your own words.")
@click.option(
    "--category", type=recalling.CATEGORY, help="By default, a failure's is `prohibition`."
)
@_forbid
@output.common_options
def promote(
    lesson: str,
    text: str | None,
    category: Category | None,
    forbid: tuple[str, ...],
    file: Path,
    as_json: bool,
) -> None:
    """Make a rule of LESSON, an id from `gatepress lessons`. The rule cites the lesson's runs."""
    from gatepress.cli.lessons import every_lesson

    known = every_lesson(file)
    found = [
        each
        for each in known
        if lesson and lesson in (each.id[: len(lesson)], each.id.rpartition("-")[2][: len(lesson)])
    ]
    if len(found) != 1:
        cause = f'"{lesson}" fits several lessons.' if found else f'There is no lesson "{lesson}".'
        raise UsageError(cause, suggest(lesson, [each.id for each in found or known]))
    [own] = found
    for rule in Memory(output.project_folder(file)).rules:
        if rule.lesson == own.id:
            if text or category or forbid:
                raise UsageError(
                    f"{own.id} is already the rule {rule.id}.",
                    f"Edit {rule.file}, or remove it first.",
                )
            _added(rule, file, as_json)
            return
    usual: Category = "prohibition" if own.kind in ("failure", "repair") else "context"
    _added(
        Rule(
            "",
            text or own.rule,
            category or usual,
            own.workflow_key,
            list(forbid),
            own.runs,
            own.id,
        ),
        file,
        as_json,
    )


@memory.command(epilog=output.examples("memory remove no-hype"))
@click.argument("rule")
@output.common_options
def remove(rule: str, file: Path, as_json: bool) -> None:
    """Delete RULE: an id, or a unique prefix of one."""
    removed = Memory(output.project_folder(file)).remove(rule)
    if as_json:
        output.print_json({"removed": removed})
    else:
        output.say(f"Removed {removed}.")
