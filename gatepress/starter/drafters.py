"""Who writes the posts of a first workflow."""

import shutil
from typing import Literal

from msgspec import Struct

from gatepress.agents.presets import PRESETS, PresetName

DrafterName = Literal["queue", "agent", "llm"]
PROMPT = "jobs/post.md.j2"
_KEYS: dict[PresetName, str] = {
    "claude": "ANTHROPIC_API_KEY",
    "codex": "OPENAI_API_KEY",
    "opencode": "ANTHROPIC_API_KEY",
    "gemini": "GEMINI_API_KEY",
}


class Drafter(Struct):
    """`to_do` is what the user must do before a first run."""

    name: DrafterName
    key_env: str = ""
    agent: PresetName | None = None
    reports_cost: bool = False
    to_do: list[str] = []


def choose(name: DrafterName) -> Drafter:
    if name == "queue":
        return Drafter(name)
    to_do = [f"Say in {PROMPT} what the posts are about."]
    if name == "llm":
        to_do += ["Name the `model` in the workflow file, and put its key in OPENAI_API_KEY."]
        return Drafter(name, "OPENAI_API_KEY", to_do=to_do)
    installed = [each for each, preset in PRESETS.items() if shutil.which(preset.argv[0])]
    agent = installed[0] if installed else "claude"
    preset = PRESETS[agent]
    to_do += [f"With Node 22 or later: npm install -g {preset.package}"] * (not installed)
    to_do += ["Name the `model` in the workflow file."] * (agent == "opencode")
    to_do += [f"Put the key of {preset.title}'s model in {_KEYS[agent]}."]
    return Drafter(name, _KEYS[agent], agent, preset.reports_cost, to_do)
