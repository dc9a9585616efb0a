"""Loopback servers: one that answers as scripted, and one that builds what a remote holds."""

import json
import mimetypes
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

from harness.sites import git

HTML = {"content-type": "text/html; charset=utf-8"}


@dataclass
class Reply:
    """A `body` that is an iterator is sent piece by piece."""

    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=lambda: HTML)


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def query(self):
        return dict(parse_qsl(self.path.partition("?")[2]))


def data(document, status=200, **headers):
    named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return Reply(json.dumps(document), status, {"content-type": "application/json"} | named)


def page(body, title="A new post"):
    return Reply(f"<!doctype html><title>{title}</title><body>{body}</body>")


class Server:
    """A route is a Reply, a function of the Request, or a list whose last item repeats."""

    def __init__(self):
        self.routes = {}
        self.requests = []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                outer.requests.append(request := Request(self.command, self.path, headers, body))
                with suppress(ConnectionError):
                    self.reply(outer.answer(request))

            do_POST = do_PUT = do_PATCH = do_HEAD = do_GET

            def reply(self, reply):
                self.send_response(reply.status)
                body = reply.body.encode() if isinstance(reply.body, str) else reply.body
                if isinstance(body, bytes):
                    self.send_header("content-length", len(body))
                for name, value in reply.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                for piece in [body] if isinstance(body, bytes) else body:
                    self.wfile.write(piece)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def paths(self):
        return [request.path for request in self.requests]

    def answer(self, request):
        route = self.routes.get(request.path.partition("?")[0], self.routes.get("*"))
        if isinstance(route, list):
            route = route.pop(0) if len(route) > 1 else route[0]
        reply = route(request) if callable(route) else route
        return reply or Reply("Not found", 404)


class BuildingHost(Server):
    """Deploys the remote's tip some polls after it appears, and caches a 404 as CDNs do.

    With `polls=None` it deploys as soon as a page is asked for.
    """

    def __init__(self, site, build, output, polls=2, base="/"):
        super().__init__()
        self._base = base
        self._site, self._build, self._output, self._delay = site, build, output, polls
        self._missing = set()
        self._deploy()
        self.routes = {"/version.txt": self._version, "*": self._file}

    def _deploy(self):
        self._commit, self._polls = self._site.tip, 0
        self._folder = self._site.root / f"host-{self._commit}"
        git(self._site.root, "clone", "-q", "--recurse-submodules", self._site.remote, self._folder)
        subprocess.run(self._build, shell=True, cwd=self._folder, check=True, capture_output=True)

    def _version(self, _):
        self._polls = self._polls + 1 if self._site.tip != self._commit else 0
        if self._polls > self._delay:
            self._deploy()
        return Reply(self._commit, headers={})

    def _file(self, request):
        if self._delay is None and self._site.tip != self._commit:
            self._deploy()
        if not request.path.startswith(self._base):
            return None
        path = self._folder / self._output / unquote(request.path).removeprefix(self._base)
        path = path / "index.html" if path.is_dir() else path
        if request.path in self._missing or not path.is_file():
            self._missing.add(request.path)
            return None
        return Reply(path.read_bytes(), headers={"content-type": mimetypes.guess_type(path)[0]})
