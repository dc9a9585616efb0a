"""Who deploys a site, and the gate that would wait for it."""

import re

from msgspec import Struct

from gatepress.starter.ci import deploying_workflow
from gatepress.starter.site import Site

_WRANGLER = ("wrangler.toml", "wrangler.json", "wrangler.jsonc")


class Host(Struct):
    """`gate` is a deploy step. `lacks` is what only the owner can fill in."""

    name: str
    gate: dict[str, str]
    lacks: str | None = None


def find_host(site: Site, post: str) -> Host | None:
    whole = site.within("")
    url = site.remote_url or ""

    def has(*names: str) -> bool:
        return bool(site.first(*names) or whole.first(*names))

    if found := deploying_workflow(site, ".github/workflows", post):
        is_pages = re.search("[-/]pages(?!-action)|gh-deploy|ghp-import", found.step)
        gate = {"uses": "github_actions", "workflow": found.file}
        return Host(
            "GitHub Pages, by Actions" if is_pages else "GitHub Actions",
            gate | ({"job": found.job} if found.job else {}) | {"token_env": "GITHUB_READ_TOKEN"},
            None if "github" in url else "a remote on GitHub",
        )
    if has("netlify.toml"):
        return Host(
            "Netlify",
            {"uses": "netlify", "site_id": "NAME.netlify.app", "token_env": "NETLIFY_TOKEN"},
            "site_id",
        )
    if has("vercel.json", ".vercel/project.json"):
        return Host(
            "Vercel",
            {"uses": "vercel", "project_id": "NAME", "token_env": "VERCEL_TOKEN"},
            "project_id",
        )
    for home in (each for each in (site, whole) if each.first(*_WRANGLER)):
        config = home.first(*_WRANGLER)
        name = home.setting(config, "name") or "NAME"
        if not home.setting(config, "pages_build_output_dir"):
            gate = {"uses": "github_check", "check": f"Workers Builds: {name}"}
            lacks = (
                None if "github" in url and name != "NAME" else "its name, and a remote on GitHub"
            )
            return Host("Cloudflare Workers", gate | {"token_env": "GITHUB_READ_TOKEN"}, lacks)
        gate = {
            "uses": "cloudflare_pages",
            "account_id": "ID",
            "project": name,
            "token_env": "CLOUDFLARE_TOKEN",
        }
        return Host("Cloudflare Pages", gate, "account_id")
    if has(".gitlab-ci.yml"):
        return Host(
            "GitLab CI",
            {"uses": "gitlab", "token_env": "GITLAB_TOKEN"},
            None if "gitlab" in url else "a remote on GitLab",
        )
    if "github" in url and (has("CNAME") or re.search(r"\.github\.io(\.git)?/?$", url)):
        return Host("GitHub Pages", {"uses": "github_pages", "token_env": "GITHUB_READ_TOKEN"})
    return None
