"""Who may read and who may act. Every request passes here first."""

from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gatepress.web.address import Settings
from gatepress.web.auth import Auth
from gatepress.web.requests import HttpError, place_of

_OPEN = ("/healthz", "/sign-in", "/sign-out")
# All but the first check a key that is in the address.
_OPEN_FOLDERS = ("/static/", "/preview/", "/feeds/")
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; frame-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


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
            self._auth.require_token(token)
            return self._auth.signed_in(request, self._auth.name(request), place_of(request))
        # A cookie is sent without its owner's asking, so alone it never changes anything.
        by_cookie = self._auth.has_session(request) and (reads or not is_api)
        if (
            path in _OPEN
            or path.startswith(_OPEN_FOLDERS)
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
