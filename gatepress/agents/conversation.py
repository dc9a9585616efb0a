"""One start of an agent: its session, new or taken up again, and its turns."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gatepress import files
from gatepress.agents import failures
from gatepress.agents.connection import Connection, Gone, Refused, connected
from gatepress.agents.options import AgentOptions, Prepared
from gatepress.agents.record import Record
from gatepress.errors import Fault
from gatepress.kinds.confinement import on_trial, sandbox_of, untrusted
from gatepress.kinds.context import PreflightContext, StepContext
from gatepress.sandbox.runtime import Launch
from gatepress.trace.model import Usage
from gatepress.trace.recorder import Log

_TIME_FOR_A_TRIAL = 60.0


class Conversation:
    """`cost` is what the agent has last said that the whole session has cost."""

    def __init__(
        self, options: AgentOptions, record: Record, prepared: Prepared, connection: Connection
    ) -> None:
        self._options, self._record = options, record
        self._prepared, self._connection = prepared, connection
        self.cost = 0.0

    @property
    def session(self) -> str:
        return self._connection.session

    def open(self, cwd: str, earlier: str | None, earlier_cost: float) -> bool:
        """Whether the agent still has the `earlier` session."""
        prepared = self._prepared
        is_same = self._connection.open_session(cwd, prepared.servers, prepared.start.meta, earlier)
        if prepared.start.mode:
            self._connection.set_mode(prepared.start.mode)
        self.cost = earlier_cost if is_same else 0.0
        return is_same

    def turn(self, text: str) -> str:
        """Gives the reason for which it ended."""
        record, relay, before = self._record, self._prepared.relay, self._record.usage
        stop_reason, usage = self._connection.prompt(text, record, self._count_cost)
        if record.usage.tokens == before.tokens:  # The relay saw none, or there is no relay.
            record.spent(usage)
        record.check_limits()
        if relay and relay.fault:  # Some agents show the error, and end their turn as usual.
            raise failures.of_model(self._options.preset, relay.fault)
        return stop_reason

    def _count_cost(self, total: float) -> None:
        """An agent that knows no price says 0. One that was started again may count from 0."""
        if 0 < total < 10**9 and total != self.cost:
            self._record.spent(Usage(cost=total - self.cost if total > self.cost else total))
            self.cost = total


def home_of(step: StepContext) -> Path:
    call = step.call
    homes = files.agent_homes(call.recorder.state.header.run_id)
    return homes / files.short_hash(call.name, call.item)


@contextmanager
def started(
    options: AgentOptions, step: StepContext, record: Record, log: Log
) -> Iterator[tuple[Conversation, str]]:
    """With the agent's name and version. Whatever goes wrong is raised as a Fault."""
    home = home_of(step)
    home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    inherited = step.declared_env if options.sandbox else step.env

    def output() -> str:
        log.flush()
        return log.tail()

    with ExitStack() as stack:
        prepared = options.prepare(
            inherited, home, record.step_usage, record.spent_on_tokens, stack
        )

        def watch() -> None:
            record.check_limits()
            fault = prepared.relay and prepared.relay.fault
            if fault and fault.recoverability == "blocked_on_auth":  # It would try for minutes.
                raise failures.of_model(options.preset, fault)

        sandbox, limits = sandbox_of(options.sandbox), prepared.limits
        launch = stack.enter_context(
            untrusted(step, sandbox, prepared.argv, step.root, prepared.env, limits)
        )
        with (
            _as_faults(options, prepared, launch, output, step.timeout),
            connected(step.children, launch, log.write, step.deadline, watch) as connection,
        ):
            name = connection.initialize()
            yield Conversation(options, record, prepared, connection), name


def try_out(options: AgentOptions, where: PreflightContext) -> str:
    """For `doctor`: start the agent and a session, and ask its model nothing."""
    assert where.children
    assert where.scratch
    said, inherited = bytearray(), where.declared_env if options.sandbox else where.env
    with ExitStack() as stack:
        home = where.scratch / "trial"
        prepared = options.prepare(inherited, home, Usage(), lambda _: None, stack)
        sandbox, deadline = sandbox_of(options.sandbox), time.monotonic() + _TIME_FOR_A_TRIAL
        launch = stack.enter_context(
            on_trial(sandbox, prepared.argv, prepared.env, prepared.limits)
        )
        with (
            _as_faults(
                options, prepared, launch, lambda: said.decode(errors="replace"), _TIME_FOR_A_TRIAL
            ),
            connected(where.children, launch, said.extend, deadline, lambda: None) as connection,
        ):
            name = connection.initialize()
            connection.open_session(str(home), [], prepared.start.meta, None)
            if prepared.start.mode:
                connection.set_mode(prepared.start.mode)
    return name


@contextmanager
def _as_faults(
    options: AgentOptions,
    prepared: Prepared,
    launch: Launch,
    output: Callable[[], str],
    timeout: float,
) -> Iterator[None]:
    try:
        yield
    except (Gone, Refused, TimeoutError) as error:
        if isinstance(error, Gone):
            launch.require_started(output())
        if prepared.relay and prepared.relay.fault:
            raise failures.of_model(options.preset, prepared.relay.fault) from None
        fault = failures.of_error(options.preset, error, output(), timeout)
        fault.evidence |= {"output_tail": output()} if isinstance(error, Gone) else {}
        raise fault from None
    except OSError as error:
        if error.filename != launch.argv[0]:
            raise
        raise Fault(
            f'The agent "{error.filename}" cannot be started: {error.strerror}.',
            "Check that it exists in the site, and is executable.",
            point="dependency_install",
        ) from None
