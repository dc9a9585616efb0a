"""Stands in for the services of language models, and refuses what they refuse."""

import json
import re
from itertools import chain

from harness.hosts import Reply, data

KEY = "sk-test-0123456789abcdef"
ENV = {"MODEL_KEY": KEY}
PROVIDERS = ("openai", "anthropic", "ollama")


def completion(text, stop="stop", **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": stop}
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    return data({"model": "writer-1", "choices": [choice], "usage": usage})


def anthropic_message(text, stop="end_turn"):
    half = len(text) // 2
    blocks = [{"type": "thinking", "thinking": "Hm."}]
    blocks += [{"type": "text", "text": part} for part in (text[:half], text[half:])]
    usage = {"input_tokens": 5, "cache_read_input_tokens": 6, "output_tokens": 7}
    return data({"model": "writer-1", "content": blocks, "stop_reason": stop, "usage": usage})


def ollama_chat(text, stop="stop", read=11, written=7):
    message = {"role": "assistant", "content": text, "thinking": "Hm."}
    counts = {"prompt_eval_count": read, "eval_count": written}
    return data(
        {"model": "writer-1", "message": message, "done": True, "done_reason": stop} | counts
    )


def streamed(provider, answer, ends=True):
    """`answer` is a text, or an iterator of its pieces. Each line is sent in two halves."""
    pieces = re.findall(r"(?s).{1,5}", answer) if isinstance(answer, str) else answer
    first, piece, last = _STREAMS[provider]

    def lines():
        for event in chain(first, map(piece, pieces), last if ends else []):
            text = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
            name = f"event: {event['type']}\n" if provider == "anthropic" else ""
            line = (f"{text}\n" if provider == "ollama" else f"{name}data: {text}\n\n").encode()
            yield from (line[: len(line) // 2], line[len(line) // 2 :])

    kind = "application/x-ndjson" if provider == "ollama" else "text/event-stream"
    return Reply(lines(), 200, {"content-type": kind})


_STREAMS = {
    "openai": (
        [{"model": "writer-1", "choices": [{"delta": {"role": "assistant", "content": None}}]}],
        lambda text: {"choices": [{"delta": {"content": text}, "finish_reason": None}]},
        [
            {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": None},
            {"choices": [], "usage": {"prompt_tokens": 11, "completion_tokens": 7}},
            "[DONE]",
        ],
    ),
    "anthropic": (
        [
            {
                "type": "message_start",
                "message": {"content": [], "usage": {"input_tokens": 11, "output_tokens": 1}},
            },
            {"type": "ping"},
            {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "Hm."}},
        ],
        lambda text: {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}},
        [
            {
                "type": "message_delta",
                "delta": {"stop_reason": "end_turn"},
                "usage": {"output_tokens": 7},
            },
            {"type": "message_stop"},
        ],
    ),
    "ollama": (
        [{"message": {"role": "assistant", "content": "", "thinking": "Hm."}, "done": False}],
        lambda text: {"message": {"role": "assistant", "content": text}, "done": False},
        [{"done": True, "done_reason": "stop", "prompt_eval_count": 11, "eval_count": 7}],
    ),
}
_DIALECTS = {
    "openai": ("/v1/chat/completions", completion),
    "anthropic": ("/v1/messages", anthropic_message),
    "ollama": ("/api/chat", ollama_chat),
}


class Model:
    """Each answer is a text, a Reply or a function of the messages. The last one repeats."""

    def __init__(self, server, *answers, provider="openai"):
        self.server, self.provider, self.answers, self.asked = server, provider, list(answers), []
        route, self._reply = _DIALECTS[provider]
        server.routes[route] = self._answer

    def step(self, name="post", uses="llm", **keys):
        base = self.server.url + "/v1" * (self.provider == "openai")
        usual = {"provider": self.provider, "base_url": base, "model": "writer", "interval": "10ms"}
        usual |= {} if self.provider == "ollama" else {"key_env": "MODEL_KEY"}
        usual |= {"prompt": "prompt.j2", "to": "content/post.md"} if uses == "llm" else {}
        return {
            k: v for k, v in ({"name": name, "uses": uses} | usual | keys).items() if v is not None
        }

    def said(self, index=-1):
        return [(each["role"], each["content"]) for each in self.asked[index]["messages"]]

    def _answer(self, request):
        body, headers = json.loads(request.body), request.headers
        self.asked.append(body)
        roles = [each["role"] for each in body["messages"] if each["role"] != "system"]
        wrong = roles != [*["user", "assistant"] * (len(roles) // 2), "user"]
        if self.provider == "anthropic":
            allowed = headers.get("x-api-key") == KEY
            wrong |= "anthropic-version" not in headers or "max_tokens" not in body
            wrong |= len(roles) != len(body["messages"]) or "temperature" in body
        elif self.provider == "ollama":
            allowed = True
            wrong |= "stream" not in body or "num_predict" not in body["options"]
            tokens = sum(len(each["content"]) for each in body["messages"]) // 4
            if tokens > body["options"].get("num_ctx", 4096):
                if body.get("truncate", True):
                    return ollama_chat("An answer to half of the prompt.")
                return data({"error": "the input length exceeds the context length"}, 400)
        else:
            allowed = headers.get("authorization") == f"Bearer {KEY}"
            wrong |= "max_tokens" in body
        if wrong or not allowed:
            return data({"error": {"message": "Refused."}}, 400 if allowed else 401)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        answer = answer(body["messages"]) if callable(answer) else answer
        if isinstance(answer, Reply):
            return answer
        return streamed(self.provider, answer) if body.get("stream") else self._reply(answer)


def messages_of(run):
    return [json.loads(line) for line in (run.folder / "messages.jsonl").read_bytes().splitlines()]
