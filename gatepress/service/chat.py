"""A conversation with a workflow's drafter."""

import re
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from gatepress.engine.context import Environment
from gatepress.engine.lock import WorkflowLock
from gatepress.engine.notices import Listener
from gatepress.engine.plan import Plan
from gatepress.engine.stages.chat import drafter_of
from gatepress.engine.turn import Audience, Brief, Turn
from gatepress.errors import Fault, GatepressError, NotFound, RecordError, UsageError
from gatepress.history import briefing, lessons
from gatepress.memory.messages import Message, Messages
from gatepress.process.stop import Stop
from gatepress.service.commands import user_here
from gatepress.service.queries import Queries
from gatepress.trace import store
from gatepress.trace.model import Trace, Trigger
from gatepress.workflow import loader

# A run's id, or as much of its start as names the day and the time.
_A_RUN = re.compile(r"(?<![0-9])[0-9]{8}-[0-9]{4}[0-9a-f-]*")
_MOST_NAMED = 3


class Chat:
    """A turn is sent the last `history` messages: this chat's, or if it `continues`, any."""

    def __init__(self, queries: Queries, key: str, *, continues: bool, history: int) -> None:
        self._queries, self._key, self._history = queries, key, history
        self._continues = continues
        self.turns: list[Trace] = []
        loader.load(queries.file).workflow(key)
        plan = self._plan()
        drafter = drafter_of(plan)
        try:
            Environment(plan.secret_names).require(drafter.secrets)
        except Fault as fault:
            raise UsageError(fault.message, fault.remedy) from None

    def earlier(self) -> list[Message]:
        """Read anew for each turn, so that what was forgotten meanwhile is not sent."""
        own = {each.run_id for each in self.turns}
        last = Messages(self._queries.project).last(self._key, self._history)
        return [each for each in last if self._continues or each.run_id in own]

    def say(self, text: str, audience: Audience, stop: Stop, listener: Listener) -> Trace:
        plan, is_alone = self._plan(), len(self._queries.workflows) == 1
        turn = Turn(text, self.earlier(), lambda said: self._brief(plan, said), audience, is_alone)
        with WorkflowLock(plan.project, plan.key, stop, listener, chat=True) as lock:
            lock.take()
            self.turns.append(lock.start(plan, turn=turn))
        return self.turns[-1]

    def _plan(self) -> Plan:
        plan = self._queries.plan_of(self._key)
        return replace(plan, dry_run=True, trigger=Trigger("chat"), requester=user_here())

    def _brief(self, plan: Plan, said: str) -> Brief:
        try:
            [status] = self._queries.statuses(plan.key)
            nights = self._nights(plan, said)
        except GatepressError as error:
            raise Fault(error.message, error.remedy) from None
        own, last = briefing.of_workflow(plan.project, plan.workflow, status), status.last
        return Brief(f"{own}\n\n{nights}", f"{last.run_id}: {last.summary}" if last else None)

    def _nights(self, plan: Plan, said: str) -> str:
        queries, named = self._queries, []
        recent: list[Trace] = []
        for reference in _A_RUN.findall(said)[:_MOST_NAMED]:
            with suppress(NotFound, RecordError):
                named.append(store.load(queries.find_run(reference)))
        for folder in islice(queries.store.folders(plan.key), lessons.WINDOW):
            with suppress(RecordError):
                if len(recent) < briefing.NIGHTS and not (trace := store.load(folder)).dry_run:
                    recent.append(trace)
        nights = briefing.of_nights(recent, named, queries.lessons(plan.key), plan.zone)
        return "\n".join([nights, *queries.damage[:_MOST_NAMED]])
