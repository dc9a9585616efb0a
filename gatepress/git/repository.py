"""The repository that holds a run's objects: a clone that we manage, or the user's checkout,
which we look at and at most fast-forward."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct

from gatepress import files
from gatepress.errors import Fault, suggest
from gatepress.git.changes import Status, read_status
from gatepress.git.command import NO_HOOKS, OLDEST_GIT, Git

_CREDENTIALS = re.compile(r"^(https?://)([^/]*)@")
# Stopping git half-way would leave the user's files half-updated, so it may finish first.
_MERGE_GRACE = 30.0


class Repository(Struct):
    git: Git
    common_dir: Path
    checkout: Path | None
    config: dict[str, str]
    managed: bool = False
    _trees: dict[str, str] = {}

    def remote_url(self, remote: str) -> str:
        url = self.config.get(f"remote.{remote}.url")
        if url is None:
            names = [k[7:-4] for k in self.config if k.startswith("remote.") and k.endswith(".url")]
            raise Fault(
                f'{self.git.cwd} has no remote named "{remote}".',
                f"Set repo.remote. {suggest(remote, names)}"
                if names
                else f"Add one with `git remote add {remote} URL`.",
            )
        located = locate(url, self.git.cwd)
        if located != url and (self.git.cwd / url).exists():
            # A relative path would mean another place from inside the worktree.
            self.git = self.git.configured({f"url.{located}.insteadOf": url})
            return located
        return url

    @property
    def is_shallow(self) -> bool:
        return (self.common_dir / "shallow").exists()

    def resolve(self, revision: str) -> str | None:
        result = self.git.run("rev-parse", "--verify", "-q", "--end-of-options", revision)
        return result.text if result.code == 0 else None

    def commit_and_tree(self, revision: str) -> tuple[str, str]:
        """The commit and the tree of a revision that must exist."""
        if revision not in self._trees:
            revision, tree = self.git.check(
                "rev-parse", revision, f"{revision}^{{tree}}"
            ).text.split()
            self._trees[revision] = tree
        return revision, self._trees[revision]

    def contains(self, descendant: str, ancestor: str) -> bool:
        return self.git.run("merge-base", "--is-ancestor", ancestor, descendant).code == 0

    def descendants(self, commit: str, tip: str) -> list[str]:
        """The branch's commits that have `commit` in their history, newest first."""
        result = self.git.run("rev-list", "--ancestry-path", "--first-parent", f"{commit}..{tip}")
        return result.text.split()

    def subject_of(self, commit: str) -> str:
        return self.git.check("log", "-1", "--no-show-signature", "--format=%s", commit, "--").text

    def pin(self, ref: str, commit: str) -> None:
        (self.common_dir / f"{ref}.lock").unlink(missing_ok=True)
        self.git.configured(NO_HOOKS).check("update-ref", ref, commit)

    def unpin(self, ref: str) -> None:
        self.git.configured(NO_HOOKS).run("update-ref", "-d", ref)

    def gc(self) -> None:
        """Runs `git gc --auto` in a managed clone. The user's own repository is left alone."""
        if self.managed:
            self.git.configured({"gc.auto": "6700", "gc.autoDetach": "false"}).run("gc", "--auto")

    def read_blobs(self, names: list[str]) -> list[bytes]:
        if not names:
            return []
        out = self.git.check("cat-file", "--batch", stdin="\n".join([*names, ""]).encode()).out
        blobs, at = [], 0
        for _ in names:
            start = out.index(b"\n", at) + 1
            size = int(out[at:start].split()[2])
            blobs.append(out[start : start + size])
            at = start + size + 1
        return blobs


def locate(url: str, folder: Path) -> str:
    """A remote's address, with a local path made absolute."""
    if "://" in url or re.match(r"[^/]*:", url):
        return url
    return os.path.realpath(folder / os.path.expanduser(url))


def identity(url: str) -> str:
    """A canonical name for a remote, however its URL is spelled."""
    url = url.removeprefix("file://")
    if not url.startswith("/"):
        url = re.sub(r"^(?:\w+://)?(?:[^/]*@)?([^/:]+)(?::\d+(?=/))?[:/]+", r"\1/", url).lower()
    else:
        url = os.path.realpath(url)
    return url.rstrip("/").removesuffix(".git").rstrip("/")


def password_in(url: str) -> str | None:
    """A password too short to be a real one is masked only where it stands in a URL."""
    found = _CREDENTIALS.match(url)
    password = unquote(found[2].partition(":")[2]) if found else ""
    return password if len(password) >= 6 else None


def open_checkout(git: Git, path: Path) -> Repository:
    if not path.is_dir():
        raise Fault(
            f"The repository {path} does not exist.",
            "Correct repo.path, which is relative to the workflow file, or pass --repo PATH.",
        )
    git = git.at(path)
    result = git.run(
        "rev-parse", "--is-bare-repository", "--path-format=absolute", "--git-common-dir"
    )
    if result.code != 0:
        raise Fault(
            f"{path} is not the top folder of a usable git repository: {result.error_message}",
            "Point repo.path at the folder that holds .git.",
            evidence=result.evidence(),
        )
    bare, _, common_dir = result.text.partition("\n")
    if common_dir.startswith("--"):
        raise Fault(
            "This git is too old.",
            f"Install git {OLDEST_GIT[0]}.{OLDEST_GIT[1]} or later.",
            point="dependency_install",
        )
    return Repository(git, Path(common_dir), None if bare == "true" else path, read_config(git))


def open_managed(git: Git, home: Path, url: str, object_format: Callable[[], str]) -> Repository:
    """A bare clone in the state folder. Credentials in `url` are never stored in it."""
    stored = _CREDENTIALS.sub(r"\1", url)
    folder = home / f"clone-{files.short_hash(stored)}.git"
    if not (folder / "HEAD").exists():
        partial = folder.with_suffix(".partial")
        files.remove(partial)
        git.check("init", "-q", "--bare", f"--object-format={object_format()}", str(partial))
        git.check("config", "--file", str(partial / "config"), "remote.origin.url", stored)
        files.remove(folder)
        partial.rename(folder)
    for lock in [*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")]:
        lock.unlink()
    # safe.bareRepository=explicit refuses a bare repository that git finds by itself.
    git = git.at(folder).configured({"safe.bareRepository": "all"})
    if stored != url:
        git = git.configured({f"url.{url}.insteadOf": stored})
    return Repository(git, folder, None, read_config(git), managed=True)


def open_scratch(git: Git, url: str) -> Repository:
    """An empty repository in git's own folder, from which to talk to `url` as `origin`."""
    git.check("init", "-q", ".")
    git = git.at(git.cwd).configured({"remote.origin.url": url})
    return Repository(git, git.cwd / ".git", None, {})


def fetch_commits(git: Git, url: str, branch: str) -> Git:
    """A branch's history in git's own folder, without its files where the remote allows that."""
    git = open_scratch(git, url).git
    refspec = f"refs/heads/{branch}:refs/remotes/origin/{branch}"
    git.check("fetch", "-q", "--no-tags", "--filter=tree:0", "--", "origin", refspec)
    return git


def read_config(git: Git) -> dict[str, str]:
    entries = (entry.partition("\n") for entry in git.check("config", "-z", "--list").fields)
    return {key: value if separator else "true" for key, separator, value in entries}


def checkout_status(git: Git) -> Status:
    """Without optional locks, or `git status` would rewrite the user's index."""
    return read_status(git.with_env(GIT_OPTIONAL_LOCKS="0"), "--untracked-files=normal")


def why_not_fast_forward(git: Git, branch: str) -> str | None:
    status = checkout_status(git)
    if status.entries:
        return "it has unfinished work"
    if status.branch != branch:
        return f"it is on {status.branch or 'a detached HEAD'}, not {branch}"
    return None


def fast_forward(git: Git, branch: str, commit: str) -> str | None:
    """Returns git's error if it refused. Hooks stay off: they run installs and builds."""
    settings = {**NO_HOOKS, f"branch.{branch}.mergeOptions": "", "submodule.recurse": "false"}
    result = git.configured(settings).run(
        *("merge", "-q", "--ff-only", "--no-autostash", "--no-overwrite-ignore"),
        *("--no-verify-signatures", commit),
        grace=_MERGE_GRACE,
    )
    if result.code == 0:
        return None
    return (
        "its index.lock exists" if "index.lock" in result.err else result.error_message.rstrip(".")
    )
