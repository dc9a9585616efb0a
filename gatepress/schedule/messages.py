"""What the daemon and its helpers tell each other."""

from datetime import datetime

from msgspec import Raw, Struct


class Entry(Struct, omit_defaults=True):
    """`definition` stays encoded, which keeps the daemon small. `owed`: there is work now."""

    key: str
    schedule: str | None
    timezone: str
    since: datetime | None
    owed: bool
    definition: Raw
    # For a cluster alone.
    lock: str = ""
    fingerprint: str = ""
    named_files: list[str] = []
    needs_checkout: bool = False


class Survey(Struct):
    """The workflow file as it stood `at` a moment, or else its `error`."""

    at: datetime
    entries: list[Entry] = []
    secret_names: list[str] = []
    warnings: list[str] = []
    error: str | None = None


class Order(Struct):
    file: str
    entry: Entry
    secret_names: list[str]
    awake_since: datetime
    as_json: bool
