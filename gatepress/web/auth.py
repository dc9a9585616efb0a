"""Who holds the token, and what they call themselves."""

import hashlib
import hmac
from urllib.parse import quote, unquote, unquote_to_bytes

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from gatepress.web.address import Settings
from gatepress.web.requests import HttpError, own_place

NAME_HEADER = "Gatepress-Requester"
_NAMELESS = "a holder of the server's token"
_LONGEST_NAME = 80


class Auth:
    """The cookie, forms and links hold values made from the token, and never the token."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cookie = f"gatepress-{settings.port}"
        self.form = self.key_for("form")

    @property
    def keys_last(self) -> bool:
        """Whether they are the same after a restart."""
        return self._settings.token_is_given

    def key_for(self, use: str) -> str:
        """It opens nothing but `use`, and tells nothing of the token."""
        token = self._settings.token.encode()
        return hmac.new(token, use.encode(errors="replace"), hashlib.sha256).hexdigest()

    def is_key_for(self, use: str, given: str) -> bool:
        return _same(given, self.key_for(use))

    def has_bearer(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and _same(token.strip(), self._settings.token)

    def has_session(self, request: Request) -> bool:
        cookie = request.cookies.get(self._cookie, "")
        return _same(cookie, self._session(cookie.partition(".")[2]))

    def may_act(self, request: Request) -> bool:
        return self.has_session(request) or self.has_bearer(request)

    def may_read(self, request: Request) -> bool:
        is_ours = self._settings.answers_to(request.headers.get("host", ""))
        return is_ours and (self._settings.is_private or self.may_act(request))

    def name(self, request: Request) -> str:
        """Empty if the session has none."""
        cookie = request.cookies[self._cookie] if self.has_session(request) else ""
        return unquote(cookie.partition(".")[2])

    def requester(self, request: Request) -> str:
        return self.name(request) or requester_in_header(request)

    def require_token(self, token: str) -> None:
        if not _same(token.strip(), self._settings.token):
            raise HttpError(401, "That is not this server's token.")

    def require_form(self, request: Request, given: str) -> None:
        if not (self.has_bearer(request) or _same(given, self.form)):
            raise HttpError(
                403, "This form is not from this server's page.", "Load the page again."
            )

    def signed_in(self, request: Request, name: str, then: str) -> Response:
        response = RedirectResponse(own_place(then), 303)
        secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
        response.set_cookie(
            self._cookie,
            self._session(quote(_checked(name), safe="")),
            max_age=90 * 86400,
            httponly=True,
            samesite="lax",
            secure=secure,
        )
        return response

    def signed_out(self) -> Response:
        response = RedirectResponse("/sign-in", 303)
        response.delete_cookie(self._cookie)
        return response

    def _session(self, quoted_name: str) -> str:
        """The name is signed with it, so that nobody who lacks the token can change it."""
        if not quoted_name:
            return self.key_for("session")
        return f"{self.key_for(f'session {quoted_name}')}.{quoted_name}"


def requester_in_header(request: Request) -> str:
    sent = request.headers.get(NAME_HEADER, "").encode("latin-1")
    return _checked(unquote_to_bytes(sent).decode(errors="replace")) or _NAMELESS


def _checked(name: str) -> str:
    name = " ".join(name.split())
    # Persian names and emoji have joiners.
    if (
        len(name) > _LONGEST_NAME
        or not name.replace("\u200c", "").replace("\u200d", "").isprintable()
    ):
        raise HttpError(
            400,
            f"The name has control characters, or more than {_LONGEST_NAME} letters.",
            "Give a plain, short one.",
        )
    return name


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode(errors="replace"))
