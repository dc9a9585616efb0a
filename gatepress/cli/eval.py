"""`eval`."""

from pathlib import Path

import click

from gatepress import cluster
from gatepress.cli import completion, output
from gatepress.engine.evaluate import Replayed, evaluate
from gatepress.engine.notices import Notice, Progress
from gatepress.process.stop import stop_on_signals
from gatepress.service import commands
from gatepress.text.wording import counted, listed, printable
from gatepress.workflow import loader


def _only_notices(progress: Progress) -> None:
    if isinstance(progress, Notice):
        output.say(progress.message, to_stderr=True)


@click.command("eval", epilog=output.examples("eval notes --limit 20"))
@click.argument("key", shell_complete=completion.keys)
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    default=50,
    show_default=True,
    metavar="N",
    help="Only the newest N drafts.",
)
@click.option(
    "--repo", type=output.PATH, metavar="PATH", help="Use this checkout in place of `repo`'s."
)
@click.option(
    "--base", metavar="REF", help="Take the site from this commit of the checkout, offline."
)
@output.common_options
def command(
    key: str, limit: int, repo: Path | None, base: str | None, file: Path, as_json: bool
) -> int:
    """Replay the drafts that KEY's runs kept, good and bad, through today's checks.

    Nothing is drafted, committed or pushed. It exits 1 if a draft that once failed now passes, or
    the reverse, or if one can no longer be judged.
    """
    [run] = commands.runs(loader.load(file), [key], dry_run=True, repo=repo, base=base)
    cluster.join(run.project)
    drafts = []
    with stop_on_signals() as stop:
        for each in evaluate(run.plan, limit, stop, _only_notices):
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
