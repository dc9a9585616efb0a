"""What the forges have in common."""

import re
from abc import ABC, abstractmethod
from datetime import datetime
from typing import ClassVar, Literal
from urllib.parse import quote, urlsplit

from msgspec import Struct

from gatepress.errors import BadValue
from gatepress.net.api import Api
from gatepress.process.stop import Stop

_REMOTE = re.compile(
    r"(?:(?P<scheme>\w+)://)?(?:[^/]*@)?(?P<host>[^/:]+|\[[^]]+\])"
    r"(?(scheme)(?P<port>:[0-9]+)?/|:/?)(?P<path>.+?)(?:\.git)?/*"
)

_PUBLIC_HOSTS = {
    "github.com": "github",
    "gitlab.com": "gitlab",
    "gitea.com": "gitea",
    "codeberg.org": "gitea",
    "bitbucket.org": "bitbucket",
}


class PullRequest(Struct):
    """A pull request. `merged_as` is the commit that it put on the base branch.

    `merged_at` is given if that commit may have been there before, with statuses of its own.
    """

    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    body: str
    merged_as: str | None = None
    merged_at: datetime | None = None


class Remote(Struct):
    """`site` is the forge's web address, or None if the remote's URL does not tell."""

    site: str | None
    path: str | None


def read_remote(url: str | None) -> Remote:
    found = _REMOTE.fullmatch(url or "")
    if not found or found["scheme"] == "file":
        return Remote(None, None)
    if found["scheme"] in ("http", "https"):
        return Remote(f"{found['scheme']}://{found['host']}{found['port'] or ''}", found["path"])
    # Any other name may be an alias in ssh's config, and a wrong guess would leak the token.
    host = found["host"].lower().removeprefix("ssh.").removeprefix("altssh.")
    known = host in _PUBLIC_HOSTS or host.endswith(".ghe.com")
    return Remote(f"https://{host}" if known else None, found["path"])


def with_prefix(url: str, prefix: str) -> str:
    """An address that is only a host gets the path that the service's API always has."""
    return url if urlsplit(url).path.strip("/") else url.rstrip("/") + prefix


def segment(text: object) -> str:
    """Escapes one segment of a URL's path, so that it cannot reach another endpoint."""
    return quote(str(text), safe="").replace("..", "%2E%2E")


class Forge(ABC):
    prefix: ClassVar[str]
    name: ClassVar[str]

    def __init__(
        self,
        remote_url: str | None,
        repository: str | None,
        api_url: str | None,
        token: str | None,
        deadline: float,
        stop: Stop,
    ) -> None:
        remote = read_remote(remote_url)
        path = repository or (remote.path and self.repository_in(remote.path))
        if not path or ("/" not in path.strip("/") and not path.isdigit()):
            raise BadValue(
                "The repository's name cannot be told from the remote's address.",
                'Set `repository` to "OWNER/NAME".',
            )
        self.repository = path.strip("/")
        host = urlsplit(remote.site or "").hostname or ""
        if not (api_url or (host and _PUBLIC_HOSTS.get(host, self.name) == self.name)):
            raise BadValue(
                f"The {self.name} API cannot be told from the remote's address.", "Set `api_url`."
            )
        base = with_prefix(api_url, self.prefix) if api_url else self.api_of(remote)
        headers = self.headers(token.strip() if token else None)
        self.api = Api(base.rstrip("/") + self.repository_path(), headers, deadline, stop)

    def api_of(self, remote: Remote) -> str:
        folder = (remote.path or "").removesuffix(self.repository_in(remote.path or ""))
        return f"{remote.site}/{folder}".rstrip("/") + self.prefix

    def repository_in(self, path: str) -> str:
        return "/".join(path.split("/")[-2:])

    def repository_path(self) -> str:
        return "/repos/" + "/".join(map(segment, self.repository.split("/")))

    @abstractmethod
    def headers(self, token: str | None) -> dict[str, str]: ...

    @abstractmethod
    def find(self, branch: str, base: str) -> PullRequest | None:
        """The request from `branch`, in any state."""

    @abstractmethod
    def open(self, branch: str, base: str, title: str, body: str) -> PullRequest: ...

    @abstractmethod
    def read(self, number: int) -> PullRequest: ...

    @abstractmethod
    def close(self, number: int) -> None: ...
