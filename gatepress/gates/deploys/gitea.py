from typing import Annotated, ClassVar

from gatepress.forges.base import Forge
from gatepress.forges.gitea import Gitea
from gatepress.gates.deploys import statuses
from gatepress.gates.deploys.service import Deploy, ForgeService, worst
from gatepress.kinds.context import PreflightContext
from gatepress.kinds.options import Text, doc
from gatepress.net.api import Api


class GiteaStatus(ForgeService, kw_only=True):
    """Waits for a commit status on Gitea or Forgejo, which their Actions and other CI set."""

    context: Annotated[
        Text | None, doc("The status's context. Without one, all that have appeared must succeed.")
    ] = None

    forge: ClassVar[type[Forge]] = Gitea
    likely_causes: ClassVar[str] = (
        "the push used the CI's own token, which starts nothing; Actions are off, or have no "
        "workflow for this branch; [skip ci] in the message; a wrong `context`"
    )

    def find(self, api: Api, commit: str, where: PreflightContext) -> Deploy | None:
        found = statuses.newest(api, commit, where.merged_at, limit=50)
        wanted = [each.deploy(api) for each in found if self._wants(each.context)]
        return worst([each for each in wanted if each.raw != "skipped"] or wanted)

    def _wants(self, context: str) -> bool:
        # Actions end a context with its event, and a pull request's job deploys nothing.
        return context == self.context if self.context else "(pull_request" not in context
