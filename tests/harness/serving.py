"""The real server, on a port of its own."""

import http.client
import json
import re
from urllib.parse import urlencode

from selectolax.lexbor import LexborHTMLParser

from harness.command import PATIENCE, wait_for

TOKEN = "test-token-0123456789"


class Answer:
    def __init__(self, response):
        self.status, self.headers = response.status, response.headers
        self.body = response.read()
        self.text = self.body.decode(errors="replace")

    @property
    def json(self):
        return json.loads(self.text)


class Served:
    def __init__(self, site, *args, command="serve", where="127.0.0.1:0", env=None):
        env = {"GATEPRESS_TOKEN": TOKEN} | (env or {})
        self.started = site.start(command, "--http", where, *args, env=env)
        said = self.started.process.stdout if command == "serve" else self.started.process.stderr
        self.url, self.port = re.search(r"(http://\S+:(\d+))/", said.readline()).groups()
        self.sign_in = said.readline().split()[-1]

    def open(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        named = {name.replace("_", "-"): value for name, value in headers.items() if value}
        connection.request(method, path, body, named)
        return connection.getresponse()

    def get(self, path, **headers):
        return Answer(self.open("GET", path, **headers))

    def page(self, path, **headers):
        return LexborHTMLParser(self.get(path, accept="text/html", **headers).text)

    def post(self, path, document=None, **headers):
        body = document if isinstance(document, bytes | None) else json.dumps(document)
        return Answer(
            self.open("POST", path, body, **{"authorization": f"Bearer {TOKEN}"} | headers)
        )

    def submit(self, path, fields, **headers):
        return Answer(self.open("POST", path, urlencode(fields), **headers))

    def ended(self, run_id):
        """The trace, once the stream has closed."""
        self.get(f"/api/runs/{run_id}/events")
        return wait_for(
            lambda: (
                (run := self.get(f"/api/runs/{run_id}").json["run"])["outcome"] != "running" and run
            )
        )


def words(node):
    return " ".join(node.text().split())


def events_in(stream):
    """Each event's id and data, as they come."""
    fields = {}
    for line in stream:
        name, _, value = line.rstrip(b"\n").partition(b": ")
        if name:
            fields[name] = value
        elif fields:
            yield int(fields.pop(b"id")), fields.pop(b"data")
