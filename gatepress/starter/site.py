"""A site's files and remote, as `init` reads them."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gatepress.errors import Fault, UsageError
from gatepress.git.checkout import open_checkout
from gatepress.git.command import standalone_git
from gatepress.process.stop import Stop
from gatepress.text.decoding import SIZE_LIMIT, decode


class Site(Struct):
    """`files` are the tracked ones, since a run sees no others. They start from `folder`, which
    is the generator's own within the repository."""

    root: Path
    folder: str
    files: list[str]
    every_file: list[str]
    remote: str | None
    remote_url: str | None
    branch: str

    def first(self, *names: str) -> str | None:
        return next((name for name in names if name in self.files), None)

    def text(self, name: str | None) -> str:
        with suppress(OSError):
            if name:
                return decode((self.root / self.folder / name).read_bytes()[:SIZE_LIMIT], "replace")
        return ""

    def setting(self, name: str | None, key: str) -> str | None:
        """A plain value in a configuration file of any language."""
        found = re.search(
            rf"""(?im)^[ \t]*["']?{key}["']?[ \t]*[:=][ \t]*["']?([^\s"',#{{(\[]+)""",
            self.text(name),
        )
        return found[1] if found else None

    def from_root(self, path: str) -> str:
        return f"{self.folder}/{path}" if self.folder else path

    def within(self, folder: str) -> "Site":
        prefix = f"{folder}/" * bool(folder)
        files = [name[len(prefix) :] for name in self.every_file if name.startswith(prefix)]
        return replace(self, folder=folder, files=files)


def read_site(folder: Path, stop: Stop) -> Site:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.", "Name your site's checkout.")
    with standalone_git(folder, stop) as git:
        top = git.run("rev-parse", "--show-toplevel")
        if top.code != 0:
            raise UsageError(
                f"{folder} is not a git checkout: {top.error_message}",
                "Run this in your site's checkout, or name it: gatepress init ../site",
            )
        own = open_checkout(git, root := Path(top.text).resolve())
        remotes = own.git.check("remote").text.split()
        remote = "origin" if "origin" in remotes else next(iter(remotes), None)
        url = None
        with suppress(Fault):
            url = own.remote_url(remote) if remote else None
        files = own.git.check("ls-files", "-z").fields
        default = own.git.run("symbolic-ref", "--short", f"refs/remotes/{remote}/HEAD").text
        branch = default.partition("/")[2] or own.git.run("branch", "--show-current").text
    site = Site(root, "", files, files, remote, url, branch or "main")
    return (
        site
        if folder == root or not folder.is_relative_to(root)
        else site.within(folder.relative_to(root).as_posix())
    )
