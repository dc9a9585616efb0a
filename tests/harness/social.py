"""Stand-ins for the services that are told of a post. Each keeps what it was told in `posts`."""

import json
import re

from harness.hosts import Reply, data

TOKEN = "tok-9f8e7d6c5b4a3921"
# Some hooks have only words for a password, which no masker would take for one.
HOOK = "/hooks/lighthouse"
TEXT = "New: {{ run.posts[0].title }} https://example.com/post/"
SAID = "New: A new post https://example.com/post/"


def dropped(_):
    raise ConnectionAbortedError


class Service:
    """`instead` answers a post without taking it; `after` takes it, and then spoils the answer."""

    secret = TOKEN

    def __init__(self, server):
        self.server, self.url, self.posts = server, server.url, []
        self.instead = self.after = None
        server.routes[self.path] = self._post

    @property
    def sent(self):
        return [each for each in self.server.requests if each.path == self.path]

    @property
    def env(self):
        return {"SECRET": self.secret}

    def step(self, **keys):
        whole = {"name": "tell", "uses": self.uses} | self.options() | keys
        return {key: value for key, value in whole.items() if value is not None}

    def _post(self, request):
        reply = self.instead or self.take(request, json.loads(request.body))
        reply = self.after or reply
        return reply(request) if callable(reply) else reply

    def take(self, _, document):
        self.posts.append(document)
        return Reply("", 200)


class Mastodon(Service):
    uses, path = "mastodon", "/api/v1/statuses"
    check = "/api/v1/apps/verify_credentials"

    def __init__(self, server):
        super().__init__(server)
        self.keys, self.scopes = {}, ["write:statuses"]
        server.routes[self.check] = lambda request: (
            self._denied(request) or data({"name": "Blog", "scopes": self.scopes})
        )

    def options(self):
        return {"api_url": self.url, "token_env": "SECRET", "text": TEXT}

    def _denied(self, request):
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return data({"error": "The access token is invalid"}, 401)
        return None

    def take(self, request, document):
        if denied := self._denied(request):
            return denied
        if len(document["status"]) > 500:
            return data({"error": "Validation failed: Text character limit of 500 exceeded"}, 422)
        key = request.headers.get("idempotency-key", object())
        if key not in self.keys:
            self.posts.append(document)
            self.keys[key] = str(len(self.posts))
        return data({"id": self.keys[key], "url": f"{self.url}/@blog/{self.keys[key]}"})


class Bluesky(Service):
    uses, path = "bluesky", "/xrpc/com.atproto.repo.createRecord"
    check, find = "/xrpc/com.atproto.server.createSession", "/xrpc/com.atproto.repo.getRecord"
    did, jwt = "did:plc:ewvi7nxzyoun6zhxrhs64oiz", "header.claims.signature"

    def __init__(self, server):
        super().__init__(server)
        self.keys = []
        server.routes |= {self.check: self._log_in, self.find: self._find}

    def options(self):
        return {"api_url": self.url, "handle": "@blog.test", "password_env": "SECRET", "text": TEXT}

    def _log_in(self, request):
        if json.loads(request.body) != {"identifier": "blog.test", "password": TOKEN}:
            message = "Invalid identifier or password"
            return data({"error": "AuthenticationRequired", "message": message}, 401)
        return data({"did": self.did, "handle": "blog.test", "accessJwt": self.jwt, "active": True})

    def _record(self, key):
        return data({"uri": f"at://{self.did}/app.bsky.feed.post/{key}"})

    def _find(self, request):
        key = request.query["rkey"]
        return self._record(key) if key in self.keys else data({"error": "RecordNotFound"}, 400)

    def take(self, request, document):
        if (request.headers["authorization"], document["repo"]) != (f"Bearer {self.jwt}", self.did):
            return data({"error": "AuthenticationRequired"}, 401)
        if not re.fullmatch("[2-7a-j][2-7a-z]{12}", document["rkey"]):
            return data({"error": "InvalidRequest", "message": "Invalid TID string"}, 400)
        if document["rkey"] in self.keys:
            return data({"error": "InternalServerError", "message": "Internal Server Error"}, 500)
        self.keys.append(document["rkey"])
        self.posts.append(document["record"])
        return self._record(document["rkey"])


class Webhook(Service):
    uses, path = "webhook", HOOK

    @property
    def secret(self):
        return self.url + HOOK

    def options(self):
        return {"url_env": "SECRET", "json": {"text": TEXT}}


class Apprise(Service):
    uses, path = "apprise", HOOK

    @property
    def secret(self):
        return self.url.replace("http", "json") + HOOK

    def options(self):
        return {"url_env": "SECRET", "text": TEXT}


class IndexNow(Service):
    uses, path = "indexnow", "/indexnow"

    def options(self):
        urls = [f"{self.server.url}/post"]
        return {"api_url": self.url + self.path, "key_env": "SECRET", "urls": urls}


SERVICES = (Mastodon, Bluesky, Apprise, Webhook, IndexNow)
