"""Posts on Bluesky, under a record key that a repeat would use again."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, ClassVar

from msgspec import Struct

from gatepress import clock
from gatepress.errors import Fault
from gatepress.jobs.announce.base import Announcement, Endpoint, InDoubt, public_text, secret_of
from gatepress.jobs.announce.bluesky_text import MOST_GRAPHEMES, fitted
from gatepress.kinds.base import Verdict
from gatepress.kinds.context import PreflightContext, StepContext
from gatepress.kinds.options import SecretName, Text, Url, doc
from gatepress.net.api import Api, ApiError

_POSTS = "app.bsky.feed.post"
_TID_DIGITS = "234567abcdefghijklmnopqrstuvwxyz"
_REMEDIES = {
    401: "Check `handle`, and give `password_env` an app password of that account.",
    404: "Set `api_url` to the address of the account's server, its PDS.",
}


class _Session(Struct, rename="camel"):
    did: str
    handle: str
    access_jwt: str
    active: bool = True
    status: str | None = None

    @property
    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.access_jwt}"}


class _Record(Struct):
    uri: str


class Bluesky(Announcement, kw_only=True):
    """Posts with its links marked. A repeat has the same record key, and so cannot post twice."""

    handle: Annotated[Text, doc("The account, such as `notes.bsky.social`.")]
    password_env: Annotated[SecretName, doc("The secret variable that holds an app password.")]
    text: Annotated[Text, doc("The post. Prose is cut to fit 300 characters; a link never is.")]
    api_url: Annotated[Url, doc("The account's server.")] = "https://bsky.social"

    idempotent_for: ClassVar[float] = math.inf
    gives: ClassVar[Mapping[str, str]] = {"url": "The post's page.", "uri": "Its `at://` address."}

    def send(self, step: StepContext) -> Verdict:
        where, whole = step.surroundings, public_text(step, "text", self.text)
        text, facets = fitted(whole)
        session, key = self._log_in(where), _record_key(step)
        place = {"repo": session.did, "collection": _POSTS, "rkey": key}
        record = {"$type": _POSTS, "text": text, "facets": facets, "createdAt": clock.stamp()}
        create = self._endpoint("com.atproto.repo.createRecord", session.access_jwt)
        try:
            made = create.post_for(_Record, where, session.headers, place | {"record": record})
        except Fault:
            # A key that is taken gets a plain 500, so only looking tells it from an outage.
            if not (found := self._find(where, session, place)):
                raise
            made = found
        outputs = {"url": f"https://bsky.app/profile/{session.did}/post/{key}", "uri": made.uri}
        cut = f", cut to {MOST_GRAPHEMES} characters" if text != whole else ""
        return Verdict("pass", f"Posted {outputs['url']}{cut}.", outputs | {"text": text}, outputs)

    def diagnose(self, where: PreflightContext) -> str:
        return f"Logged in to {self.api_url} as {self._log_in(where).handle}. Nothing was sent."

    @property
    def _base(self) -> str:
        return f"{self.api_url.rstrip('/').removesuffix('/xrpc')}/xrpc"

    def _endpoint(self, method: str, secret: str = "") -> Endpoint:
        return Endpoint(self.api_url, f"{self._base}/{method}", _REMEDIES, secret)

    def _log_in(self, where: PreflightContext) -> _Session:
        login = self._endpoint("com.atproto.server.createSession")
        account = {
            "identifier": self.handle.strip().removeprefix("@"),
            "password": secret_of(where, self.password_env),
        }
        try:
            session = login.post_for(_Session, where, {}, account)
        except InDoubt as doubt:
            may_hold_tokens = 200 <= (doubt.status or 0) < 300
            cause = f"{self.api_url} gave no session." if may_hold_tokens else doubt.message
            raise Fault(
                f"The login failed. {cause}",
                "Check `api_url`, the service's status and this machine's network.",
                point="external_service",
                recoverability="safe_to_retry",
            ) from None
        if not session.active:
            message = f"The account {session.handle} is {session.status or 'not active'}."
            raise Fault(message, "Log in to Bluesky to see why.", point="permission_auth")
        return session

    def _find(
        self, where: PreflightContext, session: _Session, place: Mapping[str, str]
    ) -> _Record | None:
        with suppress(ApiError):
            api = Api(self._base, session.headers, where.deadline, where.stop)
            return api.get("/com.atproto.repo.getRecord", _Record, **place)
        return None


def _record_key(step: StepContext) -> str:
    """A TID is microseconds, and ten bits more. All below the run's first second is our key's."""
    second = int(clock.seconds_of(step.call.recorder.state.header.started_at))
    number = (second * 10**6 << 10) + int(step.idempotency_key, 16) % (10**6 << 10)
    return "".join(_TID_DIGITS[number >> shift & 31] for shift in range(60, -1, -5))
