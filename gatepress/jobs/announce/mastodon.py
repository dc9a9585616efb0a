"""Posts a status on Mastodon."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from msgspec import Struct

from gatepress.errors import DoctorWarning, Fault
from gatepress.jobs.announce.base import Announcement, Endpoint, InDoubt, public_text, secret_of
from gatepress.kinds.base import Verdict
from gatepress.kinds.context import PreflightContext, StepContext
from gatepress.kinds.options import SecretName, Text, Url, doc, matching
from gatepress.net.api import Api, ApiError
from gatepress.text.wording import listed

_NEW_TOKEN = "Give `token_env` an access token that has the scope write:statuses."
_REMEDIES = {
    401: _NEW_TOKEN,
    403: _NEW_TOKEN,
    404: "Set `api_url` to the address of the Mastodon server itself.",
    422: "Fix what it reports. If `text` is too long, cut a value with `| truncate(300)`.",
}
# With no answer, or a gateway's timeout, the server may still be at work on the request.
_MAY_BE_AT_WORK = (None, 504, 524)
Language = Annotated[str, matching("language", r"[a-z]{2,3}(-[A-Za-z]{2,4})?", 'Try "en".')]


class _Status(Struct):
    id: str
    url: str | None = None


class _Application(Struct):
    name: str
    scopes: list[str] | None = None


class Mastodon(Announcement, kw_only=True):
    """Posts a status, with an `Idempotency-Key` that lets it be repeated for 50 minutes."""

    api_url: Annotated[Url, doc("The server, such as `https://mastodon.social`.")]
    token_env: Annotated[SecretName, doc("The secret variable that holds an access token.")]
    text: Annotated[Text, doc("The status. The server refuses one that is too long.")]
    visibility: Annotated[
        Literal["public", "unlisted", "private"] | None, doc("If it is not the account's usual.")
    ] = None
    language: Annotated[Language | None, doc("An ISO 639 code, such as `en`.")] = None

    # Mastodon keeps the key for an hour. The rest is for slow requests and clocks that differ.
    idempotent_for: ClassVar[float] = 50 * 60
    gives: ClassVar[Mapping[str, str]] = {"url": "The status's page.", "id": "Its id."}

    def send(self, step: StepContext) -> Verdict:
        where, text = step.surroundings, public_text(step, "text", self.text)
        self._require_up(where)
        chosen = {"status": text, "visibility": self.visibility, "language": self.language}
        document = {key: value for key, value in chosen.items() if value}
        headers = self._authorization(where) | {"idempotency-key": step.idempotency_key}
        endpoint = Endpoint(self.api_url, f"{self._base}/statuses", _REMEDIES)
        try:
            status = endpoint.post_for(_Status, where, headers, document)
        except InDoubt as doubt:
            # Older servers store the key only after the status, so a prompt repeat posts twice.
            doubt.is_final = doubt.status in _MAY_BE_AT_WORK
            raise
        outputs = {"url": status.url, "id": status.id}
        return Verdict(
            "pass", f"Posted {status.url or status.id}.", outputs | {"text": text}, outputs
        )

    def diagnose(self, where: PreflightContext) -> str:
        try:
            application = self._application(where)
        except ApiError as error:
            if error.status == 403:
                remedy = "Before 4.3, Mastodon confirms only a token that may also read."
                raise DoctorWarning(error.message, remedy) from None
            error.remedy = _REMEDIES.get(error.status, error.remedy)
            raise
        scopes = application.scopes
        if scopes is not None and not {"write", "write:statuses"} & set(scopes):
            raise Fault(f"The token may not post: its scopes are {listed(scopes)}.", _NEW_TOKEN)
        return f'{self.api_url} knows the token, of "{application.name}". Nothing was sent.'

    @property
    def _base(self) -> str:
        return f"{self.api_url.rstrip('/').removesuffix('/api/v1')}/api/v1"

    def _authorization(self, where: PreflightContext) -> dict[str, str]:
        return {"authorization": f"Bearer {secret_of(where, self.token_env)}"}

    def _application(self, where: PreflightContext) -> _Application:
        api = Api(self._base, self._authorization(where), where.deadline, where.stop)
        return api.get("/apps/verify_credentials", _Application)

    def _require_up(self, where: PreflightContext) -> None:
        """An outage that is met here leaves no doubt, so `resume` can send it however late."""
        try:
            self._application(where)
        except ApiError as error:
            if error.kind in ("unavailable", "timeout", "malformed"):
                raise
