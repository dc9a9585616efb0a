"""`prune`."""

from collections import Counter
from pathlib import Path

import click

from gatepress.cli import completion, output, readers
from gatepress.errors import BadArgument, BadValue, UsageError, suggest
from gatepress.history.prune import prune as remove_old
from gatepress.process.stop import stop_on_signals
from gatepress.service.queries import Queries, workflows_if_readable
from gatepress.text.durations import parse_duration
from gatepress.text.wording import counted, listed
from gatepress.trace import backend
from gatepress.trace.store import Store
from gatepress.workflow.model import Prune


@click.command("prune", epilog=output.examples("prune --older-than 90d --dry-run"))
@click.argument("key", required=False, shell_complete=completion.keys)
@click.option("--older-than", metavar="AGE", help="Remove runs that began longer ago, as in 90d.")
@click.option(
    "--keep", type=click.IntRange(min=0), metavar="N", help="Keep each workflow's newest N runs."
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@output.common_options
def command(
    key: str | None,
    older_than: str | None,
    keep: int | None,
    dry_run: bool,
    file: Path,
    as_json: bool,
) -> None:
    """Remove old runs of every workflow, or of KEY, with their pinned drafts and unused worktrees.

    Given both limits, a run goes only if both allow it. Given neither, each workflow's own `prune`
    holds. Unfinished runs, runs that a rule cites, and the run of the latest slot always stay.
    """
    project, workflows = Queries(file).project, workflows_if_readable(file)
    backend.current.refresh()
    keys = Store(project).workflow_keys()
    if key is not None and key not in {*keys, *(workflows or ())}:
        raise UsageError(f'There are no runs of "{key}".', suggest(key, keys))
    try:
        given = Prune(
            older_than=None if older_than is None else parse_duration(older_than), keep=keep
        )
    except BadValue as error:
        raise BadArgument("older-than", error.message, error.remedy) from None
    own = {name: each.prune for name, each in (workflows or {}).items() if given == Prune()}
    settings = {name: own.get(name) or given for name in ([key] if key else keys)}
    with stop_on_signals() as stop:
        pruned = remove_old(
            project, settings, workflows, stop, dry_run=dry_run, progress=readers.IndexProgress()
        )
    for problem in pruned.errors:
        output.say(problem, to_stderr=True)
    if as_json:
        output.print_json(pruned)
        return
    verb = "Would remove" if dry_run else "Removed"
    for noun, names in (
        ("run", pruned.runs),
        ("pinned draft", pruned.refs),
        ("unused worktree", pruned.worktrees),
    ):
        output.say(
            f"{verb} {counted(len(names), noun)}" + (f": {listed(names, 10)}" if names else ".")
        )
    for reason, count in Counter(pruned.kept.values()).items():
        output.say(f"Kept {counted(count, 'old run')}. {reason}")
    if all(each == Prune() for each in settings.values()):
        output.say("To remove runs, give --older-than or --keep, or a workflow's `prune`.")
