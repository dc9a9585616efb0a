"""`eval --redraft`: what it says before, of each night, and in the end."""

from collections.abc import Callable, Iterator, Sequence

import click

from gatepress.cli import output
from gatepress.engine.evaluation import redraft
from gatepress.engine.evaluation.redraft import Chosen, Redrafted, Redrafting, Showing
from gatepress.engine.evaluation.rounds import whole_usage
from gatepress.engine.evaluation.totals import Amount, Passes, Totals, totals_of
from gatepress.engine.notices import Listener
from gatepress.engine.plan import Plan
from gatepress.process.stop import stop_on_signals
from gatepress.text.wording import counted, dollars, listed, printable, shortened
from gatepress.trace.model import Usage

_COLOURS = {"same": "green", "better": "green", "worse": "red", "unknown": "yellow"}
_UNLIKELY = 0.05


def run(plan: Plan, most: int, listener: Listener, as_json: bool) -> int:
    chosen, left_out = redraft.choose(plan, most)
    for each in left_out:
        output.say(f"Run {each.run_id} is left out: {each.reason}", to_stderr=True)
    work, nights = Redrafting(plan, chosen), list[Redrafted]()
    with stop_on_signals() as stop:
        if chosen:
            output.say(_announcement(plan, chosen), to_stderr=True)
        for night in work.nights(stop, listener) if chosen else ():
            nights.append(night)
            output.emit("\n".join(_lines(night)), to_stderr=as_json)
    totals, spent = totals_of(nights), whole_usage(work.spent)
    if len(nights) < len(chosen):
        why = f"{redraft.MOST_UNJUDGED} in a row could not be judged"
        done = f"{len(nights)} of {counted(len(chosen), 'night')}"
        output.say(f"Stopped after {done}{'' if stop.signal else f': {why}'}.", to_stderr=as_json)
    if as_json:
        output.print_json(
            {
                "workflow_key": plan.key,
                "planned": len(chosen),
                "better": sum(each.change == "better" for each in nights),
                "worse": sum(each.change == "worse" for each in nights),
                "inconclusive": sum(each.after.result == "inconclusive" for each in nights),
                "totals": totals,
                "spent": spent,
                "nights": nights,
                "left_out": left_out,
            }
        )
    elif chosen:
        output.say("\n".join([*_summary(nights, totals), *_bill(work.spent, bool(stop.signal))]))
    else:
        output.say(f"No run of {plan.key} has kept a night that can be drafted again.")
    if stop.signal:
        return 128 + stop.signal
    return 1 if any(each.needs_a_look for each in nights) or (left_out and not chosen) else 0


def _announcement(plan: Plan, chosen: Sequence[Chosen]) -> str:
    repairs = plan.workflow.repair
    each = f", with up to {counted(repairs, 'repair')} each" * bool(repairs)
    then = _figures(whole_usage(night.before.usage for night in chosen))
    names = list(dict.fromkeys(name for night in chosen for name in night.roles.drafters))
    by = f"{'step' if len(names) == 1 else 'steps'} {listed(names)}"
    return (
        f"Drafting {counted(len(chosen), 'night')} of {plan.key} again, by its {by}{each}. "
        + (f"At the time that took {then}. " if then else "")
        + "Ctrl-C stops, and keeps what is done."
    )


def _figures(usage: Usage) -> str:
    tokens = [] if usage.tokens is None else [counted(usage.tokens, "token")]
    return ", ".join(tokens + ([] if usage.cost is None else [dollars(usage.cost)]))


def _side(side: Showing) -> str:
    words = side.result + f" after {counted(side.repairs, 'repair')}" * bool(side.repairs)
    return f"{words} ({figures})" if (figures := _figures(side.usage)) else words


def _lines(night: Redrafted) -> list[str]:
    word = click.style(night.change.ljust(7), fg=_COLOURS[night.change])
    head = f"{night.run_id}  {_side(night.before)} -> {_side(night.after)}"
    has_repairs = night.before.repairs or night.after.repairs
    details = [
        f"{each['gate']}: {each['before'] or 'absent'} -> {each['after'] or 'absent'}"
        + f" at the {each['attempt']} attempt" * bool(has_repairs)
        for each in night.gates
    ]
    for when, side in (("then", night.before), ("now", night.after)):
        if side.message and (night.change != "same" or when == "now"):
            step = f" {side.failed_at}:" * bool(side.failed_at)
            details.append(f"{when}:{step} {shortened(side.message, 300)}")
    if night.live_inputs:
        details.append(f"not as on that night, but run today: {listed(night.live_inputs)}")
    details += [f"trace: {night.trace}"] * bool(details)
    return [f"  {word} {printable(head)}", *(printable(f"            {d}") for d in details)]


def _summary(nights: Sequence[Redrafted], totals: Totals) -> Iterator[str]:
    judged = totals.after_repairs.nights
    if not judged:
        yield "No night has a verdict both then and now, so nothing is compared."
        return
    yield ""
    yield _row(f"Over {counted(judged, 'night')}", "then", "now")
    rates = {"at the first attempt": totals.first_attempt, "after repairs": totals.after_repairs}
    for name, passes in rates.items():
        shares = (f"{count} of {passes.nights}" for count in (passes.before, passes.after))
        yield _row(f"Passed {name}", *shares)
    yield _amount("Repairs", totals.repairs, judged, "{:,}".format)
    yield _amount("Tokens", totals.tokens, judged, "{:,}".format)
    yield _amount("Cost", totals.cost, judged, dollars)
    yield ""
    if unknown := len(nights) - judged:
        yield f"Not counted, for lack of a verdict then or now: {counted(unknown, 'night')}."
    if unchecked := sorted({name for night in nights for name in night.unchecked}):
        yield f"Skipped in a dry run, so a real night may yet fail there: {listed(unchecked)}."
    for gate in totals.gates:
        counts = {"newly fails": gate.newly_failing, "no longer fails": gate.no_longer_failing}
        said = (f"{words} {counted(count, 'night')}" for words, count in counts.items() if count)
        yield f"At the first attempt, {gate.gate} {' and '.join(said)}."
    differing = [(name, each) for name, each in rates.items() if each.gained or each.lost]
    if totals.first_attempt == totals.after_repairs:
        differing = [("in all", each) for _, each in differing[:1]]
    yield from (_weighed(name, each) for name, each in differing)
    if not differing:
        yield f"The same nights pass. {counted(judged, 'night')} may hide a smaller difference."


def _weighed(name: str, passes: Passes) -> str:
    split = f"{name.capitalize()}, {passes.gained} gained and {passes.lost} lost"
    if passes.p_value >= _UNLIKELY:
        return f"{split}: too few to tell from chance (p = {passes.p_value:.2f})."
    odds = "p < 0.001" if passes.p_value < 0.001 else f"p = {passes.p_value:.3f}"
    return f"{split}: unlikely to be chance ({odds})."


def _row(name: str, before: str, after: str) -> str:
    return f"{name:<28}{before:>12}{after:>12}"


def _amount(name: str, amount: Amount, judged: int, words: Callable[[float], str]) -> str:
    if amount.before is None or amount.after is None:
        return f"{name:<28}{'unknown, then or now':>24}"
    part = f"  over the {amount.nights} known on both sides" * (amount.nights < judged)
    return _row(name, words(amount.before), words(amount.after)) + part


def _bill(spent: Sequence[Usage], was_stopped: bool) -> Iterator[str]:
    told, whole = sum(spent, Usage()), whole_usage(spent)
    if figures := _figures(told):
        unpriced = ", at a price that was not reported" * (told.cost is None)
        yield f"This eval used {'at least ' * (was_stopped or told != whole)}{figures}{unpriced}."
