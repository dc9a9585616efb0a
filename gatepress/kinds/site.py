"""The site as a run has it: its draft, its remote branch and its commit."""

from collections.abc import Sequence

from msgspec import Struct

from gatepress.git.changes import Change, read_changes
from gatepress.git.draft import Draft
from gatepress.git.remote import RemoteBranch


class Site(Struct):
    """`remote` is None in a dry run from `--base`, which needs none."""

    draft: Draft
    remote: RemoteBranch | None
    allowed: Sequence[str] = ()
    check_whitespace: bool = True
    message: str = ""
    author: str | None = None
    commit: str | None = None
    changed_by_hook: bool = False

    def carries_our_change(self, other: str) -> bool:
        """Whether `other` descends from our commit, and has not taken any of our files back."""
        assert self.commit
        draft, repository = self.draft, self.draft.worktree.repository
        if not repository.contains(other, self.commit):
            return False
        since_base = {c.path: c for c in read_changes(repository.git, draft.base, other)}
        return all(_survives(change, since_base.get(change.path)) for change in draft.changes)


def _survives(ours: Change, later: Change | None) -> bool:
    """Half of our words must be left: a corrected typo or a reformatting takes nothing back."""
    if later is None or (later.action == "delete") != (ours.action == "delete"):
        return False
    words = ours.added_words()
    return 2 * (words & later.added_words()).total() >= words.total()
