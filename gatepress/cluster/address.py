"""The database's URL, and how to speak of it without its password."""

import os
import re
from urllib.parse import unquote

from gatepress.cluster import VARIABLE
from gatepress.errors import UsageError
from gatepress.text.wording import printable, sentence

_HOST = r"(?:\[[\w:.%]+\]|[\w.%-]*)(?::\d*)?"
_PART = r"(?:[^@/%\s]|%[0-9a-fA-F]{2})*"
_URL = re.compile(
    rf"(?P<scheme>postgres(?:ql)?://)(?:(?P<who>{_PART})@)?"
    rf"(?P<where>{_HOST}(?:,{_HOST})*(?:/[^@?]*)?)(?:\?(?P<query>.*))?"
)


class Address:
    def __init__(self) -> None:
        self.url = os.environ[VARIABLE].strip()
        if not (parts := _URL.fullmatch(self.url)):
            # None of it is shown, since there is no telling which part is the password.
            raise UsageError(
                f"{VARIABLE} is not a PostgreSQL URL.",
                "Write it as postgresql://USER:PASSWORD@HOST:5432/DATABASE, and in the user and "
                "the password write %40 for @, %2F for /, %25 for % and %20 for a space.",
            )
        user, colon, _ = (parts["who"] or "").partition(":")
        who = f"{user}{colon and ':***'}@" if parts["who"] else ""
        self.shown = printable(f"{parts['scheme']}{who}{parts['where']}")
        secret = (parts["query"] or "").partition("password=")[2]
        pieces = {self.url, secret, *re.split("[&=]", secret)}
        self._hidden = sorted({*pieces, *map(unquote, pieces)} - {""}, key=len, reverse=True)

    def explain(self, error: Exception) -> str:
        text = str(error).strip().split("\n")[0]
        text = re.split(r"failed: |FATAL: +", text)[-1]
        # The server never repeats a password, but libpq quotes what it cannot parse.
        if "invalid" in text or "URI" in text or "percent" in text:
            for piece in self._hidden:
                text = text.replace(piece, "***")
        return sentence(printable(text))
