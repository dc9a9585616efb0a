"""Who deploys a site, and the gate that would wait for it."""

import posixpath
import re

from msgspec import Struct

from gatepress.starter.site import Site

_DEPLOYS = re.compile(
    r"deploy-pages|actions-gh-pages|github-pages-deploy-action|gh-deploy|ghp-import|"
    r"wrangler|netlify|vercel|rsync|s3 sync|firebase"
)


class Host(Struct):
    """`gate` is a deploy step. `lacks` is what only the owner can fill in."""

    name: str
    gate: dict[str, str]
    lacks: str | None = None


def find_host(site: Site) -> Host | None:
    whole = Site(site.root, "", site.every_file, site.every_file, site.remote, site.remote_url)
    url = site.remote_url or ""

    def has(*names: str) -> bool:
        return bool(site.first(*names) or whole.first(*names))

    for name in whole.files:
        if (
            re.fullmatch(r"\.github/workflows/[^/]+\.ya?ml", name)
            and _DEPLOYS.search(text := whole.text(name))
            and re.search(r"\bpush\b", text)
        ):
            pages = re.search("pages|gh-deploy|ghp-import", text)
            gate = {
                "uses": "github_actions",
                "workflow": posixpath.basename(name),
                "token_env": "GITHUB_READ_TOKEN",
            }
            return Host(
                "GitHub Pages, by Actions" if pages else "GitHub Actions",
                gate,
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
    if has("wrangler.toml", "wrangler.json", "wrangler.jsonc"):
        gate = {
            "uses": "cloudflare_pages",
            "account_id": "ID",
            "project": "NAME",
            "token_env": "CLOUDFLARE_TOKEN",
        }
        return Host("Cloudflare Pages", gate, "account_id and project")
    if has(".gitlab-ci.yml"):
        return Host(
            "GitLab CI",
            {"uses": "gitlab", "token_env": "GITLAB_TOKEN"},
            None if "gitlab" in url else "a remote on GitLab",
        )
    if "github" in url and (has("CNAME") or re.search(r"\.github\.io(\.git)?/?$", url)):
        return Host("GitHub Pages", {"uses": "github_pages", "token_env": "GITHUB_READ_TOKEN"})
    return None
