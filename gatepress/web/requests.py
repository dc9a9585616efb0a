"""Reading a request, and refusing one."""

from typing import TypeVar
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
from starlette.requests import ClientDisconnect, Request

from gatepress.errors import BadArgument, GatepressError, NotFound, Unavailable
from gatepress.text.wording import printable

S = TypeVar("S")

BODY_LIMIT = 256 * 1024
_PAGES = ("/runs/", "/workflows/", "/calendar", "/rules", "/add-rule")


class HttpError(GatepressError):
    def __init__(self, status: int, message: str, remedy: str = "") -> None:
        super().__init__(message, remedy)
        self.status = status


def refusal_of(error: Exception) -> tuple[int, str]:
    """A trace that cannot be read is the project's conflict, and not the server's error."""
    if isinstance(error, BadArgument):
        return 400, printable(f"{error.name}: {error.cause} {error.remedy}")
    status = 404 if isinstance(error, NotFound) else 503 if isinstance(error, Unavailable) else 409
    return error.status if isinstance(error, HttpError) else status, printable(str(error))


async def body_of(request: Request, limit: int = BODY_LIMIT) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise HttpError(413, f"The body is larger than the limit of {limit // 1024} KiB.")
    except ClientDisconnect:
        raise HttpError(400, "The request was cut off.") from None
    return bytes(body)


def query_of(request: Request, shape: type[S]) -> S:
    try:
        return msgspec.convert(dict(request.query_params), shape, strict=False)
    except msgspec.ValidationError as error:
        raise HttpError(400, f"The query is wrong: {error}.", "See /openapi.json.") from None


async def json_of(request: Request, shape: type[S], limit: int = BODY_LIMIT) -> S:
    try:
        return msgspec.json.decode((await body_of(request, limit)).strip() or b"{}", type=shape)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise HttpError(400, f"The body is wrong: {error}.", "See /openapi.json.") from None


async def form_of(request: Request, limit: int = BODY_LIMIT) -> dict[str, str]:
    """It is kept with the request, so that a refusal can give back what was typed."""
    text = (await body_of(request, limit)).decode(errors="replace")
    request.state.form = form = dict(parse_qsl(text, keep_blank_values=True))
    return form


def place_of(request: Request) -> str:
    """The page to come back to: the one asked for, or the one that a form was sent from."""
    path: str = request.scope["path"]
    if request.method in ("GET", "HEAD"):
        query = urlencode([each for each in request.query_params.items() if each[0] != "token"])
        return quote(path, errors="replace") + f"?{query}" * bool(query)
    form = getattr(request.state, "form", {})
    return own_place(form.get("then") or quote(path.rpartition("/")[0], errors="replace"))


def own_place(address: str) -> str:
    """A link must not send someone on to another site."""
    is_ours = address.startswith(_PAGES) and address.isprintable()
    return address if is_ours else "/"
