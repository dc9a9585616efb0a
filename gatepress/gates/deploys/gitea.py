from typing import Annotated, ClassVar
from urllib.parse import urljoin

from msgspec import Struct

from gatepress.forges.base import Forge
from gatepress.forges.gitea import Gitea
from gatepress.gates.deploys.service import Deploy, ForgeService, status_map, worst
from gatepress.kinds.context import PreflightContext
from gatepress.kinds.options import Text, doc
from gatepress.net.api import Api

_STATUS = status_map(
    pending="pending",
    success="success",
    failed="error failure warning",
    stopped="skipped cancelled",
)

# Actions give a cancelled job as a failure, and in some versions a skipped one as a success.
_ACTUAL_STATUS = {
    ("success", "Has been skipped"): "skipped",
    ("failure", "Has been cancelled"): "cancelled",
}


class _Status(Struct):
    context: str
    status: str
    description: str | None = None
    target_url: str | None = None

    def __post_init__(self) -> None:
        self.status = _ACTUAL_STATUS.get((self.status, self.description or ""), self.status)


class _Combined(Struct):
    """Its own `state` is not read: that counts a warning as success."""

    statuses: list[_Status] | None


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
        # With no status, some versions send an empty body.
        pages = api.pages(f"/commits/{commit}/status", _Combined | None, limit=50)  # type: ignore[arg-type]
        statuses = [each for page in pages if page for each in page.statuses or ()]
        wanted = [each for each in statuses if self.context in (None, each.context)]
        ran = [each for each in wanted if each.status != "skipped"]
        return worst(
            Deploy(
                _STATUS(each.status),
                f'status "{each.context}"',
                each.status,
                _link(api, each.target_url),
                each.description,
            )
            for each in ran or wanted
        )


def _link(api: Api, target: str | None) -> str | None:
    """Gitea's own Actions give a path alone."""
    return (
        urljoin(api.base, "/") + target.lstrip("/")
        if target and target[0] == "/"
        else target or None
    )
