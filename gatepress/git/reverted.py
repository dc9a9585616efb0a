"""Finds, in a branch's history, the drafts that left a queue as posts and then came back."""

from collections.abc import Collection

from msgspec import Struct

from gatepress.git.command import Git
from gatepress.text.post_names import slug_of
from gatepress.text.prose import PROSE_SUFFIXES

_File = tuple[str, str]  # A path and its blob.


class _Commit(Struct):
    id: str
    is_ours: bool
    added: dict[str, str] = {}
    deleted: dict[str, str] = {}


def blobs_in(git: Git, tree: str, folder: str) -> dict[str, str]:
    listing = git.check("ls-tree", "-r", "-z", tree, "--", f":(literal){folder or '.'}").fields
    return {path: head.split()[2] for head, path in (each.split("\t", 1) for each in listing)}


def reverted(
    git: Git, tip: str, queue: str, posts: str, files: Collection[str]
) -> dict[_File, str]:
    """The commit that published each such file. `files` are those that the site has now.

    A revert gives the draft back as it was. One who moves the post back by hand may change it.
    """
    found: dict[_File, str] = {}
    published: dict[str, str] = {}
    for commit in _history(git, tip, queue):
        for post in commit.deleted.keys() & published.keys():
            for path, blob in _of_post(post, commit.added).items():
                found[path, blob] = published[post]
        for post in commit.added:
            is_post = post.startswith(f"{posts}/") or commit.is_ours
            if is_post and post not in files and post.lower().endswith(PROSE_SUFFIXES):
                for path, blob in _of_post(post, commit.deleted).items():
                    found[path, blob] = published[post] = commit.id
    return found


def _of_post(post: str, changed: dict[str, str]) -> dict[str, str]:
    """The post's own file under another path, and the rest of its bundle."""
    slug = slug_of(post)
    return {
        path: blob
        for path, blob in changed.items()
        if slug in path and (f"{slug}/" in path or slug_of(path) == slug)
    }


def _history(git: Git, tip: str, folder: str) -> list[_Commit]:
    """Oldest first, each commit that adds or deletes in the folder. A merge counts as one."""
    fields = iter(
        git.check(
            *("log", "--reverse", "--first-parent", "-m", "--full-diff", "--diff-filter=AD", "-z"),
            *("--raw", "--no-abbrev", "--no-renames", "--no-follow", "--no-show-signature"),
            "--format=%H %(trailers:key=Gatepress-Run,separator=%x20)",
            *(tip, "--", f":(literal){folder or '.'}"),
        ).fields
    )
    commits: list[_Commit] = []
    for field in fields:
        words = field.split()
        if not words[0].startswith(":"):
            commits.append(_Commit(words[0], len(words) > 1))
        elif words[4] == "A":
            commits[-1].added[next(fields)] = words[3]
        else:
            commits[-1].deleted[next(fields)] = words[2]
    return commits
