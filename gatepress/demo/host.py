"""A static host on loopback. Like a real one, it builds each push a little later."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gatepress import files
from gatepress.demo.project import Demo
from gatepress.errors import Fault, Stopped
from gatepress.process.polling import wait_until
from gatepress.process.stop import Stop

DELAY = 2.0


class _Deployer:
    def __init__(self, demo: Demo) -> None:
        self._demo = demo
        self._git = demo.git.at(demo.remote)
        self._builds = demo.site.with_name("host")
        self._commit = ""
        self.stop = Stop()
        files.remove(self._builds)
        self.live = self._builds
        self._deploy(self._tip())

    def watch(self) -> None:
        """Polls until it is stopped."""
        with suppress(Stopped):
            wait_until(self._deploy_new_push, self.stop, every=0.2)

    def _deploy_new_push(self) -> None:
        with suppress(Fault):
            if (tip := self._tip()) != self._commit:
                self.stop.sleep(DELAY)
                self._deploy(tip)

    def _tip(self) -> str:
        return self._git.check("--git-dir=.", "rev-parse", "main").text

    def _deploy(self, commit: str) -> None:
        self._commit, folder = commit, self._builds / commit
        files.remove(folder)
        git = self._demo.git
        git.check("clone", "-q", "--no-checkout", str(self._demo.remote), str(folder))
        git.at(folder).check("checkout", "-q", "--detach", commit)
        build = [sys.executable, "tools/build.py"]
        if git.children.run(build, cwd=folder, env=git.env, timeout=60, sink=len) == 0:
            (folder / "public/version.txt").write_text(f"{commit}\n")
            self.live = folder / "public"


@contextmanager
def serving(demo: Demo) -> Iterator[str]:
    """Serve on the workflow's own port, or on any free one if that is taken."""
    deployer = _Deployer(demo)

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *args: Any) -> None:
            live: Path = deployer.live
            super().__init__(*args, directory=live)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    wanted = urlsplit(str(demo.project.workflow(demo.workflow).vars.get("site", ""))).port or 0
    try:
        server = ThreadingHTTPServer(("127.0.0.1", wanted), Handler)
    except OSError:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    watcher = threading.Thread(target=deployer.watch)
    watcher.start()
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        deployer.stop.request(signal.SIGTERM)
        watcher.join()
        server.shutdown()
        server.server_close()
