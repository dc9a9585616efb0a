"""How often a search puts the right rule first. `ONNX_MODELS` names further models or folders."""

import json
import os
from pathlib import Path

from gatepress.memory import retrieval
from gatepress.memory.embeddings import DEFAULT_MODELS
from gatepress.memory.rules import Rule
from gatepress.process.stop import Stop
from gatepress.workflow.model import Memory

PAIRS = json.loads(Path(__file__).with_name("retrieval.json").read_text(encoding="utf-8"))


def measure(folder):
    models = [DEFAULT_MODELS["embeddings"], *os.environ.get("ONNX_MODELS", "").split()]
    for setting in (Memory(), *(Memory(search="embeddings", model=each) for each in models)):
        for language, pairs in PAIRS["languages"].items():
            rules = [Rule(intent, text, "routine") for intent, text in pairs]
            found = [
                (
                    intent,
                    [
                        rule.id
                        for rule, _ in retrieval.best(
                            retrieval.ranked(intent, rules, setting, folder, Stop()), setting
                        )
                    ],
                )
                for intent, _ in pairs
            ]
            first, loaded = (
                sum(intent in hits[:most] for intent, hits in found) for most in (1, None)
            )
            others = (sum(len(hits) for _, hits in found) - loaded) / len(pairs)
            name = Path(setting.model or "keywords").name
            yield (
                f"Retrieval by {name}, {language}",
                f"first {first}, loaded {loaded} of {len(pairs)}; {others:.1f} others",
                "none",
            )
