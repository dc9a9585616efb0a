"""Packs a commit that is on no remote, so that another clone can load it."""

import re
from pathlib import Path

from gatepress import files
from gatepress.git.command import NO_HOOKS
from gatepress.git.draft import Draft
from gatepress.git.repository import Repository

_PACK = "pack"
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\n")


def contents(draft: Draft) -> list[bytes]:
    """All that a bundle of this draft would hold, uncompressed."""
    kept = [each for each in draft.changes if each.action != "delete" and each.mode != "160000"]
    repository = draft.worktree.repository
    blobs = repository.read_blobs([each.new_blob for each in kept])
    return [*blobs, *_lfs_objects(repository, blobs).values()]


def pack(draft: Draft, commit: str, blobs: list[bytes]) -> dict[str, bytes]:
    repository = draft.worktree.repository
    return {_PACK: repository.pack(commit, draft.base), **_lfs_objects(repository, blobs)}


def unpack(repository: Repository, parts: dict[str, bytes], commit: str, base: str) -> bool:
    """False if the bundle is of another commit, or if the clone lacks its base."""
    if _PACK not in parts or not repository.resolve(f"{base}^{{commit}}"):
        return False
    git = repository.git.configured(NO_HOOKS)
    if git.run("unpack-objects", "-q", stdin=parts[_PACK]).code != 0:
        return False
    for name in filter(re.compile("[0-9a-f]{64}").fullmatch, parts):
        (path := _lfs_path(repository, name)).parent.mkdir(parents=True, exist_ok=True)
        files.replace_atomically(path, parts[name])
    return bool(repository.resolve(f"{commit}^{{commit}}"))


def _lfs_objects(repository: Repository, blobs: list[bytes]) -> dict[str, bytes]:
    names = (found[1].decode() for blob in blobs if (found := _LFS_POINTER.match(blob)))
    paths = {name: _lfs_path(repository, name) for name in names}
    return {name: path.read_bytes() for name, path in paths.items() if path.is_file()}


def _lfs_path(repository: Repository, name: str) -> Path:
    storage = repository.common_dir / repository.config.get("lfs.storage", "lfs")
    return storage / "objects" / name[:2] / name[2:4] / name
