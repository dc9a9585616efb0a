"""For what leaves the machine: a trace keeps a credential that no draft had and nobody declared."""

from collections.abc import Iterator
from typing import TypeVar, cast

import msgspec

from gatepress.kinds.credentials import Scanner
from gatepress.trace.masking import Masker

T = TypeVar("T")


def without_credentials(value: T, scanner: Scanner) -> T:
    """Each of a known shape is masked, wherever it stands. Raises a Fault if none can be sought."""
    masker = Masker({})
    texts = dict.fromkeys(_texts_in(msgspec.to_builtins(value)))
    for _, credential in scanner.scan({str(at): text for at, text in enumerate(texts)}):
        masker.add_undeclared(credential.rule, credential.value)
    return cast(T, masker.data(value))


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.items() if isinstance(value, dict) else value:
            yield from _texts_in(each)
