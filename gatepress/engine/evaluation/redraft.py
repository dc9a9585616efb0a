"""`eval --redraft`: kept nights are drafted again, and each is compared with what happened."""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gatepress import files
from gatepress.engine.context import Environment
from gatepress.engine.evaluation.control import is_the_sites_fault
from gatepress.engine.evaluation.night_inputs import Roles, roles_in
from gatepress.engine.evaluation.nights import KeptNight, LeftOut, nights_of, read_night
from gatepress.engine.evaluation.replay import changed_gates, evaluating, require_commit
from gatepress.engine.evaluation.rounds import Judgement, Round, whole_usage
from gatepress.engine.notices import Listener
from gatepress.engine.plan import Plan, Replay, given_variables
from gatepress.errors import Fault, RecordError, UsageError
from gatepress.process.stop import Stop
from gatepress.text.wording import listed
from gatepress.trace.masking import MASK
from gatepress.trace.model import Trace, Usage

# After so many nights in a row with no verdict, the rest would only be paid for.
MOST_UNJUDGED = 3
Change = Literal["better", "worse", "same", "unknown"]


class Showing(Struct):
    """How one drafting of a night went, until it first passed or ended.

    `usage` is the drafting's, and `checks_usage` that of the models among the checks.
    """

    first: Judgement
    result: Judgement
    repairs: int
    usage: Usage
    checks_usage: Usage
    failed_at: str | None
    message: str | None


class Redrafted(Struct):
    """`gates` has each gate whose result changed. `trace` is the folder of the new run's own.

    The checks in `unchecked` run only on a real night.
    """

    run_id: str
    time: str
    before: Showing
    after: Showing
    change: Change
    gates: list[dict[str, str | None]]
    drafters: list[str]
    live_inputs: list[str]
    unchecked: list[str]
    trace: str

    @property
    def needs_a_look(self) -> bool:
        is_new_failure = self.after.result == "fail" != self.before.result
        return is_new_failure or self.change == "worse" or self.after.result == "inconclusive"


class Chosen(Struct):
    """A night to draft again. It keeps only what the comparison needs, and no journal."""

    run_id: str
    plan: Plan
    roles: Roles
    before: Showing
    rounds: list[Round]


def choose(plan: Plan, most: int) -> tuple[list[Chosen], list[LeftOut]]:
    """The newest nights that can be had again, and those among them that cannot."""
    require_commit(plan)
    if all(plan.kind_of(step, "draft").gathers for step in plan.workflow.draft):
        raise UsageError(
            f'No step of "{plan.key}" writes a draft, so there is nothing to draft again.',
            "Leave out --redraft, to test its checks.",
        )
    chosen: list[Chosen] = []
    left_out: list[LeftOut] = []
    for night in nights_of(plan.project, plan.key):
        if isinstance(night, LeftOut):
            left_out.append(night)
            continue
        try:
            chosen += _prepared(night, plan)
        except (Fault, RecordError) as error:
            left_out.append(LeftOut(night.folder.name, error.message))
        if len(chosen) == most:
            break
    return chosen, left_out


def _prepared(night: KeptNight, plan: Plan) -> list[Chosen]:
    """Empty for a night on which `if` let no drafter run."""
    roles, then = roles_in(night, plan), night.rounds[0]
    if then.verdict == "empty" and _were_skipped(then, roles.drafters):
        return []
    given = given_variables(night.start)
    whole = Environment(plan.secret_names).masker().unmask(given)
    is_lost = "variables" in night.start.plan.lost or MASK in str(whole)
    if is_lost and MASK in str(given):
        raise Fault("Its variables were not kept whole.")
    kept = Replay(str(night.folder), "", str(then.base), [], then.time, inputs=roles.kept)
    again = replace(plan, replay=kept, time=night.time, variables=plan.variables | whole)
    rounds = _until_settled(night.rounds)
    return [Chosen(night.folder.name, again, roles, _showing(rounds, roles), rounds)]


class Redrafting:
    """Runs the chosen nights. `spent` has what each run reported, also one that was stopped."""

    def __init__(self, plan: Plan, chosen: list[Chosen]) -> None:
        self._plan, self._chosen = plan, chosen
        self.spent: list[Usage] = []

    def nights(self, stop: Stop, listener: Listener) -> Iterator[Redrafted]:
        """It ends early at a signal, or when night after night cannot be judged."""
        unjudged = 0
        with evaluating(self._plan, files.REDRAFTS, stop, listener) as (lock, home):

            def start(plan: Plan) -> Trace:
                run = read_night(home / lock.start(plan).run_id)
                self.spent += [usage for each in run.rounds for usage in each.spent.values()]
                return run.trace

            for chosen in self._chosen:
                if stop.signal or unjudged == MOST_UNJUDGED:
                    return
                trace = start(chosen.plan)
                if trace.outcome == "interrupted":
                    return
                compared = _compared(chosen, read_night(home / trace.run_id), start)
                if stop.signal and compared.after.result == "fail":  # Its cause is not known yet.
                    return
                yield compared
                unjudged = unjudged + 1 if compared.after.result == "inconclusive" else 0


def _until_settled(rounds: list[Round]) -> list[Round]:
    """What a reviewer or a hook then asked for has no like in a night that is drafted again."""
    settled = next((at for at, each in enumerate(rounds) if each.verdict != "fail"), len(rounds))
    return rounds[: settled + 1]


def _were_skipped(one: Round, names: list[str]) -> bool:
    ended = [one.steps.get(name) for name in names]
    return all(each and each.result == "skipped" and not each.ends_run for each in ended)


def _judged(one: Round, roles: Roles) -> tuple[Judgement, str | None]:
    """Its verdict, unless that was not the drafters' doing; and then why not."""
    if one.ended_by in roles.inputs:
        return "inconclusive", None
    if one.verdict != "inconclusive" and _were_skipped(one, roles.drafters):
        return "inconclusive", f"`if` let {listed(roles.drafters)} draft nothing."
    for name in (*roles.drafters, *roles.afresh) if one.verdict in ("fail", "empty") else ():
        # The trace does not say whether an outage was behind a failure that was forgiven.
        if (ended := one.steps.get(name)) and ended.result == "warn" and not ended.outputs.data:
            said = one.attempts_of(ended.by)[-1].state_change.after
            return "inconclusive", f"The draft lacks the work of {name}: {said}"
    return one.verdict or "inconclusive", None


def _showing(rounds: list[Round], roles: Roles) -> Showing:
    last = rounds[-1]
    result, doubt = _judged(last, roles)
    return Showing(
        first=_judged(rounds[0], roles)[0],
        result=result,
        repairs=len(rounds) - 1,
        usage=whole_usage(usage for each in rounds for usage in each.usages("draft")),
        checks_usage=whole_usage(usage for each in rounds for usage in each.usages("checks")),
        failed_at=last.failure.step if last.failure else None,
        message=doubt or (last.failure.message if last.failure else None),
    )


def change_of(before: Judgement, after: Judgement) -> Change:
    """To write nothing is worse than to pass, and no better than to fail."""
    if "inconclusive" in (before, after):
        return "unknown"
    if before == after or (before, after) == ("fail", "empty"):
        return "same"
    return "better" if after == "pass" else "worse"


def _unchecked(plan: Plan, now: Round) -> list[str]:
    own = (step.name for step in plan.workflow.checks if "dry_run" in (step.condition or ""))
    return [name for name in own if now.verdict == "pass" and now.results.get(name) == "skipped"]


def _why_unlike(chosen: Chosen, rounds: list[Round], start: Callable[[Plan], Trace]) -> str | None:
    """Why the new verdict, whichever it is, says nothing of the drafting."""
    for name in chosen.roles.afresh:
        then, now = chosen.rounds[0].steps.get(name), rounds[0].steps.get(name)
        if then and now and now.result != "fail" and then.moved != now.moved:
            return f"{name} took {listed(now.moved) or 'nothing'}, and not what it took then."
    last = rounds[-1]
    for name in _unchecked(chosen.plan, last):
        if any(each.results.get(name) == "fail" for each in chosen.rounds):
            return f"{name} failed a draft then, and its `if` keeps it out of a dry run."
    check = last.ended_by if last.verdict == "fail" else None
    if check and is_the_sites_fault(check, chosen.plan, chosen.rounds[-1], start):
        return (
            "It fails with that night's own draft too, and with none: today's tools do not take "
            "that night's content."
        )
    return None


def _compared(chosen: Chosen, again: KeptNight, start: Callable[[Plan], Trace]) -> Redrafted:
    before, rounds = chosen.before, _until_settled(again.rounds)
    after = _showing(rounds, chosen.roles)
    if after.result != "inconclusive" and (message := _why_unlike(chosen, rounds, start)):
        after = replace(after, first="inconclusive", result="inconclusive", message=message)
    if after.result == "inconclusive" and not after.message:
        after.message = again.trace.summary
    first, last = (changed_gates(chosen.rounds[at].results, rounds[at].results) for at in (0, -1))
    gates = [each | {"attempt": "first"} for each in first]
    gates += [each | {"attempt": "last"} for each in last if each not in first]
    change = change_of(before.result, after.result)
    return Redrafted(
        chosen.run_id,
        chosen.plan.time,
        before,
        after,
        change,
        [] if after.first == "inconclusive" else gates,
        chosen.roles.drafters,
        chosen.roles.live,
        _unchecked(chosen.plan, rounds[-1]),
        str(again.folder),
    )
