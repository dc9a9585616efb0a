"""How often the right rule is loaded past the budget. `MODELS` names further models or folders."""

import json
import os
from pathlib import Path

import msgspec

from gatepress.memory import retrieval
from gatepress.memory.embeddings import DEFAULT_MODELS
from gatepress.memory.rules import Rule
from gatepress.process.stop import Stop
from gatepress.workflow.model import Memory, Workflow

PAIRS = json.loads(Path(__file__).with_name("retrieval.json").read_text(encoding="utf-8"))
ROOM = 30


def measure(folder):
    default = DEFAULT_MODELS["embeddings"]
    models = [None, "Xenova/all-MiniLM-L6-v2", default, *os.environ.get("MODELS", "").split()]
    for model in models:
        for language, pairs in PAIRS["languages"].items():
            rules = [Rule(intent, text, "routine") for intent, text in pairs]
            # Any 30 fit this budget, and `top_k` lets no more in.
            budget = sum(sorted(retrieval.size_of([each]) for each in rules)[-ROOM:])
            search = "embeddings" if model else "keywords"
            setting = Memory(search=search, model=model, budget=budget, top_k=ROOM)
            first = loaded = scored = 0
            for intent, _ in pairs:
                workflow = msgspec.convert({"intent": intent}, Workflow)
                workflow.memory = setting
                context = retrieval.retrieve(rules, workflow, "post", folder, Stop())
                assert (len(context.rules), context.warnings) == (ROOM, []), context.warnings
                right = [each for each in context.rules if each.id == intent]
                first += right == context.rules[:1]
                loaded += len(right)
                scored += any(each.score > 0 for each in right)
            luck = "" if model else f" ({loaded - scored} of them with no shared word, by luck)"
            yield (
                f"The right rule of {len(pairs)}, with room for {ROOM}, by "
                f"{Path(model or search).name}, {language}",
                f"loaded {loaded} times{luck}, first {first}",
                "180" if model == default else "none",
            )
