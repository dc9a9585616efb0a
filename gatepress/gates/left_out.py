"""Files that a post links to and the checks could see, but that the commit leaves out."""

import os
import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote

from gatepress.git.changes import literal_glob
from gatepress.git.draft import Draft
from gatepress.text.prose import PROSE_SUFFIXES

_REFERENCE = re.compile(
    r"(?i)(?:(?<=\]\(<)[^<>\n:]{1,500}|"
    r"""(?<![^\s"'(<=\[,])(?:[^\s"'()<>=\[\],:]|(?<!\])\(\w{1,20}\)){1,500})"""
    r"\.(?:png|jpe?g|gif|webp|avif|svg|pdf|mp3|mp4|webm|ogg|zip)\b"
)


def linked_but_untracked(draft: Draft) -> Iterator[tuple[str, str]]:
    """Each post, with such a file. Where a generator finds `/img/a.png` is its own affair, so any
    file whose path ends that way will do."""
    wanted = [
        (change.path, reference)
        for change in draft.changes
        if change.is_file and change.path.lower().endswith(PROSE_SUFFIXES)
        for reference in dict.fromkeys(_REFERENCE.findall(os.fsdecode(change.added_text)))
        if not reference.startswith("//")
    ]
    names = {posixpath.basename(unquote(reference)) for _, reference in wanted}
    if not names:
        return
    listing = ("ls-files", "-z", "--", *(f":(glob)**/{literal_glob(name)}" for name in names))
    tracked = draft.worktree.git.check(listing[0], "--recurse-submodules", *listing[1:]).fields
    untracked: list[str] | None = None
    for post, reference in wanted:
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(post), unquote(reference)))
        ending = "/" + re.sub(r"^(?:[.~@]*/)+", "", unquote(reference))
        if beside in tracked:
            continue
        if not beside.startswith(("/", "..")) and (draft.worktree.root / beside).is_file():
            yield post, beside
        elif not any(f"/{path}".endswith(ending) for path in tracked):
            if untracked is None:
                untracked = draft.worktree.git.check(listing[0], "--others", *listing[1:]).fields
            yield from ((post, path) for path in untracked if f"/{path}".endswith(ending))
