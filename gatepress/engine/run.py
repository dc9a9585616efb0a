"""A run's state, which all of its phases share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from gatepress.engine import endings, mishaps
from gatepress.engine.attempt_window import AttemptWindow
from gatepress.engine.environment import Environment
from gatepress.engine.plan import Plan
from gatepress.engine.progress import read_progress
from gatepress.engine.spans import Spans
from gatepress.errors import RecordError, Stopped
from gatepress.git.repository import Repository
from gatepress.git.worktree import Worktree
from gatepress.kinds.base import Verdict
from gatepress.kinds.context import Site
from gatepress.process.children import Children
from gatepress.process.locks import LockedFolder
from gatepress.process.stop import Stop
from gatepress.text.decoding import decode
from gatepress.text.front_matter import MARKDOWN_SUFFIXES, read_post
from gatepress.trace import events
from gatepress.trace.model import EffectStatus, LoadedRule
from gatepress.trace.recorder import Call, Recorder
from gatepress.workflow.model import Step
from gatepress.workflow.rendering import Nulls


class Run:
    def __init__(
        self,
        plan: Plan,
        recorder: Recorder,
        environment: Environment,
        place: LockedFolder,
        stop: Stop,
    ) -> None:
        self.plan = plan
        self.workflow = plan.workflow
        self.recorder = recorder
        self.environment = environment
        self.stop = stop
        self.id = recorder.head.run_id
        self.progress = read_progress(recorder.history)
        self.children = Children(stop, place.ledger)
        self.scratch = place.scratch
        self.window = AttemptWindow(place.scratch)
        self.cleanup = ExitStack()
        self.site: Site | None = None
        self.outputs: dict[str, dict[str, Any]] = {
            step.name: Nulls(result="skipped") for step in plan.workflow.every_step()
        }
        self.rules: list[LoadedRule] = recorder.head.rules
        self.rules_changed = False
        self.spans: Spans | None = None
        self.repository: Repository | None = None
        self.worktree: Worktree | None = None
        self.veto: endings.Veto | None = None
        self.vetoed = False
        self.set_aside: list[str] = []
        self.last_call: Call | None = None
        self.kept_tree: str | None = None
        self._posts: dict[tuple[str, str], dict[str, Any]] = {}

    @property
    def root(self) -> Path:
        return self.site.draft.worktree.root if self.site else self.plan.project

    @property
    def last_step(self) -> str:
        steps = self.recorder.trace().steps
        work = [step.name for step in steps if step.phase != "report" and step.uses != "worker"]
        return work[-1] if work else "isolate"

    def effect(self, effect_id: str, kind: str, target: str, status: EffectStatus) -> None:
        self.recorder.effect(effect_id, kind, target, status)
        self.progress.effects[effect_id] = status

    def note(self, event: events.Event) -> None:
        """Journal an event that this run's later phases must know of too."""
        self.recorder.emit(event)
        self.progress.apply(event)

    def set_scope(self, **changes: Any) -> None:
        known = self.recorder.head.scope
        if (scope := replace(known, **changes)) != known:
            self.recorder.emit(events.ScopeChanged(scope))

    def names(self, step: Step | None = None) -> dict[str, Any]:
        """What expressions see."""
        plan = self.plan
        changes = self.site.draft.changes if self.site else []
        return {
            "run": {
                "id": self.id,
                "date": plan.time[:10],
                "time": plan.time,
                "dry_run": plan.dry_run,
                "project": str(plan.project),
                "commit": self.site.commit if self.site else None,
                "files": [change.path for change in changes if change.action != "delete"],
                "posts": self.posts(),
            },
            "vars": plan.variables,
            "steps": self.outputs,
            "env": self.environment.visible(self._secrets_of(step)),
            "rules": msgspec.to_builtins(self.rules),
        }

    def env(self, step: Step | None = None) -> dict[str, str]:
        return self.environment.whole(self._secrets_of(step)) | {
            "GATEPRESS_RUN_ID": self.id,
            "GATEPRESS_DATE": self.plan.time[:10],
            "GATEPRESS_PROJECT": str(self.plan.project),
            "GATEPRESS_DRY_RUN": "1" if self.plan.dry_run else "",
            "GATEPRESS_COMMIT": (self.site and self.site.commit) or "",
        }

    def posts(self) -> list[dict[str, Any]]:
        posts = []
        for change in self.site.draft.changes if self.site else ():
            if change.is_file and change.path.lower().endswith(MARKDOWN_SUFFIXES):
                if (key := (change.path, change.new_blob)) not in self._posts:
                    file = self.root / change.path
                    post = read_post(decode(file.read_bytes(), "replace") if file.is_file() else "")
                    fields = {"title": post.title, "front_matter": post.front_matter}
                    self._posts[key] = {"path": change.path} | fields
                posts.append(self._posts[key])
        return posts

    def begin_call(
        self,
        name: str,
        phase: str,
        uses: str,
        before: str,
        reason: str | None = None,
        item: int | None = None,
    ) -> Call:
        self.progress.reached.add(name)
        self.last_call = Call(self.recorder, name, phase, uses, before, reason=reason, item=item)
        return self.last_call

    def perform(
        self,
        phase: str,
        before: str,
        work: Callable[[Call], Verdict],
        name: str | None = None,
        uses: str | None = None,
    ) -> Verdict:
        """One of the engine's own steps, by default named after its phase. Failing ends the run."""
        name = name or phase
        call = self.begin_call(name, phase, uses or ("git" if self.plan.repo else phase), before)
        verdict = self.judged(call, lambda: work(call))
        call.finish(verdict.result, verdict.message, verdict.evidence)
        if verdict.stops:
            raise endings.failed(self.recorder.head, name, phase, verdict)
        return verdict

    def judged(self, call: Call, work: Callable[[], Verdict]) -> Verdict:
        """The work's verdict, with any error of its own turned into a failed one."""
        try:
            verdict = work()
        except Stopped as stopped:
            call.finish(
                "inconclusive",
                "The run was stopped.",
                {"signal": stopped.signal, "cancelled": not stopped.signal},
            )
            raise
        except RecordError:
            raise
        except Exception as error:
            verdict = endings.verdict_of(error)
        return mishaps.explained(verdict, call.phase, self.scratch, self.worktree)

    @contextmanager
    def failing_as(self, phase: str) -> Iterator[None]:
        """For work between steps, which gets a place in the trace only if it fails."""
        try:
            yield
        except (endings.Ending, RecordError):
            raise
        except Exception as error:
            verdict = endings.verdict_of(error)
            self.perform(phase, "The run was between steps.", lambda _: verdict)

    def _secrets_of(self, step: Step | None) -> list[str]:
        return self.workflow.secrets + (step.secrets if step else [])
