"""What it takes to start each known agent unattended, in the mode in which it asks."""

import json
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

PresetName = Literal["claude", "codex", "opencode", "gemini"]


class Wanted(Struct):
    """`url` and `key` are the relay's, if there is one. `cost` is what is left of the budget.

    `programs` are those that the policy refuses some use of. `own_variables` are the step's `env`.
    """

    url: str | None
    key: str | None
    real_key: str
    model: str | None
    is_confined: bool
    cost: float | None
    programs: list[str]
    own_variables: list[str]


class Start(Struct):
    """`meta` goes with the request for a session. `home_files` are written in a scratch home."""

    env: dict[str, str | None]
    mode: str | None = None
    meta: dict[str, Any] = {}
    home_files: dict[str, str] = {}


class Preset(Struct):
    """`login_hosts` are those that it needs when it signs in by itself, with no relay."""

    title: str
    argv: list[str]
    package: str
    base_url: Callable[[str], str | None]
    login_hosts: list[str]
    login: str
    start: Callable[[Wanted], Start]
    reports_cost: bool = False


def _claude(wanted: Wanted) -> Start:
    is_subscription = wanted.real_key.startswith("sk-ant-oat")
    env = {
        "ANTHROPIC_BASE_URL": wanted.url,
        "CLAUDE_CODE_OAUTH_TOKEN" if is_subscription else "ANTHROPIC_API_KEY": wanted.key,
        "ANTHROPIC_MODEL": wanted.model,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    # Even its mode that asks lets reading, and whatever a settings file allows, pass unasked.
    settings = {"permissions": {"ask": ["*"]}, "skipWebFetchPreflight": True}
    options = {"settings": settings, "promptSuggestions": False} | (
        {} if wanted.cost is None else {"maxBudgetUsd": wanted.cost}
    )
    return Start(env, "default", {"claudeCode": {"options": options}})


def _codex(wanted: Wanted) -> Start:
    config: dict[str, Any] = {"model": wanted.model} if wanted.model else {}
    if wanted.url:
        provider = {"name": "Gatepress", "base_url": wanted.url, "env_key": "GATEPRESS_MODEL_KEY"}
        config |= {"model_provider": "gatepress", "model_providers": {"gatepress": provider}}
    env = {"CODEX_CONFIG": json.dumps(config), "GATEPRESS_MODEL_KEY": wanted.key, "NO_BROWSER": "1"}
    if wanted.url:
        env |= {"MODEL_PROVIDER": "gatepress"}
    if not wanted.is_confined:
        return Start(env, "read-only")
    if "CODEX_HOME" in wanted.own_variables:  # The user's, which has no profile of ours.
        return Start(env, "agent-full-access")
    # It has no mode that asks about everything, only rules for commands that begin with a word.
    rules = [f'prefix_rule([{json.dumps(each)}], decision="prompt")\n' for each in wanted.programs]
    home = {".codex/config.toml": _CODEX_PROFILE, ".codex/rules/gatepress.rules": "".join(rules)}
    return Start(env, "permission-profile:gatepress", {}, home)


def _opencode(wanted: Wanted) -> Start:
    config: dict[str, Any] = {"permission": {"*": "ask"}, "autoupdate": False, "share": "disabled"}
    config |= {"snapshot": False, "experimental": {"continue_loop_on_deny": True}}
    config |= {"model": wanted.model} if wanted.model else {}
    if wanted.url and wanted.model:
        name, _, model = wanted.model.partition("/")
        name, model = (name, model) if model else ("gatepress", name)
        provider = {"options": {"baseURL": wanted.url, "apiKey": wanted.key}, "models": {model: {}}}
        own = {} if name in _OPENCODE_PROVIDERS else {"npm": "@ai-sdk/openai-compatible"}
        config |= {"provider": {name: provider | own}, "model": f"{name}/{model}"}
        config |= {"enabled_providers": [name]}
    return Start(
        {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    )


def _gemini(wanted: Wanted) -> Start:
    env = {
        "GOOGLE_GEMINI_BASE_URL": wanted.url,
        "GEMINI_API_KEY": wanted.key,
        "GEMINI_MODEL": wanted.model,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "NO_BROWSER": "1",
    }
    return Start(env, "default")


# Its own sandbox cannot start inside another, and its own mode without one never asks.
_CODEX_PROFILE = """
approval_policy = "on-request"
approvals_reviewer = "user"
default_permissions = "gatepress"
[permissions.gatepress]
filesystem = {":root" = "write"}
network = {enabled = true}
"""
_OPENCODE_PROVIDERS = {
    "anthropic": "https://api.anthropic.com/v1",
    "openai": "https://api.openai.com/v1",
    "google": "https://generativelanguage.googleapis.com/v1beta",
    "openrouter": "https://openrouter.ai/api/v1",
}
PRESETS: dict[PresetName, Preset] = {
    "claude": Preset(
        "Claude Code",
        ["claude-agent-acp"],
        "@agentclientprotocol/claude-agent-acp",
        lambda _: "https://api.anthropic.com",
        ["api.anthropic.com", "platform.claude.com"],
        "Give `key_env` a variable with an API key, or with the token of `claude setup-token`.",
        _claude,
        reports_cost=True,
    ),
    "codex": Preset(
        "Codex",
        ["codex-acp"],
        "@agentclientprotocol/codex-acp",
        lambda _: "https://api.openai.com/v1",
        ["chatgpt.com", "auth.openai.com"],
        "Give `key_env` a variable with an API key, or sign in again with `codex login`.",
        _codex,
    ),
    "opencode": Preset(
        "OpenCode",
        ["opencode", "acp"],
        "opencode-ai",
        lambda model: _OPENCODE_PROVIDERS.get(model.partition("/")[0]),
        [],
        "Give `key_env` a variable with an API key, or sign in again with `opencode auth login`.",
        _opencode,
        reports_cost=True,
    ),
    "gemini": Preset(
        "Gemini CLI",
        ["gemini", "--acp"],
        "@google/gemini-cli",
        lambda _: "https://generativelanguage.googleapis.com",
        ["cloudcode-pa.googleapis.com", "oauth2.googleapis.com", "www.googleapis.com"],
        "Give `key_env` a variable with an API key, or sign in again by running `gemini`.",
        _gemini,
    ),
}
# For any other agent, which finds these in its own way.
OTHER = Preset(
    "The agent",
    [],
    "",
    lambda _: None,
    [],
    "Give `key_env` a variable with a valid key, or sign the agent in again.",
    lambda wanted: Start({"GATEPRESS_MODEL_URL": wanted.url, "GATEPRESS_MODEL": wanted.model}),
    reports_cost=True,
)
