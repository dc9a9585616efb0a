"""The wall clock, in one place so that tests can set it."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)


def stamp(moment: datetime | None = None) -> str:
    return (moment or now()).astimezone(UTC).isoformat(timespec="milliseconds")


def seconds_of(time: str) -> float:
    """Since the epoch, of a stamp."""
    return datetime.fromisoformat(time).timestamp()
