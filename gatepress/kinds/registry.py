"""Which kinds exist, and where each may be used. A kind's module is imported on first use."""

import functools
from importlib import import_module
from typing import Literal

from gatepress.kinds.base import Kind

Phase = Literal["setup", "draft", "checks", "deploy", "probes"]
PHASES: tuple[Phase, ...] = ("setup", "draft", "checks", "deploy", "probes")
OBSERVING: tuple[Phase, ...] = ("deploy", "probes")

_KINDS: tuple[tuple[str, tuple[Phase, ...], str], ...] = (
    ("command", ("setup", "draft", "checks", "probes"), "gatepress.jobs.command:Command"),
    ("series", ("draft",), "gatepress.jobs.series:Series"),
    ("template", ("setup", "draft"), "gatepress.jobs.template:Template"),
    ("history", ("draft",), "gatepress.jobs.history:History"),
    ("output", ("checks",), "gatepress.gates.output:Output"),
    ("command", ("deploy",), "gatepress.gates.deploys.command:DeployCommand"),
    ("version_url", ("deploy",), "gatepress.gates.deploys.version_url:VersionUrl"),
    ("github_actions", ("deploy",), "gatepress.gates.deploys.github_actions:GitHubActions"),
    ("github_pages", ("deploy",), "gatepress.gates.deploys.github_pages:GitHubPages"),
    (
        "github_deployment",
        ("deploy",),
        "gatepress.gates.deploys.github_deployment:GitHubDeployment",
    ),
    ("github_check", ("deploy",), "gatepress.gates.deploys.github_check:GitHubCheck"),
    ("gitlab", ("deploy",), "gatepress.gates.deploys.gitlab:GitLabPipeline"),
    ("gitea", ("deploy",), "gatepress.gates.deploys.gitea:GiteaStatus"),
    ("netlify", ("deploy",), "gatepress.gates.deploys.netlify:Netlify"),
    ("vercel", ("deploy",), "gatepress.gates.deploys.vercel:Vercel"),
    ("cloudflare_pages", ("deploy",), "gatepress.gates.deploys.cloudflare_pages:CloudflarePages"),
    ("page", ("probes",), "gatepress.gates.page:PageProbe"),
    ("browser", ("probes",), "gatepress.gates.browser:BrowserProbe"),
)

Moment = Literal["before_checks", "after_checks", "after_push"]

# Gates that need no declaring.
AUTOMATIC: dict[Moment, dict[str, str]] = {
    "before_checks": {
        "scope": "gatepress.gates.scope:Scope",
        "whitespace": "gatepress.gates.whitespace:Whitespace",
        "secrets": "gatepress.gates.secrets:Secrets",
    },
    "after_checks": {"scope": "gatepress.gates.scope:DraftUntouched"},
    "after_push": {"remote_head": "gatepress.gates.remote_head:RemoteHead"},
}
RESERVED_NAMES = frozenset({"rules"}.union(*AUTOMATIC.values()))


@functools.cache
def load(address: str) -> type[Kind]:
    module, _, name = address.partition(":")
    kind: type[Kind] = getattr(import_module(module), name)
    return kind


def names(phase: Phase) -> list[str]:
    return [name for name, phases, _ in _KINDS if phase in phases]


def find(phase: Phase, name: str) -> type[Kind] | None:
    found = [address for each, phases, address in _KINDS if each == name and phase in phases]
    return load(found[0]) if found else None


def everything() -> list[tuple[str, tuple[Phase, ...], type[Kind]]]:
    return [(name, phases, load(address)) for name, phases, address in _KINDS]


def default_kind(phase: Phase, keys: "set[str]") -> str | None:
    if "run" in keys:
        return "command"
    return "page" if phase == "probes" else None
