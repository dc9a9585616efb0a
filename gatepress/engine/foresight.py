"""Looks at steps before their turn, or in place of it."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module

from gatepress import files
from gatepress.engine import attempts, steps
from gatepress.engine.run import Run
from gatepress.errors import BadValue, Fault
from gatepress.kinds import registry
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import PreflightContext, inside
from gatepress.kinds.registry import Phase
from gatepress.text.decoding import read_typed_file
from gatepress.text.wording import listed
from gatepress.workflow import rendering
from gatepress.workflow.model import Step

_KNOWN_ONLY_LATER = re.compile(r"\b(?:steps|item|files|posts|commit)\b")


def needed_secrets(run: Run) -> list[str]:
    """Those of the workflow, of its reports, and of the steps that are still to run."""
    needed = run.workflow.secrets + (run.workflow.report_secrets() if run.plan.reports else [])
    if run.plan.proposes and not run.progress.pushes("done"):
        needed += run.workflow.forge_secrets()
    phases = registry.OBSERVING if run.progress.sent else registry.PHASES
    for phase in phases:
        if run.plan.dry_run and phase in registry.OBSERVING:
            continue
        for step in run.workflow.steps(phase):
            drafted = phase == "draft" and (step.name in run.progress.settled or run.plan.replay)
            if not (step.optional or drafted) and not _surely_skipped(run, step):
                needed += [name for each in step.with_fallbacks() for name in each.secrets]
    return needed


def require_kinds(run: Run) -> None:
    """A broken plug-in stops the run before anything is drafted."""
    for phase in registry.OBSERVING if run.progress.sent else registry.PHASES:
        for step in run.workflow.steps(phase):
            for each in step.with_fallbacks():
                try:
                    run.plan.kind_of(each, phase)
                except Fault as fault:
                    broken = steps.record_without_running(run, phase, each, Verdict.of(fault))
                    steps.conclude(run, phase, [broken])


def _surely_skipped(run: Run, step: Step) -> bool:
    if step.name in run.plan.skip:
        return True
    with suppress(BadValue):
        return not _KNOWN_ONLY_LATER.search(step.condition or "") and bool(steps.why_not(run, step))
    return False


def warm_up(run: Run) -> None:
    """Later steps' imports cost as much as thirty git calls, and can be done while git works."""
    phases = () if run.plan.dry_run else registry.OBSERVING
    kinds = [
        run.plan.kind_of(step, phase) for phase in phases for step in run.workflow.steps(phase)
    ]

    def load() -> None:
        with suppress(Exception):  # The step meets the error again, and reports it.
            if not all(map(rendering.is_simple, _drafts_texts(run))):
                import_module("gatepress.workflow.expressions")
            for kind in kinds:
                kind.warm_up()

    sys.setswitchinterval(0.0002)  # Or each answer from git would wait 5 ms for its turn.
    threading.Thread(target=load, daemon=True).start()


def _drafts_texts(run: Run) -> Iterator[str]:
    for step in run.workflow.draft:
        yield from (each for each in step.options.values() if isinstance(each, str))
        for name in filter(None, map(step.options.get, ("template", "prompt"))):
            with suppress(BadValue):
                yield read_typed_file(run.plan.project / str(name))


def _rendered(run: Run, step: Step, phase: Phase) -> Iterator[Kind]:
    items = steps.items_of(run, step)
    for item in [None] if items is None else items:
        if not steps.why_not(run, step, item):
            names = attempts.names_for(run, step, item)
            yield rendering.options(run.plan.kind_of(step, phase), step.options, names)


def clear_stale_files(run: Run) -> None:
    """Without this, a builder that skips unchanged files could never pass `output` again, and a
    page that the site no longer has would still be found among the built ones."""
    assert run.site
    for step in run.workflow.checks:
        own = run.plan.kind_of(step, "checks")
        if own.stale_files is Kind.stale_files and own.stale_folders is Kind.stale_folders:
            continue
        with suppress(BadValue):  # The step reports this itself, when its turn comes.
            for kind in _rendered(run, step, "checks"):
                found = (inside(run.root, name) for name in kind.stale_files())
                stale = [file for file in found if file.is_file() and not run.window.wrote(file)]
                homes = (inside(run.root, name) / "index.html" for name in kind.stale_folders())
                stale += [
                    home.parent
                    for home in homes
                    if home.is_file() and run.window.predates_run(home)
                ]
                for path in stale:
                    if not run.site.draft.is_tracked(path.relative_to(run.root).as_posix()):
                        files.remove(path)


def describe_unsent(run: Run, phase: Phase, step: Step) -> Verdict:
    """What a dry run says in place of a deploy wait or a probe."""
    try:
        urls = [url for kind in _rendered(run, step, phase) if (url := kind.target())]
    except BadValue as error:
        # It may need a secret or an output that only a real run has. Otherwise it is a mistake.
        later = [each.name for each in (*run.workflow.deploy, *run.workflow.probes)]
        excusable = (run.plan.dry_run and step.secrets) or not (run.site and run.site.commit)
        if excusable or any(re.search(rf"steps\W+{re.escape(n)}\b", str(step)) for n in later):
            return Verdict("skipped", f"Dry run: not sent, and not rendered ({error.message})")
        verdict = Verdict.of(error)
        verdict.result = "warn" if step.optional else "fail"
        return verdict
    if not urls:
        return Verdict("skipped", "Dry run: not run.")
    verb = "probe" if phase == "probes" else "poll"
    return Verdict("skipped", f"Dry run: would {verb} {listed(urls, 20)}", {"urls": urls})


def refuse_hopeless(run: Run) -> None:
    """What is sure to stop a deploy gate or a probe is better found before the push."""
    for phase in registry.OBSERVING:
        for step in run.workflow.steps(phase):
            verdict = describe_unsent(run, phase, step)
            if not (verdict.stops or step.optional or step.fallback):
                verdict = _unmet_requirement(run, phase, step) or verdict
            if verdict.stops:
                decided = steps.record_without_running(run, phase, step, verdict)
                steps.conclude(run, phase, [decided])


def _unmet_requirement(run: Run, phase: Phase, step: Step) -> Verdict | None:
    remote, kinds = run.site and run.site.remote, []
    assert remote
    if run.plan.kind_of(step, phase).require is not Kind.require:
        with suppress(BadValue):
            kinds = list(_rendered(run, step, phase))
    try:
        for kind in kinds:
            kind.require(
                PreflightContext.with_timeout(run.env(step), run.stop, remote.url, remote.branch)
            )
    except Fault as fault:
        return Verdict.of(fault)
    return None


def skip_the_rest(run: Run, reason: str) -> None:
    """Give each step that was never reached its place in the trace, with the reason."""
    publishes = run.workflow.commit is not None

    def automatic(moment: registry.Moment) -> list[Step]:
        return [steps.automatic_step(name) for name in registry.AUTOMATIC[moment] if publishes]

    order: list[tuple[str, list[Step]]] = [
        ("setup", run.workflow.setup),
        ("draft", run.workflow.draft),
        ("checks", automatic("before_checks") + run.workflow.checks),
        ("push", automatic("after_push")),
        ("deploy", run.workflow.deploy),
        ("probes", run.workflow.probes),
    ]
    for phase, listed_steps in order:
        for step in listed_steps:
            if step.name not in run.progress.reached:
                verdict = Verdict("skipped", f"Not reached: {reason}")
                decided = steps.record_without_running(run, phase, step, verdict)
                if phase in steps.GATE_PHASES:
                    steps.conclude(run, phase, [decided])
