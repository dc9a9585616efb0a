"""What a setup step left in the worktree, so that a later run can tell whether it is still so."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from gatepress import files
from gatepress.git.changes import read_status
from gatepress.git.command import Git
from gatepress.git.repository import read_config
from gatepress.git.worktree import INSTALLS, SETUP_CACHE, Worktree, is_build_cache

_HOOKS_PATH = "core.hookspath"


class Entry(Struct):
    """`key` stands for the command and its inputs. `left` has a digest for each file or folder.

    Each run makes git's hooks and settings anew, so those that the step installed are kept here.
    """

    key: str
    run_id: str
    left: dict[str, str]
    hooks: dict[str, bytes]
    hooks_path: str | None
    outputs: dict[str, Any]


class SetupCache:
    """For one step, from before it runs. It lives and goes with the worktree."""

    def __init__(self, worktree: Worktree, name: str) -> None:
        self._worktree, self._root = worktree, worktree.root
        self._file = worktree.git_dir / SETUP_CACHE / name
        self._hooks = worktree.repository.common_dir / "hooks"
        self.entry: Entry | None = None
        with suppress(OSError, msgspec.MsgspecError):
            self.entry = msgspec.json.decode(self._file.read_bytes(), type=Entry)

    def altered(self) -> str | None:
        """The first thing that the step left, and that is no longer as it was."""
        left = self.entry.left if self.entry else {}
        return next((path for path, then in left.items() if self._digest(path) != then), None)

    def restore_hooks(self, entry: Entry) -> None:
        for name, content in entry.hooks.items():
            self._hooks.mkdir(exist_ok=True)
            files.replace_atomically(self._hooks / name, content)
            (self._hooks / name).chmod(0o755)
        if entry.hooks_path:
            self._worktree.git.check("config", "--local", _HOOKS_PATH, entry.hooks_path)

    def begin(self) -> None:
        """A step that fails or is killed leaves no entry."""
        self._file.parent.mkdir(exist_ok=True)
        self._file.write_bytes(b"")
        self._began = self._file.stat().st_ctime_ns
        self._config_before, self._hooks_before = read_config(self._git), self._read_hooks()

    def keep(self, key: str, run_id: str, outputs: dict[str, Any]) -> None:
        """Nothing is kept of a step that configured git in any other way, so it always runs."""
        config = dict(read_config(self._git).items() - self._config_before.items())
        if config.keys() - {_HOOKS_PATH}:
            return
        status = read_status(self._git, "--untracked-files=all", "--ignored=matching")
        earlier = self.entry.left if self.entry else {}
        # An installer may find its work done, and touch nothing.
        left = {
            path: self._digest(path)
            for path in (*status.ignored, *status.entries)
            if path in earlier or set(Path(path).parts) & set(INSTALLS) or self._is_touched(path)
        }
        hooks = dict(self._read_hooks().items() - self._hooks_before.items())
        entry = Entry(key, run_id, left, hooks, config.get(_HOOKS_PATH), outputs)
        files.replace_atomically(self._file, msgspec.json.encode(entry))

    @property
    def _git(self) -> Git:
        return self._worktree.repository.git.at(self._root)

    def _read_hooks(self) -> dict[str, bytes]:
        hooks = (self._hooks / name for name in files.names_in(self._hooks))
        return {hook.name: hook.read_bytes() for hook in hooks if hook.is_file()}

    def _is_touched(self, path: str) -> bool:
        times = [found.st_ctime_ns for _, found in _walk(str(self._root / path))]
        return not times or max(times) >= self._began

    def _digest(self, path: str) -> str:
        """Of names, sizes and times: to read an install would take as long as to make it."""
        facts = sorted(
            f"{name} {found.st_mode} {found.st_size} {found.st_mtime_ns}"
            for name, found in _walk(str(self._root / path))
            if not stat.S_ISDIR(found.st_mode)
        )
        return digest(facts)


def digest(parts: Sequence[object]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map(str, parts)))).hexdigest()


def _walk(path: str) -> Iterator[tuple[str, os.stat_result]]:
    pending = [path]
    while pending:
        with suppress(OSError):
            yield (path := pending.pop()), (found := os.lstat(path))
            if stat.S_ISDIR(found.st_mode):
                folder = os.path.basename(path)
                pending += [
                    f"{path}/{n}" for n in os.listdir(path) if not is_build_cache(folder, n)
                ]
