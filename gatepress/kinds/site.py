"""The site as a run has it: its draft, its remote branch and its commit."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from gatepress.git.changes import keeps
from gatepress.git.draft import Draft
from gatepress.git.remote import RemoteBranch


class Site(Struct):
    """`remote` is None in a dry run from `--base`, which needs none."""

    draft: Draft
    remote: RemoteBranch | None
    allowed: Sequence[str] = ()
    moved: Collection[str] = ()
    check_whitespace: bool = True
    message: str = ""
    author: str | None = None
    commit: str | None = None
    changed_by_hook: bool = False

    def carries_our_change(self, other: str) -> bool:
        """Whether `other` descends from our commit, and has not taken any of our files back."""
        assert self.commit
        repository = self.draft.worktree.repository
        descends = repository.contains(other, self.commit)
        return descends and keeps(repository.git, self.commit, other, self.draft.base)
