"""The database's URL, and how to speak of it without its password."""

import os
import re
from urllib.parse import unquote

from gatepress.cluster import VARIABLE
from gatepress.errors import UsageError
from gatepress.text.wording import printable, sentence

_EXAMPLE = "postgresql://USER:PASSWORD@HOST:5432/DATABASE"
# Up to the last @, since a mistyped password may hold any character.
_IN_FRONT = re.compile(r"^([a-z]+://[^:/@]*:)(.*)@", re.DOTALL)
_IN_QUERY = re.compile(r"([?&](?:ssl)?password=)(.*)", re.DOTALL)


class Address:
    def __init__(self) -> None:
        self.url = url = os.environ[VARIABLE].strip()
        if not url.startswith(("postgresql://", "postgres://")):
            raise UsageError(f"{VARIABLE} is not a PostgreSQL URL.", f"Write it as {_EXAMPLE}")
        self.shown = printable(_IN_FRONT.sub(r"\1***@", _IN_QUERY.sub(r"\1***", url)))
        front, query = _IN_FRONT.match(url), _IN_QUERY.search(url)
        if front and not query and re.search(r"[@/\s]|%(?![0-9a-fA-F]{2})", front[2]):
            raise UsageError(
                f"{VARIABLE}: the password in {self.shown} has a character that a URL reserves.",
                "Percent-encode it: %40 for @, %2F for /, %25 for % and %20 for a space.",
            )
        typed = [found[2] for found in (front, query) if found]
        pieces = {piece for text in typed for piece in (text, *re.split("[&=@/]", text))}
        self._hidden = sorted({*pieces, *map(unquote, pieces)} - {""}, key=len, reverse=True)

    def explain(self, error: Exception) -> str:
        text = str(error).strip().split("\n")[0]
        text = re.split(r"failed: |FATAL: +", text)[-1]
        # The server never repeats a password, but libpq quotes a URL that it cannot parse.
        if "invalid" in text or "URI" in text:
            for piece in self._hidden:
                text = text.replace(piece, "***")
        return sentence(printable(text))
