"""`eval`."""

from pathlib import Path

import click

from gatepress import cluster
from gatepress.cli import completion, eval_export, eval_redraft, output
from gatepress.engine.evaluation.replay import Replayed, evaluate
from gatepress.engine.notices import Notice, Progress
from gatepress.engine.plan import Plan
from gatepress.errors import UsageError
from gatepress.process.stop import stop_on_signals
from gatepress.service import commands
from gatepress.text.wording import counted, listed, printable
from gatepress.workflow import loader

_DRAFTS, _NIGHTS = 50, 10


def _only_notices(progress: Progress) -> None:
    if isinstance(progress, Notice):
        output.say(progress.message, to_stderr=True)


@click.command(
    "eval",
    epilog=output.examples(
        "eval notes --limit 20",
        "eval notes --redraft --limit 5",
        "eval notes --export nights.jsonl",
    ),
)
@click.argument("key", shell_complete=completion.keys)
@click.option(
    "--redraft",
    is_flag=True,
    help="Draft the kept nights again, with today's prompt, rules and model. This costs money.",
)
@click.option(
    "--export",
    metavar="FILE",
    type=click.Path(readable=False, allow_dash=True),
    help="Write the kept nights as JSON lines, and run nothing. - is stdout.",
)
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help=f"Only the newest N.  [default: {_DRAFTS}; with --redraft {_NIGHTS}; with --export all]",
)
@click.option(
    "--repo", type=output.PATH, metavar="PATH", help="Use this checkout in place of `repo`'s."
)
@click.option(
    "--base", metavar="REF", help="Take the site from this commit of the checkout, offline."
)
@output.common_options
def command(
    key: str,
    redraft: bool,
    export: str | None,
    limit: int | None,
    repo: Path | None,
    base: str | None,
    file: Path,
    as_json: bool,
) -> int:
    """Replay the drafts that KEY's runs kept, good and bad, through today's checks.

    Nothing is committed or pushed, and only --redraft drafts. It exits 1 if a draft that once
    failed now passes, or the reverse, or if one can no longer be judged; with --redraft, if a
    night went worse or cannot be judged.
    """
    if export is not None and (redraft or repo or base):
        raise UsageError("--export runs nothing.", "Leave out --redraft, --repo and --base.")
    if export == "-" and as_json:
        raise UsageError("--export - and --json both print to stdout.", "Leave out --json.")
    project = loader.load(file)
    if export is not None:
        cluster.join(project.folder)
        return eval_export.export(project, key, export, limit, as_json)
    [run] = commands.runs(project, [key], dry_run=True, repo=repo, base=base)
    cluster.join(run.project)
    if redraft:
        return eval_redraft.run(run.plan, limit or _NIGHTS, _only_notices, as_json)
    return _replay(run.plan, limit or _DRAFTS, as_json)


def _replay(plan: Plan, limit: int, as_json: bool) -> int:
    key, drafts = plan.key, []
    with stop_on_signals() as stop:
        for each in evaluate(plan, limit, stop, _only_notices):
            drafts.append(each)
            output.emit("\n".join(_lines(each)), to_stderr=as_json)
    changed, unjudged = (
        sum(each.changed for each in drafts),
        sum(each.after == "inconclusive" for each in drafts),
    )
    if as_json:
        output.print_json(
            {"workflow_key": key, "changed": changed, "inconclusive": unjudged, "drafts": drafts}
        )
    elif drafts:
        doubt = f", and {unjudged} could not be judged" if unjudged else ""
        output.say(f"Of {counted(len(drafts), 'draft')}, {changed} changed its verdict{doubt}.")
    else:
        output.say(f"No run of {key} has kept a draft that its checks judged.")
    return 1 if changed or unjudged else 0


def _lines(draft: Replayed) -> list[str]:
    word = "changed" if draft.changed else "same" if draft.after == draft.before else "unknown"
    lines = [
        f"  {click.style(word.ljust(7), fg='green' if word == 'same' else 'red')} "
        + printable(f"{draft.run_id}  {draft.before} -> {draft.after}  {listed(draft.files, 2)}")
    ]
    details = [
        f"{each['gate']}: {each['before'] or 'absent'} -> {each['after'] or 'absent'}"
        for each in draft.gates
    ]
    details += [draft.summary, f"trace: {draft.trace}"] if word != "same" else []
    return lines + [printable(f"            {line}") for line in details]
