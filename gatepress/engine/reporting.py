"""The report phase: notifications and pings. A failed delivery leaves the outcome alone."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from gatepress import files
from gatepress.engine import endings
from gatepress.engine.environment import Environment
from gatepress.engine.plan import Plan
from gatepress.engine.run import Run
from gatepress.errors import BadValue, Fault, GatepressError, RecordError, Stopped
from gatepress.kinds.base import Verdict
from gatepress.net import notifications
from gatepress.net.notifications import Signal, Undelivered
from gatepress.process.stop import GracePeriod, Stop
from gatepress.trace import events
from gatepress.trace.masking import Masker
from gatepress.trace.model import GOOD_OUTCOMES, EffectStatus, Trace
from gatepress.trace.recorder import Call
from gatepress.workflow import rendering
from gatepress.workflow.model import Notify

_SECONDS_AFTER_A_SIGNAL = 2.0


def report_start(run: Run) -> None:
    if run.plan.reports:
        _ping(run, "start", GracePeriod(run.stop, 0))


def report_end(run: Run, trace: Trace) -> None:
    """`trace` has the ending. Each message is sent once in a run, however often it is resumed."""
    if not run.plan.reports:
        return
    stop = GracePeriod(run.stop, _SECONDS_AFTER_A_SIGNAL)
    for index, entry in enumerate(run.workflow.notify):
        if trace.outcome in entry.on:
            if url := run.environment.secrets.get(entry.url_env):
                notifications.warm_up(url)
            # Each thing that a run waits for is news.
            awaited = files.short_hash(trace.summary) if trace.outcome == "waiting" else ""
            occasion = f"{index} {awaited} {trace.outcome}"
            send = partial(_notify, run, entry, trace, stop)
            _deliver(run, "notify", entry.url_env, occasion, send)
    if trace.outcome != "interrupted":
        _ping(run, "fail" if _is_bad(trace) else "success", stop)


def report_unrecorded(plan: Plan, error: GatepressError, stop: Stop) -> None:
    """With no trace to write to, the owner must still hear that the night went wrong."""
    if not plan.reports:
        return
    secrets, workflow = Environment(plan.secret_names).secrets, plan.workflow
    title, body = Masker(secrets).data([f"{plan.title}: failed", str(error)])
    stop = GracePeriod(stop, _SECONDS_AFTER_A_SIGNAL)
    for entry in workflow.notify:
        if "failed" in entry.on and entry.url_env in secrets:
            with suppress(Exception, Stopped):
                notifications.notify(secrets[entry.url_env], title, body, bad=True, stop=stop)
    if workflow.ping and workflow.ping.url_env in secrets:
        with suppress(Exception, Stopped):
            notifications.ping(secrets[workflow.ping.url_env], "fail", stop)


def _ping(run: Run, signal: Signal, stop: Stop) -> None:
    def send(url: str, _: Call) -> Verdict:
        notifications.ping(url, signal, stop)
        return Verdict("pass", f'Signalled "{signal}" to the monitor.', {"signal": signal})

    if run.workflow.ping:
        _deliver(run, "ping", run.workflow.ping.url_env, signal, send)


def _notify(run: Run, entry: Notify, trace: Trace, stop: Stop, url: str, call: Call) -> Verdict:
    verdict = Verdict("pass", f"Sent to {entry.url_env}.")
    body = ""
    if entry.template:
        names = _masked(run.names(), call.masker)
        names["trace"] = msgspec.to_builtins(trace) | call.masker.data(
            msgspec.to_builtins({"summary": trace.summary, "failure": trace.failure})
        )
        try:
            body = rendering.template_file(run.plan.project, entry.template, names)
        except BadValue as error:
            message = f"Sent the usual text to {entry.url_env}, not the template: {error.message}"
            verdict = Verdict("warn", message, remedy=error.remedy)
    title = f"{trace.title}: {trace.outcome}"
    title, body = call.masker.data([title, body.strip() or _usual_text(trace)])
    verdict.evidence = {"title": title, "body": call.save("report", "message.txt", body.encode())}
    notifications.notify(url, title, body, bad=_is_bad(trace), stop=stop)
    return verdict


def _masked(value: Any, masker: Masker) -> Any:
    """Before a template sees it, since a filter could leave a secret in a form that is not known.

    Each mapping keeps its type, so a skipped step's outputs stay null.
    """
    if isinstance(value, dict):
        return type(value)({masker.data(k): _masked(v, masker) for k, v in value.items()})
    if isinstance(value, list):
        return [_masked(each, masker) for each in value]
    return masker.data(value)


def _is_bad(trace: Trace) -> bool:
    return trace.outcome not in (*GOOD_OUTCOMES, "waiting")


def _usual_text(trace: Trace) -> str:
    lines = [trace.summary]
    if trace.failure:
        lines.append(f"Next: {trace.failure.next}")
    return "\n".join([*lines, f"Run: {trace.workflow_key} {trace.run_id}"])


def _deliver(
    run: Run, kind: str, variable: str, occasion: str, send: Callable[[str, Call], Verdict]
) -> None:
    effect_id = f"{kind} {occasion}"
    earlier = run.progress.effects.get(effect_id)
    # Even a message that seemed to fail may have arrived, so only a ping is sent again.
    if earlier == "done" or (earlier and kind == "notify"):
        return
    call = Call(run.recorder, kind, "report", kind, f"{variable} had not been told.")
    target = f"{variable} {occasion.split()[-1]}"
    run.effect(effect_id, kind, target, "unknown")
    status: EffectStatus = "done"
    try:
        run.environment.require([variable])
        verdict = send(run.environment.secrets[variable], call)
    except RecordError:
        raise
    except Stopped:
        status, verdict = "unknown", Verdict("warn", "The run was stopped before an answer came.")
    except Exception as error:
        status = "unknown" if isinstance(error, Undelivered) and error.maybe else "failed"
        verdict = endings.verdict_of(error)
        verdict.result, verdict.message = "warn", f"{variable} was not told: {verdict.message}"
    run.effect(effect_id, kind, target, status)
    call.finish(verdict.result, verdict.message, verdict.evidence | {"url_env": variable})
    if verdict.result == "warn":
        verdict.point = "report_delivery"
        run.recorder.emit(
            events.Recovered(endings.classify(run.recorder.head, kind, "report", verdict))
        )


def check_means(run: Run) -> None:
    """Say now that notifications cannot be sent, and not on the night when one is needed."""
    if not (run.plan.reports and run.workflow.notify):
        return
    try:
        notifications.require_apprise()
    except Fault as fault:
        call = Call(run.recorder, "notify", "report", "notify", "Nothing had been sent.")
        call.finish("warn", f"No notification can be sent: {fault}", {})
