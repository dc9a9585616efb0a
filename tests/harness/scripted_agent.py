"""An ACP agent whose turns are Python, given as arguments. The last turn repeats.

It counts its turns in its home folder, so they go on from one start to the next.
"""

import itertools
import json
import os
import subprocess
import sys
import time  # noqa: F401 (for the turns)
from pathlib import Path

COUNT = Path.home() / f"turns-{os.environ.get('GATEPRESS_RUN_ID')}"
_ids = itertools.count(1)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(what, /, **fields):
    params = {"sessionId": "s1", "update": {"sessionUpdate": what, **fields}}
    send(method="session/update", params=params)


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def cost(amount):
    update("usage_update", used=1, size=9, cost={"amount": amount, "currency": "USD"})


def call(kind, title, given=None, *, asks=True, work=lambda: None):
    """Whether it was allowed."""
    about = {"toolCallId": f"t{next(_ids)}"}
    update("tool_call", **about, title=title, kind=kind, rawInput=given)
    if asks:
        kinds = ("allow_always", "allow_once", "reject_once")
        options = [{"optionId": each, "name": each, "kind": each} for each in kinds]
        params = {"sessionId": "s1", "toolCall": about, "options": options}
        send(id="ask", method="session/request_permission", params=params)
        if json.loads(input())["result"]["outcome"]["optionId"] != "allow_once":
            update("tool_call_update", **about, status="failed")
            return False
    work()
    update("tool_call_update", **about, status="completed")
    return True


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    call("edit", f"Write {path}", {"file_path": path}, work=lambda: Path(path).write_text(text))


def sh(script):
    done = subprocess.run(script, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    say(f"{done.stdout.decode()}exit {done.returncode}")


def answer(method, params):
    if method == "initialize":
        can = {"loadSession": not os.environ.get("FORGETS"), "mcpCapabilities": {"http": True}}
        return {"result": {"protocolVersion": 1, "agentCapabilities": can}}
    if method != "session/prompt":
        answer.session = params | {"method": method}
        if method == "session/load":
            say("An old message")
        return {"result": {"sessionId": "s1"}}
    turn = int(COUNT.read_text()) if COUNT.exists() else 0
    COUNT.write_text(str(turn + 1))
    names = {"prompt": params["prompt"][0]["text"], "session": answer.session, "error": None}
    names |= globals() | {"result": {"stopReason": "end_turn"}}
    exec(sys.argv[1:][min(turn, len(sys.argv) - 2)], names)
    return {"error": names["error"]} if names["error"] else {"result": names["result"]}


for line in sys.stdin:
    if "method" in (request := json.loads(line)) and "id" in request:
        send(id=request["id"], **answer(request["method"], request["params"]))
