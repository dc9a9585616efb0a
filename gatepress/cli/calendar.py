"""`calendar`."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click
import msgspec

from gatepress.cli import completion, output
from gatepress.engine.forecast import Slot
from gatepress.engine.plan import Plan
from gatepress.errors import UsageError
from gatepress.process.stop import Stop, stop_on_signals
from gatepress.service import calendar, commands, executor
from gatepress.service.queries import Queries
from gatepress.text.schedules import zone_named
from gatepress.text.wording import printable, shortened
from gatepress.trace.model import Trace
from gatepress.trace.state import Status

_COLOURS = {"planned": "green", "paused": "yellow", "skipped": "yellow"}


@click.command(
    "calendar",
    epilog=output.examples("calendar", "calendar notes --days 30 --check", "calendar --ics"),
)
@click.argument("key", required=False, shell_complete=completion.keys)
@click.option(
    "--days", type=int, default=calendar.DAYS, show_default=True, metavar="N", help="How far ahead."
)
@click.option("--ics", is_flag=True, help="Print an iCalendar feed.")
@click.option("--check", is_flag=True, help="Dry-run each coming draft, as of its night.")
@output.common_options
def command(key: str | None, days: int, ics: bool, check: bool, file: Path, as_json: bool) -> int:
    """List the coming slots, with the post that each will publish.

    Warnings go to stderr. With --check, it exits 1 if any slot would fail.
    """
    if ics and (as_json or check):
        raise UsageError("--ics cannot be given with --json or --check.", "Choose one.")
    calendar.require_days(days)
    queries = Queries(file)
    plans, checked = calendar.plans(queries, key), dict[tuple[str, str], Trace]()
    with stop_on_signals() as stop:
        forecasts = calendar.read_all(plans, days, stop)
        for plan, found in zip(plans, forecasts, strict=True) if check else ():
            checked |= _check(plan, found.slots, stop)
    slots = calendar.in_order(forecasts)
    traces = [checked.get((slot.workflow_key, slot.slot)) for slot in slots]
    if ics:
        sys.stdout.buffer.write(calendar.as_ics(queries, slots))
    elif as_json:
        output.print_json(list(map(_with_check, slots, traces)) if check else slots)
    elif slots:
        width = max(len(plan.key) for plan in plans)
        zones = {plan.key: plan.workflow.timezone for plan in plans}
        for slot, trace in zip(slots, traces, strict=True):
            output.emit(_line(slot, trace, zones[slot.workflow_key], width))
    else:
        scheduled = any(plan.workflow.schedule for plan in plans)
        output.say(f"No slot comes in {days} days." if scheduled else "Nothing has a `schedule`.")
    for found in forecasts:
        held = [f"{e.path} is passed over. {e.reason}" for e in found.held if not e.needs_person]
        cut = [f"Only its first {len(found.slots):,} slots are listed."] * found.is_cut
        for text in (*found.needs, *held, *found.warnings, *cut):
            output.say(f"warning: {found.workflow_key}: {text}", to_stderr=True)
    fails = any(Status.of(trace).is_bad for trace in checked.values())
    return int(check and (fails or any(found.needs or found.is_unread for found in forecasts)))


def _check(plan: Plan, slots: list[Slot], stop: Stop) -> dict[tuple[str, str], Trace]:
    def execute(slot: Slot, run: commands.Run) -> Trace:
        output.say(f"Checking {slot.draft} as of {slot.local_time[:10]}.", to_stderr=True)
        trace = executor.execute(run, stop, lambda _: None)[-1]
        stop.check()
        return trace

    checked = calendar.check(plan, slots, commands.user_here(), execute)
    return {(plan.key, slot.slot): trace for slot, trace in checked}


def _with_check(slot: Slot, trace: Trace | None) -> dict[str, Any]:
    check = trace and {
        "result": "fail" if Status.of(trace).is_bad else "pass",
        "run_id": trace.run_id,
        "summary": trace.summary,
    }
    return msgspec.structs.asdict(slot) | {"check": check}


def _line(slot: Slot, trace: Trace | None, zone: str, width: int) -> str:
    when = datetime.fromisoformat(slot.local_time).astimezone(zone_named(zone))
    state = click.style(slot.state.ljust(7), fg="red" if slot.problem else _COLOURS.get(slot.state))
    posts = [f"{post.title} ({post.path})" if post.title else post.path for post in slot.posts]
    what = shortened(
        "; ".join(posts) or ("It will fail." if slot.problem else slot.note or ""), 300
    )
    line = f"{when:%a %d %b %H:%M %Z}  {slot.workflow_key.ljust(width)}  {state}  {printable(what)}"
    line += f" {slot.note}" * bool(slot.posts and slot.note)
    if trace:
        verdict = output.painted("fail" if Status.of(trace).is_bad else "pass")
        line += f"\n  {verdict}: {printable(trace.summary)} ({trace.run_id})"
    return line.rstrip()
