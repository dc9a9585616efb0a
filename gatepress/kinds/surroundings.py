"""What a kind can know without a run: before the push, or in `doctor`."""

import time
from collections.abc import Callable, Mapping

from msgspec import Struct

from gatepress.process.stopping import Stop


class Surroundings(Struct):
    """`env` is the step's own. `tip` is the branch's commit from before any push of ours."""

    env: Mapping[str, str]
    stop: Stop
    deadline: float
    remote_url: str | None = None
    branch: str | None = None
    tip: str | None = None
    tip_of: Callable[[str], str] | None = None

    @classmethod
    def for_a_look(
        cls, env: Mapping[str, str], stop: Stop, url: str | None, branch: str | None
    ) -> "Surroundings":
        return cls(env, stop, time.monotonic() + 20, url, branch)
