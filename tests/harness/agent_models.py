"""A scripted model for real agents, which streams as Anthropic, OpenAI and Google do."""

import json
import shlex
from dataclasses import dataclass

from harness.hosts import Reply, data
from harness.models import KEY

TOKENS_IN, TOKENS_OUT = 1000, 50
_STREAM = {"content-type": "text/event-stream"}


@dataclass
class Shell:
    command: str


@dataclass
class Read:
    path: str


@dataclass
class Write:
    path: str
    text: str


class AgentModel:
    """Each turn is a call, a text or a Reply, and the last repeats. `asked` has the requests with
    tools; side requests, as for a title, get a word."""

    def __init__(self, server, *turns, root):
        self.server, self.turns, self.asked, self._root = server, list(turns), [], root
        server.routes["*"] = self._answer

    def _answer(self, request):
        if request.method != "POST":
            return None
        keys = {request.headers.get(name) for name in ("x-api-key", "x-goog-api-key")}
        if KEY not in keys and request.headers.get("authorization") != f"Bearer {self.bearer}":
            error = {"type": "authentication_error", "message": "invalid x-api-key"}
            return data({"type": "error", "error": error}, 401)
        body, path, turn = json.loads(request.body), request.path.partition("?")[0], "Notes"
        if body.get("tools"):
            self.asked.append(request.body.decode())
            turn = self.turns.pop(0) if len(self.turns) > 1 else self.turns[0]
        if isinstance(turn, Reply):
            return turn
        for ending, dialect in _DIALECTS.items():
            if path.endswith(ending):
                call = None if isinstance(turn, str) else self._tool(ending, turn)
                found = dialect(turn, call, f"call_{len(self.asked)}")
                lines = [
                    f"event: {each.get('type')}\n" * ("type" in each)
                    + f"data: {json.dumps(each)}\n\n"
                    for each in found
                ]
                return Reply("".join(lines) + "data: [DONE]\n\n" * ("chat" in ending), 200, _STREAM)
        return None

    bearer = KEY

    def _tool(self, ending, turn):
        path = f"{self._root()}/{getattr(turn, 'path', '')}"
        if ending == "/responses":
            if isinstance(turn, Write):
                turn = Shell(f"printf %s {shlex.quote(turn.text)} > {turn.path}")
            return "exec_command", {"cmd": getattr(turn, "command", None) or f"cat {turn.path}"}
        shell, read, write, key = _TOOLS[ending]
        if isinstance(turn, Shell):
            return shell, {"command": turn.command, "description": "A command"}
        if isinstance(turn, Read):
            return read, {key: path}
        return write, {key: path, "content": turn.text}


def _anthropic(text, call, call_id):
    usage = {"input_tokens": 100, "cache_read_input_tokens": TOKENS_IN - 100, "output_tokens": 1}
    message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "content": []}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    if call:
        block = {"type": "tool_use", "id": call_id, "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    about = {"model": "claude-sonnet-4-5", "usage": usage, "stop_reason": None}
    ending = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": message | about},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": TOKENS_OUT}},
        {"type": "message_stop"},
    ]


def _responses(text, call, call_id):
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    usage["total_tokens"] = TOKENS_IN + TOKENS_OUT
    item = {"type": "message", "id": f"msg_{call_id}", "role": "assistant", "content": []}
    if call:
        item = {"type": "function_call", "call_id": call_id, "name": call[0]}
        events = [
            {"type": "response.output_item.done", "item": item | {"arguments": json.dumps(call[1])}}
        ]
    else:
        whole = item | {"content": [{"type": "output_text", "text": text}]}
        events = [
            {"type": "response.output_item.added", "item": item},
            {"type": "response.output_text.delta", "delta": text},
            {"type": "response.output_item.done", "item": whole},
        ]
    return [
        {"type": "response.created", "response": {"id": call_id}},
        *events,
        {"type": "response.completed", "response": {"id": call_id, "usage": usage}},
    ]


def _chat(text, call, call_id):
    delta = {"role": "assistant", "content": text}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        calls = [{"index": 0, "id": call_id, "type": "function", "function": function}]
        delta = {"role": "assistant", "tool_calls": calls}
    ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT}
    return [
        {"id": call_id, "choices": [{"index": 0, "delta": delta}]},
        {"id": call_id, "choices": [ending], "usage": usage},
    ]


def _google(text, call, _):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": text}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT}
    return [{"candidates": [candidate], "usageMetadata": usage}]


_DIALECTS = {
    "/messages": _anthropic,
    "/responses": _responses,
    "/chat/completions": _chat,
    ":streamGenerateContent": _google,
}
_TOOLS = {
    "/messages": ("Bash", "Read", "Write", "file_path"),
    "/chat/completions": ("bash", "read", "write", "filePath"),
    ":streamGenerateContent": ("run_shell_command", "read_file", "write_file", "file_path"),
}
