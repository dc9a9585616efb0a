"""`chat` with the model of an `llm` step."""

from msgspec.structs import replace

from gatepress.kinds.base import Verdict
from gatepress.kinds.context import StepContext
from gatepress.kinds.model_step import ModelStep
from gatepress.kinds.talk import Question

_ROOM_FOR_DATA = 1024


class LlmChat(ModelStep, kw_only=True):
    def talk(self, step: StepContext, question: Question) -> Verdict:
        model = self
        if question.is_exact:
            # Some models refuse any temperature, so it is set only where it is known to be taken.
            may_set = self.temperature is not None or self.provider == "ollama"
            most = max(self.max_tokens, _ROOM_FOR_DATA)
            model = replace(self, temperature=0 if may_set else None, max_tokens=most)
        thread = self.extended(step, [], "system", question.instructions)
        for each in question.said:
            thread = self.extended(step, thread, each.role, each.content)
        text, evidence = model.ask(step, thread, question.on_text)
        return Verdict("pass", f"{self.model} answered.", evidence, {"text": text})
