"""Which rules a run gets."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gatepress.errors import Fault
from gatepress.memory.rules import Rule
from gatepress.process.stop import Stop
from gatepress.trace.model import LoadedRule
from gatepress.workflow.model import Memory as Setting
from gatepress.workflow.model import Workflow

Hit = tuple[Rule, float]


class Context(Struct):
    """`artifacts/memory_context.json`. `passed_over` has the rules that scored too low."""

    query: str
    search: str
    top_k: int
    min_score: float
    rules: list[LoadedRule]
    passed_over: dict[str, float]
    warnings: list[str]


def query_of(workflow: Workflow, key: str) -> str:
    return " ".join(filter(None, (workflow.intent, workflow.title))) or key.replace("_", " ")


def min_score_of(setting: Setting) -> float:
    default = 0.05 if setting.search == "keywords" else 0.3
    return default if setting.min_score is None else setting.min_score


def ranked(query: str, rules: list[Rule], setting: Setting, project: Path, stop: Stop) -> list[Hit]:
    """Every rule, best first."""
    texts = [" ".join([rule.text, *rule.forbid]) for rule in rules]
    if not rules:
        return []
    if setting.search == "keywords":
        from gatepress.memory import keywords

        scores = keywords.scores(query, texts)
    else:
        from gatepress.memory import embeddings

        scores = embeddings.scores(query, texts, setting, project, stop)
    return sorted(
        zip(rules, (round(each, 4) for each in scores), strict=True), key=lambda hit: -hit[1]
    )


def best(hits: list[Hit], setting: Setting) -> list[Hit]:
    return [hit for hit in hits if hit[1] > 0 and hit[1] >= min_score_of(setting)][: setting.top_k]


def why_always(rule: Rule) -> str | None:
    if rule.category == "prohibition" or rule.forbid:
        return "Prohibitions are always loaded."
    return "It came from this workflow's own runs." if rule.workflow and rule.runs else None


def retrieve(rules: list[Rule], workflow: Workflow, key: str, project: Path, stop: Stop) -> Context:
    """Falls back to keywords if embeddings are unavailable, so that the run does not fail."""
    setting, query, warnings = workflow.memory or Setting(), query_of(workflow, key), []
    own = [rule for rule in rules if rule.applies_to(key)]
    others = [rule for rule in own if not why_always(rule)]
    try:
        hits = ranked(query, others, setting, project, stop)
    except Fault as fault:
        warnings.append(f"Searched by keywords instead: {fault}")
        setting = replace(setting, search="keywords", min_score=None)
        hits = ranked(query, others, setting, project, stop)
    chosen = [(rule, 1.0) for rule in own if why_always(rule)] + (found := best(hits, setting))
    loaded = [
        LoadedRule(
            rule.id,
            rule.text,
            rule.category,
            rule.forbid,
            rule.runs,
            score,
            why_always(rule) or "It fits the intent.",
        )
        for rule, score in chosen
    ]
    passed_over = {rule.id: score for rule, score in hits[len(found) :][:20]}
    return Context(
        query, setting.search, setting.top_k, min_score_of(setting), loaded, passed_over, warnings
    )
