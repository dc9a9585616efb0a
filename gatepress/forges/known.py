from gatepress.forges import ForgeName
from gatepress.forges.base import Forge
from gatepress.forges.gitea import Gitea
from gatepress.forges.github import GitHub
from gatepress.forges.gitlab import GitLab

FORGES: dict[ForgeName, type[Forge]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}
