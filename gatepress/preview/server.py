"""Serves one run's preview by itself, with the standard library alone."""

import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from gatepress.errors import GatepressError
from gatepress.preview import policy
from gatepress.preview.view import Preview, Response


class Server:
    """`/` leads to the secret prefix only if it `is_private`: on loopback, where no stranger asks.

    Another site's page cannot see where that leads.
    """

    def __init__(self, folder: Path, answers_to: Callable[[str], bool], is_private: bool) -> None:
        self.prefix = f"/{secrets.token_urlsafe(16)}/"
        self._folder, self._answers_to, self._is_private = folder, answers_to, is_private

    def respond(self, host: str, target: str) -> Response:
        path, size = target.partition("?")[0], len(self.prefix)
        if not self._answers_to(host):
            return self._refusal(403, "This server does not answer to that Host.")
        if path == "/" and self._is_private:
            return 302, self._refusal(302, "")[1] | {"location": self.prefix}, b""
        if not secrets.compare_digest(path[:size].encode(), self.prefix.encode()):
            return self._refusal(404, "Open the address that `gatepress preview` printed.")
        try:
            preview = Preview.of(self._folder)  # An edit or a repair may have changed it.
        except GatepressError as error:
            return self._refusal(503, str(error))
        if not preview:
            return self._refusal(404, "The run has no draft to show now.")
        return preview.respond(unquote(path[size:]), self.prefix)

    @contextmanager
    def serving(self, listener: socket.socket) -> Iterator[None]:
        respond = self.respond

        class Handler(BaseHTTPRequestHandler):
            protocol_version, timeout = "HTTP/1.1", 60

            def handle(self) -> None:
                with suppress(ConnectionError):
                    super().handle()

            def do_GET(self) -> None:
                status, headers, body = respond(self.headers.get("host", ""), self.path)
                self.send_response(status)
                for name, value in (headers | {"content-length": str(len(body))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body if self.command == "GET" else b"")

            do_HEAD = do_GET

            def log_message(self, *_: object) -> None:
                pass

        server = ThreadingHTTPServer(("", 0), Handler, bind_and_activate=False)
        server.socket.close()
        server.socket = listener
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()

    def _refusal(self, status: int, text: str) -> Response:
        headers = policy.headers("refusal.txt", "/none/")
        del headers["access-control-allow-origin"]
        return status, headers, f"{text}\n".encode(errors="replace")
