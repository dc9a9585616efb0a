from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from gatepress import files
from gatepress.errors import Doubt, Fault
from gatepress.text.wording import sentence


class Finding(Struct):
    check: str
    result: Literal["pass", "warn", "fail"]
    message: str
    next: str | None = None
    workflow_key: str | None = None


def finding(check: str, look: Callable[[], str | None]) -> Finding | None:
    """`look` says what is in order, or raises what is not."""
    try:
        return Finding(check, "pass", said) if (said := look()) else None
    except Fault as fault:
        remedy = fault.remedy or "Check the address, the host and this machine's network."
        result: Literal["warn", "fail"] = "warn" if isinstance(fault, Doubt) else "fail"
        return Finding(check, result, sentence(fault.message), remedy)
    except OSError as error:
        return Finding(check, "fail", sentence(files.describe(error)), "Check its permissions.")
