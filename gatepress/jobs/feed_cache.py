"""Asks a feed's server no more than it must: with its ETag, and not before its Retry-After."""

import time
from contextlib import suppress

import msgspec

from gatepress.files import replace_atomically, short_hash, state_home
from gatepress.jobs.fetch import Busy, download, wait_as_asked
from gatepress.kinds.context import StepContext
from gatepress.net.client import Response

_ACCEPT = (
    "application/rss+xml, application/atom+xml, "
    "application/feed+json, application/xml;q=0.9, */*;q=0.8"
)
_DAY = 24 * 3600


class _Kept(msgspec.Struct):
    etag: str = ""
    content_type: str = ""
    body: bytes = b""
    not_before: float = 0


class CachedFeed:
    """The body is kept too, since a feed that has not changed may have items not yet given."""

    def __init__(self, step: StepContext, url: str) -> None:
        self._step, self._url, self._kept = step, url, _Kept()
        self._file = state_home() / "feeds" / short_hash(url)
        with suppress(OSError, msgspec.MsgspecError, ValueError):
            self._kept = msgspec.msgpack.decode(self._file.read_bytes(), type=_Kept)

    def download(self) -> Response:
        kept = self._kept
        if 0 < (wait := kept.not_before - time.time()) <= _DAY:
            wait_as_asked(self._step, self._url, wait)
        try:
            response = download(self._step, self._url, {"accept": _ACCEPT}, kept.etag)
        except Busy as busy:
            self._save(msgspec.structs.replace(kept, not_before=time.time() + min(busy.wait, _DAY)))
            raise
        if response.status != 304:
            return response
        headers = {"etag": kept.etag, "content-type": kept.content_type}
        return Response(response.url, 304, headers, kept.body)

    def keep(self, response: Response) -> None:
        """Only for one that could be read: a body that was cut off must be asked for again."""
        etag, kind = (response.headers.get(name, "") for name in ("etag", "content-type"))
        whole = f"{etag} {kind} ".encode() + response.body
        if etag and self._step.call.masker.file(whole) == whole:  # No secret is stored.
            self._save(_Kept(etag, kind, response.body))

    def _save(self, kept: _Kept) -> None:
        with suppress(OSError):  # It only spares the server.
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            replace_atomically(self._file, msgspec.msgpack.encode(kept))
            for other in self._file.parent.iterdir():
                if other.stat().st_mtime < time.time() - 40 * _DAY:
                    other.unlink()
