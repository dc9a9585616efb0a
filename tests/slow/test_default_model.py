"""The default model for search by meaning: `pytest tests/slow/test_default_model.py`, 1.1 GB."""

import os
from pathlib import Path

from harness.sites import write

CACHE = {"HF_HOME": os.environ.get("HF_HOME", str(Path(__file__).parents[2] / ".tools/models"))}
RULES = {
    "pictures": "사진은 올리기 전에 용량을 줄인다.",
    "football": "축구 기사는 점수부터 쓴다.",
    "cooking": "A recipe gives its flour and sugar in grams.",
    "money": "Say that it is no financial advice.",
}
INTENTS = {
    "pictures": "이미지 갤러리를 게시합니다",
    "football": "어젯밤 월드컵 경기 결과",
    "cooking": "Bake a cake",
    "money": "주식 투자 소식",
}


def test_past_the_budget_it_chooses_by_meaning_in_korean_and_english(site):
    write(
        site.project,
        {f"memory/{k}.md": f"---\ncategory: routine\n---\n{text}\n" for k, text in RULES.items()},
    )
    setting = {"search": "embeddings", "budget": 45}
    site.workflows(**{k: site.definition(intent=v, memory=setting) for k, v in INTENTS.items()})
    status = site.gatepress("memory", "status", "--json", env=CACHE).json
    assert status["warnings"] == []
    assert [each["rules"][0] for each in status["workflows"].values()] == list(INTENTS)
