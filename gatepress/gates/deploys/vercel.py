from typing import Annotated, Any, ClassVar, Literal

from msgspec import Struct

from gatepress.forges.base import segment
from gatepress.gates.deploys.service import Deploy, Service, status_map
from gatepress.kinds.context import PreflightContext
from gatepress.kinds.options import Text, doc
from gatepress.net.api import Api, ApiError

_STATUS = status_map(
    pending="QUEUED INITIALIZING BUILDING",
    success="READY",
    failed="ERROR BLOCKED DELETED",
    stopped="CANCELED",
)
_STAGED = "it is STAGED, and awaits its promotion, as all do after a rollback"


class _Check(Struct):
    state: str


class _Checks(Struct, rename="kebab"):
    deployment_alias: _Check | None = None


class _Deployment(Struct, rename="camel"):
    uid: str
    ready_state: str
    created: float = 0
    ready: float | None = None
    target: str | None = None
    ready_substate: str | None = None
    checks: _Checks | None = None
    checks_conclusion: str | None = None
    alias_assigned: Any = True
    alias_error: dict[str, Any] | None = None
    error_message: str | None = None
    seat_block: dict[str, Any] | None = None
    inspector_url: str | None = None

    @property
    def checked(self) -> str | None:
        """Vercel has two kinds of checks, and either can keep the domains from a deployment."""
        newer = self.checks and self.checks.deployment_alias
        return newer.state if newer else self.checks_conclusion


class _Deployments(Struct):
    deployments: list[_Deployment]


class _AliasRequest(Struct, rename="camel"):
    """The project's last rollback or promotion."""

    type: str
    job_status: str
    requested_at: float
    to_deployment_id: str


class _Target(Struct, rename="camel"):
    id: str
    created_at: float = 0


class _Targets(Struct):
    production: _Target | None = None


class _Project(Struct, rename="camel"):
    last_alias_request: _AliasRequest | None = None
    targets: _Targets | None = None


class Vercel(Service, kw_only=True):
    """Waits until Vercel has built the commit and, for production, sends all traffic to it."""

    project_id: Annotated[Text, doc("The project's id or name.")]
    team_id: Annotated[Text | None, doc("The team that owns it.")] = None
    environment: Annotated[Literal["production", "preview"], doc("Its target.")] = "production"

    likely_causes: ClassVar[str] = (
        "the branch is not the project's production branch; git deployments are turned off; the "
        "project is not linked to this repository; a missing `team_id`"
    )

    def connect(self, where: PreflightContext) -> Api:
        return self.bearer(self.api_url or "https://api.vercel.com", where)

    def find(self, api: Api, commit: str, where: PreflightContext) -> Deploy | None:
        """The list is filtered by commit and is newest first, so its first page is enough."""
        target = "production" if self.environment == "production" else None
        query = {"projectId": self.project_id, "teamId": self.team_id, "target": target}
        found = api.get("/v7/deployments", _Deployments, sha=commit, **query).deployments
        if not (found := [each for each in found if target or each.target != "production"]):
            return None
        last = max(found, key=lambda each: each.created)
        why = last.error_message or (last.seat_block or {}).get("blockCode")
        name, state = f"deployment {last.uid}", last.ready_state
        deploy = Deploy(_STATUS(state), name, state, last.inspector_url, why and str(why))
        if deploy.status != "success":
            return deploy
        substate = last.ready_substate if target else None  # It tells of production traffic only.
        unserved = substate == "STAGED" or not (substate or last.alias_assigned)
        if last.alias_error:
            deploy.status = "failed"
            deploy.why = f"its domain was not assigned: {last.alias_error.get('message')}"
        elif substate not in ("STAGED", "ROLLING", "PROMOTED", None):
            deploy.status, deploy.raw = "unknown", substate
        elif unserved and last.checked == "failed":
            deploy.status, deploy.why = "failed", "its checks failed"
        elif unserved and last.checked == "pending":
            deploy.status, deploy.why = "pending", "its checks have not ended"
        elif substate == "STAGED":
            deploy.status, deploy.why = "held", _STAGED
            deploy.maybe_superseded = True
        elif substate == "ROLLING" or unserved:
            deploy.status, deploy.why = "pending", "it does not have all the traffic yet"
        elif target:
            self._check_live(api, deploy, last, {each.uid for each in found})
        return deploy

    def _check_live(self, api: Api, deploy: Deploy, last: _Deployment, ours: set[str]) -> None:
        """PROMOTED only says that it has had the traffic, and stays so after a rollback."""
        try:
            project = api.get(
                f"/v9/projects/{segment(self.project_id)}", _Project, teamId=self.team_id
            )
        except ApiError as error:
            if error.kind not in ("denied", "missing"):
                raise
            deploy.why = "the token may not read the project, so a rollback would go unseen"
            return
        moved, live = project.last_alias_request, project.targets and project.targets.production
        if (
            moved
            and moved.job_status not in ("failed", "skipped")
            and moved.requested_at > (last.ready or last.created)
            and moved.to_deployment_id not in ours
        ):
            deploy.status = "stopped"
            deploy.why = f"a {moved.type} request gave its traffic to {moved.to_deployment_id}"
        elif live and live.id not in ours and live.created_at < last.created:
            deploy.status, deploy.why = "held", f"the project serves the older {live.id}"
