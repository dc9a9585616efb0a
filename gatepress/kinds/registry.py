"""Which kinds exist, and where each may be used. A kind's module is imported on first use."""

import functools
from importlib import import_module
from pathlib import Path
from typing import Literal

from gatepress.kinds import plugins
from gatepress.kinds.base import Kind

Phase = Literal["setup", "draft", "checks", "deploy", "probes"]
PHASES: tuple[Phase, ...] = ("setup", "draft", "checks", "deploy", "probes")
OBSERVING: tuple[Phase, ...] = ("deploy", "probes")

_KINDS: tuple[tuple[str, tuple[Phase, ...], str], ...] = (
    ("command", ("setup", "draft", "checks", "probes"), "gatepress.jobs.command:Command"),
    ("series", ("draft",), "gatepress.jobs.series:Series"),
    ("template", ("setup", "draft"), "gatepress.jobs.template:Template"),
    ("history", ("draft",), "gatepress.jobs.history:History"),
    ("queue", ("draft",), "gatepress.jobs.queue:Queue"),
    ("fetch", ("draft",), "gatepress.jobs.fetch:Fetch"),
    ("feed", ("draft",), "gatepress.jobs.feed:Feed"),
    ("llm", ("draft",), "gatepress.jobs.llm:Llm"),
    ("output", ("checks",), "gatepress.gates.output:Output"),
    ("front_matter", ("checks",), "gatepress.gates.content.front_matter:FrontMatter"),
    ("links", ("checks",), "gatepress.gates.content.links:Links"),
    ("visual", ("checks",), "gatepress.gates.content.visual:Visual"),
    ("duplicate", ("checks",), "gatepress.gates.content.duplicate:Duplicate"),
    ("llm_review", ("checks",), "gatepress.gates.content.llm_review:LlmReview"),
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
        "rules": "gatepress.gates.rules:Rules",
    },
    "after_checks": {"scope": "gatepress.gates.scope:DraftUntouched"},
    "after_push": {"remote_head": "gatepress.gates.remote_head:RemoteHead"},
}
RESERVED_NAMES = frozenset(name for gates in AUTOMATIC.values() for name in gates)


@functools.cache
def load(address: str) -> type[Kind]:
    module, _, name = address.partition(":")
    kind: type[Kind] = getattr(import_module(module), name)
    return kind


def names(phase: Phase, project: Path | None = None) -> list[str]:
    """With a project, plug-ins are among them."""
    own = [name for name, phases, _ in _KINDS if phase in phases]
    return (
        own + [name for name in plugins.names(phase, project) if name not in own]
        if project
        else own
    )


def find(phase: Phase, name: str, project: Path | None = None) -> type[Kind] | None:
    """A project's own kind comes first, so that no later built-in can take its name from it."""
    if project and (kind := plugins.in_project(phase, name, project)):
        return kind
    found = [address for each, phases, address in _KINDS if each == name and phase in phases]
    if found:
        return load(found[0])
    return plugins.installed(phase, name) if project else None


def everything() -> list[tuple[str, tuple[Phase, ...], type[Kind]]]:
    return [(name, phases, load(address)) for name, phases, address in _KINDS]


def default_kind(phase: Phase, keys: "set[str]") -> str | None:
    if "run" in keys:
        return "command"
    return "page" if phase == "probes" else None
