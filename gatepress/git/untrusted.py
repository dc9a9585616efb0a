"""Keeps what an agent or a confined command does from reaching the tools that run after it."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gatepress import files
from gatepress.git.changes import Status, nul_joined, read_status
from gatepress.git.draft import Draft
from gatepress.git.worktree import INSTALLS, PACKAGE_STORES, UNTRUSTED, WHOLE_SITE, is_build_cache
from gatepress.text import globs

# These stay, so that `scope` can tell if a post links to one.
_MEDIA = re.compile(r"(?i)\.(?:png|jpe?g|gif|webp|avif|svg|pdf|mp3|mp4|webm|ogg)$")
_OF_A_GIT_FOLDER = ("HEAD", "index", "commondir", "gitdir", "objects", "packed-refs", "shallow")


class Watch:
    """From before such a step until after it. If a crash comes between, the worktree is made anew.

    It goes by inode change times, which no program can set back.
    """

    def __init__(self, draft: Draft, call_id: str, spared: list[Path]) -> None:
        self._draft, self._worktree, self._root = draft, draft.worktree, draft.worktree.root
        self._spared = spared
        self._before = self._status()
        self._installs = [each for each in self._before.ignored if Path(each).name in INSTALLS]
        self._packages = {each: self._packages_in(each) for each in self._installs}
        self._marker = draft.worktree.git_dir / f"{UNTRUSTED}-{call_id}"
        self._marker.touch()
        self._began = self._marker.stat().st_ctime_ns
        self._protected: list[Path] = []

    def to_protect(self, *, installs: bool, caches: bool) -> list[Path]:
        """What a sandbox must keep from being written: git runs what these configure or hold, and
        an install's files may be hard links to the user's own."""
        git, paths = self._worktree.plumbing, [".git"]
        if (self._root / ".gitmodules").exists():
            each = ("submodule", "-q", "foreach", "--recursive", 'printf "%s\\0" "$displaypath"')
            paths += [f"{path}/.git" for path in git.check(*each).fields]
        if hooks := self._worktree.git.run("config", "core.hooksPath").text:
            paths.append(hooks)
        for install in self._installs if installs else ():
            has_caches = Path(install).name == "node_modules" and not caches
            paths += [install + name for name in PACKAGE_STORES] if has_caches else [install]
        inside = (Path(os.path.normpath(self._root / path)) for path in paths)
        self._protected = [
            path
            for path in inside
            if self._root in path.parents and (path.name == ".git" or not self._is_spared(path))
        ]
        return self._protected

    def history(self) -> tuple[list[Path], str]:
        """What git needs to read the site's history, and shell that gives it a configuration.

        The real one may hold credentials.
        """
        clone, own = self._worktree.repository.common_dir, self._worktree.git_dir
        folders = [clone, own, *(each.parent for each in own.glob("modules/**/index"))]
        refs = ("refs/heads", "refs/remotes", "refs/tags", "gatepress-config")
        paths = [folder / name for folder in folders for name in (*_OF_A_GIT_FOLDER, *refs)]
        with suppress(OSError):
            paths += map(Path, (clone / "objects/info/alternates").read_text().splitlines())
        copy = ["cp", str(clone / "gatepress-config"), str(clone / "config")]
        return paths, f"{shlex.join(copy)} 2>/dev/null"

    def accept(self) -> None:
        """After `setup`, whose work is to make the tools."""
        self._marker.unlink(missing_ok=True)

    def remove_ignored(self) -> tuple[list[str], bool]:
        """After a draft step: take away whatever ignored file or folder it touched.

        Gives those, and whether any of them had been there before.
        """
        ignored = dict.fromkeys([*self._before.ignored, *self._status().ignored])
        touched = {each: list(self._changed(self._root / each)) for each in ignored}
        removed = []
        for entry, changed in touched.items():
            kept = {path for path in changed if self._is_for_scope(path)}
            if any(path not in kept and not _holds(path, kept) for path in changed):
                _remove_but(self._root / entry, kept)
                removed.append(entry)
        self._marker.unlink(missing_ok=True)
        return removed, not set(removed).isdisjoint(self._before.ignored)

    def restore_tools(self, *, installs: bool) -> list[str]:
        """After any other step: restore the site's own files, and remove an install in which it
        changed a package. Gives those installs."""
        drafted = {change.path for change in self._draft.changes}
        edited = [
            path
            for path, entry in self._status().entries.items()
            if entry.unstaged and path not in drafted and path not in self._before.entries
        ]
        if edited:
            restore = ("checkout-index", "--force", "-z", "--stdin")
            self._worktree.plumbing.check(*restore, stdin=nul_joined(edited))
        changed = [each for each in self._installs if installs and self._is_altered(each)]
        for install in changed:
            files.remove(self._root / install)
        self._marker.unlink(missing_ok=True)
        return changed

    def _is_altered(self, install: str) -> bool:
        folder, packages = self._root / install, self._packages_in(install)
        if self._is_spared(folder):
            return False
        paths = (path for name in packages for path in self._changed(folder / name))
        return packages != self._packages[install] or any(paths)

    def _packages_in(self, install: str) -> set[str]:
        names = files.names_in(self._root / install)
        return {name for name in names if not is_build_cache(Path(install).name, name)}

    def _changed(self, path: Path) -> Iterator[Path]:
        if path in self._protected or self._is_spared(path):
            return
        try:
            if path.lstat().st_ctime_ns > self._began:
                yield path
            if path.is_dir() and not path.is_symlink():
                yield from self._changed_in(str(path))
        except OSError:  # It is gone, or nobody knows what it hides.
            yield path

    def _changed_in(self, folder: str) -> Iterator[Path]:
        for entry in os.scandir(folder):
            if entry.stat(follow_symlinks=False).st_ctime_ns > self._began:
                yield Path(entry)
            if entry.is_dir(follow_symlinks=False):
                yield from self._changed_in(entry.path)

    def _is_for_scope(self, path: Path) -> bool:
        name = path.relative_to(self._root)
        content = [glob for glob in self._draft.globs if glob not in WHOLE_SITE]
        is_named = _MEDIA.search(path.name) or globs.matches(name.as_posix(), content)
        return bool(is_named) and path.is_file() and not set(name.parts) & set(INSTALLS)

    def _is_spared(self, path: Path) -> bool:
        return any(path.is_relative_to(each) for each in self._spared)

    def _status(self) -> Status:
        git = self._worktree.plumbing.with_env(GIT_OPTIONAL_LOCKS="0")
        return read_status(git, "--untracked-files=all", "--ignored=matching")


def _holds(folder: Path, paths: set[Path]) -> bool:
    return any(folder in path.parents for path in paths)


def _remove_but(path: Path, kept: set[Path]) -> None:
    if _holds(path, kept):
        for child in path.iterdir():
            _remove_but(child, kept)
    elif path not in kept:
        files.remove(path)
