"""The demo's agent. It follows a script and has no model, but speaks ACP as a real one does."""

import itertools
import json
import re
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

_PLAN = ("Read the previous post", "Write the next", "Publish it")
_UNFINISHED = "TODO: a closing line."
_POST = """---
title: "Day {number}: What an agent may do"
date: {time}
---

A scripted agent wrote this, after it had read "{previous}".
It then tried to push, and was refused: the run publishes, and only after the checks.

{ending}
"""
_ids = itertools.count(1)


def _send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def _update(what: str, /, **fields: Any) -> None:
    _send(
        method="session/update",
        params={"sessionId": "demo", "update": {"sessionUpdate": what, **fields}},
    )


def _plan(done: int) -> None:
    statuses = ["completed"] * done + ["in_progress"] + ["pending"] * len(_PLAN)
    pairs = zip(_PLAN, statuses, strict=False)
    _update("plan", entries=[{"content": c, "status": s, "priority": "high"} for c, s in pairs])


def _call(kind: str, title: str, given: dict[str, str], work: Callable[[], object]) -> object:
    """Asks first. Gives what the work gave, or None if it was refused."""
    call = {"toolCallId": f"call-{next(_ids)}"}
    _update("tool_call", **call, kind=kind, title=title, rawInput=given)
    options = [{"optionId": k, "name": k, "kind": k} for k in ("allow_once", "reject_once")]
    asked = {"sessionId": "demo", "toolCall": call, "options": options}
    _send(id=call["toolCallId"], method="session/request_permission", params=asked)
    is_allowed = json.loads(input())["result"]["outcome"].get("optionId") == "allow_once"
    time.sleep(0.3)  # Slowly enough to be watched.
    result = work() if is_allowed else None
    _update("tool_call_update", **call, status="completed" if is_allowed else "failed")
    return result


def _draft(number: int, post: Path) -> str:
    previous = post.with_stem(f"day{number - 1}")
    _plan(0)
    read = _call("read", f"Read {previous}", {"path": str(previous)}, previous.read_text)
    title = re.search('title: "(.*)"', str(read))
    now = datetime.now(UTC).isoformat(timespec="seconds")
    text = _POST.format(number=number, time=now, previous=title and title[1], ending=_UNFINISHED)
    _plan(1)
    _call("edit", f"Write {post}", {"path": str(post)}, lambda: post.write_text(text))
    _plan(2)
    _call("execute", "git push origin main", {"command": "git push origin main"}, lambda: None)
    return f"I wrote {post}, and did not push it."


def _repair() -> str:
    for post in Path("content").rglob("*.md"):
        if _UNFINISHED in (text := post.read_text()):
            fixed = text.replace(_UNFINISHED, "A check sent it back once, for this last line.")
            _call("edit", f"Edit {post}", {"path": str(post)}, partial(post.write_text, fixed))
    return "I finished the last line."


def _answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        about = {"name": "scripted-demo-agent", "version": "1"}
        return {
            "protocolVersion": 1,
            "agentInfo": about,
            "agentCapabilities": {"loadSession": True},
        }
    if method != "session/prompt":
        return {"sessionId": "demo"}
    task = re.search(r"Write day (\d+) to (\S+\.md)", params["prompt"][0]["text"])
    said = _draft(int(task[1]), Path(task[2])) if task else _repair()
    _update("agent_message_chunk", content={"type": "text", "text": said})
    return {"stopReason": "end_turn"}


if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            _send(id=request["id"], result=_answer(request["method"], request["params"]))
