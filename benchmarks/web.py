"""How soon an event reaches 200 watchers, and how fast pages are among 100,000 traces."""

import json
import selectors
import socket
import time
from datetime import datetime
from statistics import median, quantiles

from harness.nights import night, nightly
from harness.serving import Served
from harness.sites import Hold, Site, step

STREAMS = 200


def measure(folder):
    site = Site(folder)
    hold = Hold(site)
    steps = [step("hold", hold.shell), *(step(f"step{n}", "sleep 0.1") for n in range(40))]
    started, served = site.workflow(checks=steps).start("run", "post"), Served(site)
    hold.reached()
    request = (
        f"GET /api/runs/{site.traces()[0]['run_id']}/events HTTP/1.0\r\nHost: localhost\r\n\r\n"
    )
    selector, arrivals = selectors.DefaultSelector(), []
    for _ in range(STREAMS):
        (client := socket.create_connection(("127.0.0.1", served.port))).sendall(request.encode())
        selector.register(client, selectors.EVENT_READ, arrivals.append([]) or arrivals[-1])
    time.sleep(2)
    released = time.time()
    hold.release()
    while selector.get_map():
        for key, _ in selector.select():
            if data := key.fileobj.recv(1 << 20):
                key.data.append((time.time(), data))
            else:
                selector.unregister(key.fileobj).fileobj.close()
    started.finish()
    site.close()
    delays = [delay for pieces in arrivals for delay in _delays(pieces, released)]
    result = (
        f"median {median(delays):.0f} ms, p99 "
        f"{quantiles(delays, n=100)[-1]:.0f} ms, worst {max(delays):.0f} ms"
    )
    yield f"From the journal to a client, with {STREAMS} streams", result, "100 ms"


def _delays(pieces, released):
    rest = b""
    for arrived, data in pieces:
        *lines, rest = (rest + data).split(b"\n")
        for line in (each for each in lines if each.startswith(b"data: ")):
            if (
                written := datetime.fromisoformat(json.loads(line[6:])["time"]).timestamp()
            ) > released:
                yield (arrived - written) * 1000


def pages(site):
    """Each page is asked for just after a run, when the index has something to take in."""
    timing = {"schedule": "0 4 * * *", "catch_up": "2d"}
    night(nightly(site, **timing), "On schedule", "--slot", "latest").ended("success")
    served = Served(site)
    paths = ("/", "/calendar", "/calendar?days=91", "/workflows/post", "/runs/ID")
    times = {path: [] for path in (*paths, "/api/runs", "/metrics")}
    for number in range(6):
        for path, taken in times.items():
            run_id = night(site, f"{number} {path}").json["run_id"]
            taken.append(_milliseconds(served, path.replace("ID", run_id)))
    nightly(site, **timing, review="manual")
    for number in range(6):
        path = f"/runs/{night(site, f'Draft {number}').json['run_id']}"
        for name, address in (("/runs/ID, in review", path), ("/runs/ID/edit", f"{path}/edit")):
            times.setdefault(name, []).append(_milliseconds(served, address))
        frame = served.page(path).css_first("iframe").attributes["src"]
        times.setdefault("/preview/…", []).append(_milliseconds(served, frame))
        site.gatepress("cancel", "last")
    site.close()
    for name, taken in times.items():
        path, comma, state = name.partition(",")
        yield (
            f"`GET {path}`{comma}{state}{comma} at 100,000 traces",
            f"{median(taken):.0f} ms (the first: {taken[0]:.0f} ms)",
            "200 ms",
        )


def _milliseconds(served, path):
    began = time.perf_counter()
    assert served.get(path).status == 200
    return (time.perf_counter() - began) * 1000
