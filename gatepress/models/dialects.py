"""The requests and answers of OpenAI-compatible servers (Ollama is one) and of Anthropic."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from gatepress.net import api
from gatepress.net.client import Response
from gatepress.trace.model import Usage
from gatepress.trace.usage import read_usage

Provider = Literal["openai", "anthropic", "ollama"]
FinishReason = Literal["complete", "truncated", "refused", "unfinished"]

BASE_URLS: dict[Provider, str] = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "ollama": "http://localhost:11434",
}
_ANTHROPIC_VERSION = "2026-10-21"
_FINISH_REASONS: dict[str | None, FinishReason] = {
    "stop": "complete",
    "end_turn": "complete",
    "stop_sequence": "complete",
    "length": "truncated",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "content_filter": "refused",
    "refusal": "refused",
}


class Message(Protocol):
    @property
    def role(self) -> str: ...

    @property
    def content(self) -> str: ...


class Model(Struct):
    """`limit_key` is what the server calls `max_tokens`."""

    provider: Provider
    base_url: str
    name: str
    key: str | None
    max_tokens: int
    limit_key: str
    temperature: float | None

    @property
    def url(self) -> str:
        base = self.base_url.rstrip("/")
        if self.provider != "openai":
            base = base.removesuffix("/v1") + "/v1"
        return base + ("/messages" if self.provider == "anthropic" else "/chat/completions")

    @property
    def headers(self) -> dict[str, str]:
        headers = {"accept": "application/json", "content-type": "application/json"}
        if self.provider == "anthropic":
            headers["anthropic-version"] = _ANTHROPIC_VERSION
            return headers | ({"x-api-key": self.key} if self.key else {})
        return headers | ({"authorization": f"Bearer {self.key}"} if self.key else {})

    def document(self, conversation: Sequence[Message]) -> dict[str, Any]:
        messages = [{"role": each.role, "content": each.content} for each in conversation]
        document: dict[str, Any] = {"model": self.name, self.limit_key: self.max_tokens}
        if self.provider == "anthropic" and messages[0]["role"] == "system":
            document["system"] = messages.pop(0)["content"]
        if self.temperature is not None:
            document["temperature"] = self.temperature
        return document | {"messages": messages}


class Answer(Struct):
    """`stop_reason` is the service's own word for the `ending`."""

    text: str
    ending: FinishReason
    stop_reason: str | None
    model: str | None
    usage: Usage
    latency_ms: int = 0
    requests: int = 1


class _Block(Struct):
    type: str
    text: str = ""


class _ChoiceMessage(Struct):
    content: str | list[_Block] | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _ChoiceMessage
    finish_reason: str | None = None


class _Completion(Struct):
    choices: list[_Choice]
    model: str | None = None
    usage: dict[str, Any] | None = None


class _AnthropicMessage(Struct):
    content: list[_Block]
    stop_reason: str | None = None
    model: str | None = None
    usage: dict[str, Any] | None = None


def read_answer(provider: Provider, response: Response) -> Answer:
    if provider == "anthropic":
        own = api.decode_json(response, _AnthropicMessage)
        return Answer(
            _text(own.content),
            _FINISH_REASONS.get(own.stop_reason, "unfinished"),
            own.stop_reason,
            own.model,
            read_usage(own.usage),
        )
    completion = api.decode_json(response, _Completion)
    usage = read_usage(completion.usage)
    choice = completion.choices[0] if completion.choices else _Choice(_ChoiceMessage())
    refusal, reason = choice.message.refusal, choice.finish_reason
    ending = "refused" if refusal else _FINISH_REASONS.get(reason, "unfinished")
    return Answer(refusal or _text(choice.message.content), ending, reason, completion.model, usage)


def _text(content: str | list[_Block] | None) -> str:
    if isinstance(content, list):
        return "".join(block.text for block in content if block.type == "text")
    return content or ""
