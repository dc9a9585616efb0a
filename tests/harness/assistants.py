"""The official MCP client, connected to the installed command."""

import json
import os
from contextlib import contextmanager
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from harness.command import BIN, PATIENCE


class Assistant:
    """The client checks each result against its tool's schema. `driven` are those that worked."""

    def __init__(self, portal, client):
        self._portal, self.client, self.driven = portal, client, set()
        self.tools = {each.name: each for each in portal.call(client.list_tools).tools}

    def begin(self, name, **arguments):
        return self._portal.start_task_soon(partial(self.client.call_tool, name, arguments))

    def __call__(self, name, **arguments):
        result = self.begin(name, **arguments).result()
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        assert len(result.content[0].text.encode()) < 50_000
        self.driven.add(name)
        return result.structured_content

    def refused(self, name, **arguments):
        result = self.begin(name, **arguments).result()
        assert (result.is_error, result.structured_content) == (True, None), result
        return result.content[0].text

    def failed(self, name, **arguments):
        result = self.begin(name, **arguments).result()
        assert result.is_error, result
        assert result.content[0].text == result.structured_content["summary"]
        return result.structured_content

    def pages(self, **arguments):
        pages = [self("show_run", **arguments)["page"]]
        while (offset := pages[-1]["next_offset"]) is not None:
            pages.append(self("show_run", offset=offset, **arguments)["page"])
        return [page["text"] for page in pages]


@contextmanager
def assistant(site, *allowed, flags=(), mode="auto"):
    """It starts the server in another folder, as clients do."""
    words = ["mcp", "--file", str(site.project / "workflows.yaml"), *flags]
    server = StdioServerParameters(
        command=str(BIN / "gatepress"),
        args=[*words, *(f"--allow={name}" for name in allowed)],
        env=os.environ | site.env | {"SUDO_USER": "ana"},
        cwd=site.root,
    )
    with (site.root / "mcp.log").open("w+") as log, start_blocking_portal() as portal:
        client = Client(stdio_client(server, log), mode=mode, read_timeout_seconds=PATIENCE)
        (connection := portal.wrap_async_context_manager(client)).__enter__()
        try:
            yield Assistant(portal, client)
        finally:  # Given a test's failure, the client would bury it in groups of exceptions.
            connection.__exit__(None, None, None)
        log.seek(0)
        assert "Traceback" not in (said := log.read()), said
