"""What the kinds that speak to a model share: the options, and a question put on record."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal

from msgspec.structs import replace

from gatepress.errors import Fault
from gatepress.kinds.base import Kind
from gatepress.kinds.context import StepContext
from gatepress.kinds.options import SecretName, Text, Url, doc
from gatepress.models import answers, chat
from gatepress.models.dialects import BASE_URLS, Answer, Model, Provider, context_for
from gatepress.net.client import load_libraries
from gatepress.text.wording import quoted
from gatepress.trace.messages import Message, Role
from gatepress.trace.model import Usage


class ModelStep(Kind, kw_only=True):
    provider: Annotated[Provider, doc("`openai` is any server with OpenAI's chat API.")] = "openai"
    base_url: Annotated[
        Url | None,
        doc(
            "By default the provider's own, or Ollama's on this "
            "machine. For `openai`, with its `/v1`."
        ),
    ] = None
    model: Annotated[Text, doc("The model's name there.")]
    key_env: Annotated[SecretName | None, doc("The secret variable that holds the API key.")] = None
    max_tokens: Annotated[
        int, doc("The longest answer. One that is cut off is not used.", ge=1)
    ] = 4096
    max_tokens_key: Annotated[
        Literal["max_completion_tokens", "max_tokens"],
        doc("For `openai`: what the server calls that limit. Some read only `max_tokens`."),
    ] = "max_completion_tokens"
    temperature: Annotated[
        float | None, doc("By default, the service's. Not for `anthropic`.", ge=0, le=2)
    ] = None
    num_ctx: Annotated[
        int | None,
        doc(
            "For `ollama`: its context in tokens. By default it fits the prompt and `max_tokens`.",
            ge=1,
        ),
    ] = None

    @classmethod
    def warm_up(cls) -> None:
        load_libraries()

    @classmethod
    def option_errors(
        cls, options: Mapping[str, Any], publishes: bool
    ) -> Iterator[tuple[str, str, str]]:
        provider = options.get("provider", "openai")
        if provider in ("openai", "anthropic") and not options.keys() & {"key_env", "base_url"}:
            yield (
                "provider",
                f"{provider} needs a key.",
                "Name the variable that holds it in `key_env`.",
            )
        if provider == "anthropic" and "temperature" in options:
            yield "temperature", "Anthropic's API does not take one.", "Remove it."
        if provider in ("openai", "anthropic") and "num_ctx" in options:
            yield "num_ctx", "only Ollama takes it.", "Remove it, or set `provider: ollama`."

    def extended(
        self,
        step: StepContext,
        thread: list[Message],
        role: Role,
        content: str,
        from_run: str | None = None,
    ) -> list[Message]:
        return [
            *thread,
            step.call.say(role, content, thread[-1] if thread else None, from_run=from_run),
        ]

    def ask(
        self, step: StepContext, thread: list[Message], on_text: Callable[[str], None] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """The answer without its wrapping, and the evidence. One that is not whole is a Fault."""
        model = Model(
            self.provider,
            self.base_url or BASE_URLS[self.provider],
            self.model,
            step.env[self.key_env].strip() if self.key_env else None,
            self.max_tokens,
            self.max_tokens_key if self.provider == "openai" else "max_tokens",
            self.temperature,
            self.num_ctx or context_for(thread, self.max_tokens),
        )
        step.call.waiting(f"Asking {self.model}.")
        try:
            answer = _ask(step, model, thread, on_text)
        except chat.NoOllamaApi:  # A proxy may pass on only its OpenAI-compatible routes.
            base = model.url.removesuffix("/api/chat") + "/v1"
            answer = _ask(
                step, model := replace(model, provider="openai", base_url=base), thread, on_text
            )
        step.call.spent(answer.usage)
        self.before_keeping(step, answer.text)
        usage = _counts(answer.usage)
        text, name = answers.strip_wrapping(answer.text), answer.model or self.model
        kept = step.call.say(
            "assistant",
            answer.text,
            thread[-1],
            model=name,
            usage=usage,
            latency_ms=answer.latency_ms,
            complete=answer.ending == "complete" and bool(text),
        )
        evidence = {
            "provider": self.provider,
            "url": model.url,
            "model": name,
            "stop_reason": answer.stop_reason,
            "usage": usage,
            "latency_ms": answer.latency_ms,
            "requests": answer.requests,
            "message": kept.id,
        }
        if not kept.complete:
            raise Fault(*self._shortfall(model, answer), evidence=evidence)
        return text, evidence

    def before_keeping(self, step: StepContext, answer: str) -> None:
        """The last moment to tell the masker of a secret in it."""

    def _shortfall(self, model: Model, answer: Answer) -> tuple[str, str]:
        match answer.ending:
            case "truncated":
                return (
                    f"The answer of {self.model} was truncated ({answer.stop_reason}).",
                    f"Raise `max_tokens` from {self.max_tokens}, or ask for less.",
                )
            case "overflowed":
                return (
                    f"The prompt and the answer do not fit in the context of {self.model}.",
                    chat.overflow_remedy(model),
                )
            case "refused":
                words = f": {quoted(answer.text)}" if answer.text.strip() else ""
                return f"{self.model} refused to answer{words}.", "Change the prompt."
            case "unfinished":
                return (
                    f"{self.model} stopped before its answer's end "
                    f"({answer.stop_reason or 'no reason given'}).",
                    "Ask for plain text, with no tools.",
                )
        return (
            f"The answer of {self.model} is empty.",
            "Change the prompt, or give the step `retries`.",
        )


def _ask(
    step: StepContext, model: Model, thread: list[Message], on_text: Callable[[str], None] | None
) -> Answer:
    return chat.ask(
        model,
        thread,
        deadline=step.deadline,
        interval=step.interval,
        stop=step.children.stop,
        on_wait=step.call.waiting,
        on_text=on_text,
    )


def _counts(usage: Usage) -> dict[str, int]:
    if usage.tokens is None:
        return {}
    counts = {"input_tokens": usage.input_tokens or 0, "output_tokens": usage.output_tokens or 0}
    return counts | {"total_tokens": usage.tokens}
