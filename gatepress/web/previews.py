"""A draft's preview. It has no origin and so sends no cookie: its address is what admits it."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gatepress.errors import GatepressError
from gatepress.preview import policy
from gatepress.preview.view import Preview
from gatepress.service.queries import Queries
from gatepress.web.auth import Auth


class Mounted(Struct):
    preview: Preview
    prefix: str


class Previews:
    def __init__(self, queries: Queries, auth: Auth) -> None:
        self._queries, self._auth = queries, auth
        self.route = Route("/preview/{run_id}/{draft}/{key}/{route:path}", self.serve)

    def of(self, folder: Path) -> Mounted | None:
        """A draft's scripts can read the address, so it opens this one draft and nothing else."""
        with suppress(GatepressError, OSError):
            if preview := Preview.of(folder):
                which = f"{folder.name}/{_name_of(preview)}"
                return Mounted(
                    preview, f"/preview/{which}/{self._auth.key_for(f'preview {which}')}/"
                )
        return None

    def serve(self, request: Request) -> Response:
        run_id, draft, key, route = request.path_params.values()
        if not self._auth.is_key_for(f"preview {run_id}/{draft}", key):
            return _refusal("This is not a preview's address. Open it from the run's page.")
        found = self.of(self._queries.find_run(run_id))
        if not found or _name_of(found.preview) != draft:
            return _refusal("The run no longer has this draft. Load its page again.")
        status, headers, body = found.preview.respond(route, found.prefix)
        return Response(body, status, headers)


def _name_of(preview: Preview) -> str:
    return str(preview.tree)[:12]


def _refusal(text: str) -> Response:
    return Response(text, 404, policy.headers("refusal.txt", "/none/"))
