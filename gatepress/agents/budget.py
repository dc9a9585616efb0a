"""What an agent's step may spend."""

from typing import Annotated

from msgspec import Struct

from gatepress.errors import Fault
from gatepress.kinds.options import doc
from gatepress.text.wording import dollars
from gatepress.trace.model import Usage

_Count = Annotated[int, doc("", ge=0)] | None


class Budget(Struct, kw_only=True):
    """For the step with all its retries and repairs. Past a limit, it is ended and fails."""

    tokens: Annotated[_Count, doc("Read and written, cached ones too.")] = None
    cost: Annotated[Annotated[float, doc("", ge=0)] | None, doc("In US dollars.")] = None
    calls: Annotated[_Count, doc("Tool calls, refused ones too.")] = None

    def check(self, usage: Usage, calls: int) -> None:
        for key, spent, limit in self._limits(usage, calls):
            if limit is not None and (spent or 0) > limit:
                words = dollars if key == "cost" else "{:,}".format
                unit = {"tokens": " tokens", "cost": "", "calls": " tool calls"}[key]
                raise Fault(
                    f"The agent went past its budget of {words(limit)}{unit}: {words(spent or 0)}.",
                    f"See in its tool calls where that went. Ask for less, or raise budget.{key}.",
                    recoverability="requires_change",
                    evidence={"budget_exceeded": key},
                )

    def unmeasured(self, usage: Usage) -> list[str]:
        """The limits whose figure nobody has reported."""
        limits = self._limits(usage, 0)
        return [key for key, spent, limit in limits if limit is not None and spent is None]

    def _limits(self, usage: Usage, calls: int) -> list[tuple[str, float | None, float | None]]:
        return [
            ("tokens", usage.tokens, self.tokens),
            ("cost", usage.cost, self.cost),
            ("calls", calls, self.calls),
        ]
