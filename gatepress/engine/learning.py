"""Rules go into a run before it drafts, and its lessons come out when it ends."""

import msgspec
from msgspec.structs import replace

from gatepress import files
from gatepress.engine import endings
from gatepress.engine.run import Run, judged
from gatepress.errors import Fault
from gatepress.history import lessons
from gatepress.history.memory import retrieval
from gatepress.history.memory.rules import Memory
from gatepress.kinds.base import Verdict
from gatepress.text.wording import counted, listed
from gatepress.trace import events, store
from gatepress.trace.calls import Call

STEP = "memory"


def load_rules(run: Run) -> None:
    """Also on a resume, so that a rule made while the run waited holds for what is still to do."""
    call = run.begin_call(STEP, "isolate", STEP, "No rule was loaded.")
    verdict = judged(call, lambda: _load(run, call))
    call.finish(verdict.result, verdict.message, verdict.evidence)
    if verdict.stops:
        raise endings.failed(run.recorder.head, STEP, "isolate", verdict)


def _load(run: Run, call: Call) -> Verdict:
    plan, recorder = run.plan, run.recorder
    memory = Memory(plan.project)
    for damage in memory.damage:
        if damage.blocks(plan.key) and run.workflow.draft:
            raise Fault(
                f"A rule that may be a prohibition cannot be read: {damage.message}",
                damage.remedy,
                evidence={"file": damage.file},
            )
    context = retrieval.retrieve(memory.rules, run.workflow, plan.key, plan.project, run.stop)
    context.warnings += [
        f"{each.message} {each.remedy}"
        for each in memory.damage
        if each.workflow in (None, plan.key)
    ]
    run.rules_changed = context.rules != run.rules
    if run.rules_changed:
        recorder.emit(events.RulesLoaded(context.rules))
    run.rules = context.rules
    path = recorder.folder / "artifacts" / "memory_context.json"
    with store.writing(path):
        files.replace_atomically(
            path, msgspec.json.format(msgspec.json.encode(recorder.masker.data(context)))
        )
    names = [rule.id for rule in run.rules]
    evidence = {
        "loaded": names,
        "remembered": len(memory.rules),
        "context": call.link("report", path),
    }
    message = f"Loaded {len(names)} of {counted(len(memory.rules), 'rule')}" + (
        f": {listed(names, 3)}." if names else "."
    )
    if context.warnings:
        return Verdict(
            "warn", f"{message} {context.warnings[0]}", evidence | {"warnings": context.warnings}
        )
    return Verdict("pass", message if memory.rules else "No rule is remembered yet.", evidence)


def note_lessons(run: Run, ending: events.Concluded) -> None:
    if run.plan.dry_run:
        return
    trace = replace(run.recorder.trace(), outcome=ending.outcome, failure=ending.failure)
    found = lessons.of_run(run.plan.project, run.recorder.masker.data(trace), run.workflow)
    if found or trace.lessons:
        run.recorder.emit(events.LessonsFound(found))
