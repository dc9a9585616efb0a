"""The daemon's log: plain lines on stderr, or JSON lines on stdout."""

import os
from contextlib import suppress
from typing import Literal

import msgspec

from gatepress import clock
from gatepress.text.wording import printable

Level = Literal["info", "warning", "error"]


class Log:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json

    def write(self, event: str, message: str, level: Level = "info", **fields: str | None) -> None:
        """One write for each entry, so that the lines of several processes do not mix."""
        time, message = clock.stamp(), printable(message)
        if self.as_json:
            entry = {"time": time, "level": level, "event": event, "message": message} | fields
            data = msgspec.json.encode(entry) + b"\n"
        else:
            about = " ".join(filter(None, (fields.get("workflow_key"), fields.get("run_id"))))
            start = f"{time} {level} {about}: " if about else f"{time} {level} "
            data = "".join(f"{start}{line}\n" for line in message.split("\n")).encode()
        with suppress(OSError):
            os.write(1 if self.as_json else 2, data)
