"""Stands in for the services of language models, and refuses what they refuse."""

import json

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
            wrong |= body.get("stream", True) or "num_predict" not in body["options"]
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
        return self._reply(answer)


def messages_of(run):
    return [json.loads(line) for line in (run.folder / "messages.jsonl").read_bytes().splitlines()]
