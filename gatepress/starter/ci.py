"""Which of a site's CI workflows deploys it when its branch is pushed."""

import posixpath
import re
from contextlib import suppress
from typing import Any

from msgspec import Struct

from gatepress.errors import BadValue
from gatepress.starter.site import Site
from gatepress.text import globs, yaml_nodes, yaml_parser

_DEPLOYS = re.compile(
    r"deploy-pages|actions-gh-pages|github-pages-deploy-action|ghaction-github-pages|zola-deploy"
    r"|gh-deploy|ghp-import|docusaurus deploy|quarto-actions/publish|quarto publish|hugo deploy"
    r"|wrangler-action|cloudflare/pages-action|wrangler\S* (?:pages )?(?:deploy|publish)"
    r"|actions-netlify|netlify\S* deploy.*--prod|vercel-action|vercel.*--prod"
    r"|static-web-apps-deploy"
    r"|action-hosting-deploy|firebase deploy|\brsync\b.*\S:|s3 sync|s3deploy|FTP-Deploy"
    r"|(?:npm run|pnpm|yarn|make)(?: run)? deploy\b|\bdeploy\.(?:sh|ya?ml)\b"
)


class Deployer(Struct):
    """A workflow's file, the name of its job that deploys, if that is fixed, and the step."""

    file: str
    job: str | None
    step: str


def deploying_workflow(site: Site, folder: str, post: str) -> Deployer | None:
    """`folder` holds the CI's workflows, and `post` is a path that a push would change.

    In a monorepo, one that names the site's own folder comes first.
    """
    whole, found = site.within(""), []
    for name in whole.files:
        if posixpath.dirname(name) == folder and name.endswith((".yml", ".yaml")):
            with suppress(BadValue):
                workflow = yaml_nodes.to_data(yaml_parser.parse(text := whole.text(name)))
                if _follows_push(workflow, site.branch, post) and (step := _deploys(workflow)):
                    is_others = not (site.folder and site.folder in text)
                    found.append(((is_others, name), Deployer(posixpath.basename(name), *step)))
    return min(found, key=lambda each: each[0])[1] if found else None


def _follows_push(workflow: Any, branch: str, post: str) -> bool:
    events = _field(workflow, "on") or ()
    names = [events] if isinstance(events, str) else events
    if "push" not in names:
        return "workflow_run" in names
    push = _field(events, "push")
    if _field(push, "tags") and not (_field(push, "branches") or _field(push, "branches-ignore")):
        return False
    return all(
        (not _field(push, key) or _matches(name, _field(push, key)))
        and not _matches(name, _field(push, f"{key}-ignore"))
        for key, name in (("branches", branch), ("paths", post))
    )


def _matches(name: str, patterns: Any) -> bool:
    """The last pattern that fits decides, and one with `!` excludes."""
    for each in map(str, reversed(patterns) if isinstance(patterns, list) else [patterns or ""]):
        if globs.matches(name, [re.sub(r"\*\*(?=[^/])", "**/*", each.removeprefix("!"))]):
            return not each.startswith("!")
    return False


def _deploys(workflow: Any) -> tuple[str | None, str] | None:
    """The job's name and the step. Of several, as for staging too, none is named."""
    jobs, found = _field(workflow, "jobs"), dict[str, str]()
    for key, job in jobs.items() if isinstance(jobs, dict) else ():
        for step in [job, *(_field(job, "steps") or ())]:
            conditions = f"{_field(job, 'if')} {_field(step, 'if')}"
            if re.search(r"== *['\"]pull_request", conditions) and "||" not in conditions:
                continue
            for line in f"{_field(step, 'uses')}\n{_field(step, 'run')}".splitlines():
                if _DEPLOYS.search(line.partition("#")[0]) and "--dry-run" not in line:
                    found.setdefault(str(_field(job, "name") or key), line)
    for name, line in found.items():
        return name if len(found) == 1 and "${{" not in name else None, line
    return None


def _field(mapping: Any, key: str) -> Any:
    return mapping.get(key) if isinstance(mapping, dict) else None
