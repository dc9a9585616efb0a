"""The site as a run has it: its draft, its remote branch and its commit."""

from collections.abc import Sequence

from msgspec import Struct

from gatepress.git.changes import changed_paths
from gatepress.git.draft import Draft
from gatepress.git.remote import RemoteBranch


class Site(Struct):
    """`remote` is None in a dry run from `--base`, which needs none."""

    draft: Draft
    remote: RemoteBranch | None
    allowed: Sequence[str] = ()
    check_whitespace: bool = True
    message: str = ""
    commit: str | None = None
    changed_by_hook: bool = False

    def carries_our_change(self, other: str) -> bool:
        """Whether `other` descends from our commit, and has not taken any of our files back."""
        assert self.commit
        draft, repository = self.draft, self.draft.worktree.repository
        if not repository.contains(other, self.commit):
            return False
        differing = changed_paths(repository.git, draft.base, other)
        return all(change.path in differing for change in draft.changes)
