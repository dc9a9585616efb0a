"""The traps of httpx and tenacity, against loopback servers."""

import gzip
import subprocess
import sys
import time

import pytest
from harness.hosts import Reply, Server

from gatepress.net import client
from gatepress.process import polling
from gatepress.process.stop import Stop


def get(url, headers=None, seconds=60):
    return client.request(url, headers or {}, deadline=time.monotonic() + seconds, stop=Stop())


def test_headers_follow_a_redirect_only_within_their_origin(server):
    with Server() as other:
        server.routes["/a"] = Reply("", 302, {"location": "/b"})
        server.routes["/b"] = Reply("", 302, {"location": f"{other.url}/c"})
        assert get(f"{server.url}/a", {"X-Token": "t"}).url == f"{other.url}/c"
    assert [request.headers.get("x-token") for request in server.requests] == ["t", "t"]
    assert "x-token" not in other.requests[0].headers


def test_ten_redirects_are_followed(server):
    server.routes["*"] = [Reply("", 302, {"location": "/again"})] * 10 + [Reply("End")]
    assert get(server.url).body == b"End"


def test_a_dripping_answer_meets_the_deadline(server):
    def drip():
        while True:
            yield b"x"
            time.sleep(0.02)

    server.routes["*"] = Reply(drip())
    with pytest.raises(client.Unreachable, match="no whole answer"):
        get(server.url, seconds=0.5)


@pytest.mark.parametrize("encoding", ["gzip", "identity"])
def test_the_body_is_capped_after_decompression(server, encoding):
    pack = gzip.compress if encoding == "gzip" else bytes
    headers = {"content-encoding": encoding}
    server.routes["/fits"] = Reply(pack(bytes(client.BODY_LIMIT)), headers=headers)
    server.routes["/bomb"] = Reply(pack(bytes(client.BODY_LIMIT + 1)), headers=headers)
    assert len(get(f"{server.url}/fits").body) == client.BODY_LIMIT
    with pytest.raises(client.Unreachable, match="limit of 20 MiB"):
        get(f"{server.url}/bomb")


def test_proxy_variables_do_not_apply_to_loopback(server, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        get(server.url)
    assert (server.paths, proxy.paths) == (["/"], [])


def test_proxy_variables_apply_elsewhere(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    get("http://site.invalid/post")
    assert server.paths == ["http://site.invalid/post"]


@pytest.mark.parametrize("location", ["http://[bad", "ftp://127.0.0.1/", "http://127.0.0.1:x/"])
def test_a_redirect_to_nonsense_is_unreachable(server, location):
    server.routes["*"] = Reply("", 302, {"location": location})
    with pytest.raises(client.Unreachable):
        get(server.url)


def test_httpx_is_loaded_without_its_command_line():
    code = "import sys, gatepress.net.client as c; c.load_libraries(); print('rich' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"


def test_polling_never_pauses_past_its_deadline():
    class Watched(Stop):
        def sleep(self, seconds):
            pauses.append(seconds)

    pauses = []
    deadline = time.monotonic() + 0.4
    assert polling.poll(
        lambda: "no", lambda _: False, deadline=deadline, interval=9, stop=Watched()
    )
    assert pauses == []


def test_pauses_grow_to_a_limit():
    assert [polling.pause_after(n, 2) for n in (1, 2, 3, 9999)] == [2, 3, 4.5, 15]
