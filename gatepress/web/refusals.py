"""A request that cannot be met, and why."""

from gatepress.errors import GatepressError


class Refusal(GatepressError):
    def __init__(self, status: int, message: str, remedy: str = "") -> None:
        super().__init__(message, remedy)
        self.status = status
