"""Which of a site's CI workflows deploys it when its branch is pushed."""

import posixpath
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from gatepress.errors import BadValue
from gatepress.starter.site import Site
from gatepress.text import yaml_nodes, yaml_parser

_DEPLOYS = re.compile(
    r"deploy-pages|actions-gh-pages|github-pages-deploy-action|ghaction-github-pages|zola-deploy"
    r"|gh-deploy|ghp-import|docusaurus deploy|quarto-actions/publish|quarto publish|hugo deploy"
    r"|wrangler-action|cloudflare/pages-action|wrangler\S* (?:pages )?(?:deploy|publish)"
    r"|actions-netlify|netlify\S* deploy.*--prod|vercel-action|vercel.*--prod"
    r"|static-web-apps-deploy"
    r"|action-hosting-deploy|firebase deploy|\brsync\b.*\S:|s3 sync|s3deploy|FTP-Deploy"
    r"|(?:npm run|pnpm|yarn|make)(?: run)? deploy\b|\bdeploy\.(?:sh|ya?ml)\b"
)


def deploying_workflow(site: Site, folder: str) -> tuple[str, str] | None:
    """The name of its file, and the step that deploys. `folder` holds the CI's workflows.

    In a monorepo, one that names the site's own folder comes first.
    """
    whole, found = site.within(""), []
    for name in whole.files:
        if posixpath.dirname(name) == folder and name.endswith((".yml", ".yaml")):
            with suppress(BadValue):
                workflow = yaml_nodes.to_data(yaml_parser.parse(text := whole.text(name)))
                step = _deploying_step(workflow) if _follows_push(workflow, site.branch) else None
                names_site = bool(site.folder) and site.folder in text
                found += [(not names_site, posixpath.basename(name), step)] if step else []
    return min(found)[1:] if found else None


def _follows_push(workflow: Any, branch: str) -> bool:
    events = _field(workflow, "on") or ()
    names = [events] if isinstance(events, str) else events
    if "push" not in names:
        return "workflow_run" in names
    push = _field(events, "push")
    if not (branches := _field(push, "branches")):
        return not _field(push, "tags")
    patterns = [branches] if isinstance(branches, str) else branches
    return any(fnmatchcase(branch, str(each)) for each in patterns)


def _deploying_step(workflow: Any) -> str | None:
    jobs = _field(workflow, "jobs")
    for job in jobs.values() if isinstance(jobs, dict) else ():
        for step in [job, *(_field(job, "steps") or ())]:
            conditions = f"{_field(job, 'if')} {_field(step, 'if')}"
            if re.search(r"== *['\"]pull_request", conditions) and "||" not in conditions:
                continue
            for line in f"{_field(step, 'uses')}\n{_field(step, 'run')}".splitlines():
                if _DEPLOYS.search(line.partition("#")[0]) and "--dry-run" not in line:
                    return line
    return None


def _field(mapping: Any, key: str) -> Any:
    return mapping.get(key) if isinstance(mapping, dict) else None
