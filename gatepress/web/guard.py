"""Who may read and who may act. Every request passes here first."""

import hashlib
import hmac
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gatepress.errors import GatepressError
from gatepress.web.address import Settings

BODY_LIMIT = 256 * 1024
_OPEN = ("/healthz", "/sign-in", "/static/style.css", "/static/live.js", "/static/icon.svg")
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class HttpError(GatepressError):
    def __init__(self, status: int, message: str, remedy: str = "") -> None:
        super().__init__(message, remedy)
        self.status = status


class Auth:
    """The cookie and the forms hold values made from the token, and never the token."""

    def __init__(self, settings: Settings) -> None:
        self._token = settings.token
        self._cookie = f"gatepress-{settings.port}"
        self._session, self.form = (
            hmac.new(self._token.encode(), use, hashlib.sha256).hexdigest()
            for use in (b"session", b"form")
        )

    def has_bearer(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and _same(token.strip(), self._token)

    def has_session(self, request: Request) -> bool:
        return _same(request.cookies.get(self._cookie, ""), self._session)

    def require_form(self, request: Request, given: str) -> None:
        if not (self.has_bearer(request) or _same(given, self.form)):
            raise HttpError(
                403, "This form is not from this server's page.", "Load the page again."
            )

    def signed_in(self, request: Request, token: str, then: str) -> Response:
        if not _same(token.strip(), self._token):
            raise HttpError(401, "That is not this server's token.")
        is_ours = then.startswith(("/runs/", "/workflows/")) and then.isprintable()
        response = RedirectResponse(then if is_ours else "/", 303)
        secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
        response.set_cookie(
            self._cookie,
            self._session,
            max_age=90 * 86400,
            httponly=True,
            samesite="lax",
            secure=secure,
        )
        return response


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        settings: Settings,
        auth: Auth,
        refuse: Callable[[Request, HttpError], Response],
    ) -> None:
        self._app, self._settings, self._auth, self._refuse = app, settings, auth, refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        try:
            app = self._admitted(request)
        except HttpError as refusal:
            app = self._refuse(request, refusal)
        await app(scope, receive, send_safely)

    def _admitted(self, request: Request) -> ASGIApp:
        host, path = request.headers.get("host", ""), request.scope["path"]
        if not self._settings.answers_to(host):
            raise HttpError(
                403,
                f'This server does not answer to the Host "{host}".',
                "If that name is yours, give it with --allow-host.",
            )
        reads, is_api = request.method in ("GET", "HEAD"), path.startswith("/api/")
        if not reads and not self._is_own_origin(request.headers.get("origin"), host):
            raise HttpError(403, "A page of another site may not change anything here.")
        if reads and not is_api and (token := request.query_params.get("token")) is not None:
            return self._auth.signed_in(request, token, path)
        # A cookie is sent without its owner's asking, so alone it never changes anything.
        by_cookie = self._auth.has_session(request) and (reads or not is_api)
        if (
            path in _OPEN
            or (reads and self._settings.is_private)
            or by_cookie
            or self._auth.has_bearer(request)
        ):
            return self._app
        raise HttpError(
            401,
            "This needs the server's token.",
            "Send it as `Authorization: Bearer TOKEN`." * is_api,
        )

    def _is_own_origin(self, origin: str | None, host: str) -> bool:
        try:
            parts = urlsplit(origin or f"//{host}")
            return parts.netloc.lower() == host.lower() or (
                parts.hostname in self._settings.names and not parts.port
            )
        except ValueError:
            return False


async def body_of(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > BODY_LIMIT:
                raise HttpError(413, "The body is larger than the limit of 256 KiB.")
    except ClientDisconnect:
        raise HttpError(400, "The request was cut off.") from None
    return bytes(body)
