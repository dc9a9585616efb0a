"""What the requester says of its project, so that a worker can tell if its own copy differs."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gatepress import files

DEFINITION = "the workflow"
_FOLDERS = ("jobs", "gates", "memory")
_LEFT_OUT = ("__pycache__", "node_modules")


class ProjectHashes:
    """It reads each file once, so it serves for one moment."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._hashes: dict[str, str] = {}

    def of(self, fingerprint: str, named: Iterable[str]) -> dict[str, str]:
        """`named` are the files that the workflow names. Those in our folders are there already."""
        others = [name for name in named if name.split("/")[0] not in _FOLDERS]
        parts = [*(f"{name}/" for name in _FOLDERS), *others]
        return {DEFINITION: fingerprint[:12]} | {part: self._hash(part) for part in parts}

    def _hash(self, part: str) -> str:
        if part not in self._hashes:
            self._hashes[part] = files.short_hash(*self._contents(self._project / part))
        return self._hashes[part]

    def _contents(self, path: Path) -> Iterator[str]:
        with suppress(OSError):
            if path.is_file():
                yield f"{os.path.relpath(path, self._project)} {files.sha256_of(path)}"
                return
            for name in sorted(files.names_in(path)):
                is_link_to_folder = (path / name).is_symlink() and (path / name).is_dir()
                if not (name.startswith(".") or name in _LEFT_OUT or is_link_to_folder):
                    yield from self._contents(path / name)


def differences(asked: dict[str, str], own: dict[str, str]) -> list[str]:
    return [part for part, digest in own.items() if asked.get(part, digest) != digest]
