"""For `eval --redraft`: today's tools with an earlier commit's content, and nothing of later."""

from collections.abc import Sequence

from gatepress.errors import Fault
from gatepress.git.changes import changed_paths, literal_glob
from gatepress.git.draft import Draft
from gatepress.git.worktree import INSTALLS
from gatepress.text.front_matter import POST_SUFFIXES


def commit_as_of(draft: Draft, earlier: str) -> str:
    """Its parent is `earlier`, so that `git log` tells of no later post either."""
    worktree = draft.worktree
    if not worktree.repository.resolve(f"{earlier}^{{commit}}"):
        raise Fault(
            f"The site's history no longer has {earlier[:7]}, on which that night drafted.",
            "Fetch all of the history, or leave the older nights out with --limit.",
        )
    changed = changed_paths(worktree.git, earlier, draft.base)
    posts = sorted(path for path in changed if _is_post_near(path, draft.globs))
    today = draft.commit_with_old_paths(posts, earlier)
    # A build of another night has that night's posts.
    worktree.plumbing.check("clean", "-q", "-ffdx", *(f"--exclude={name}" for name in INSTALLS))
    return draft.commit_of(f"{today}^{{tree}}", earlier, "Today's tools")


def forget_later(draft: Draft) -> None:
    """Or `git log --all` and the reflog would show the later posts. Each run makes these anew.

    A branch is moved back, since a check may compare with it.
    """
    git, later = draft.worktree.plumbing, ("for-each-ref", "--no-merged=HEAD")
    tags = git.check(*later, "--format=delete %(refname)", "refs/tags")
    move = f"--format=update %(refname) {draft.base}"
    branches = git.check(*later, move, "refs/heads", "refs/remotes")
    git.check("update-ref", "--no-deref", "--stdin", stdin=tags.out + branches.out)
    git.check("reflog", "expire", "--expire=all", "--all")


def _is_post_near(path: str, globs: Sequence[str]) -> bool:
    """At the root and in hidden folders, Markdown is rather a guide for the drafter."""
    folder, _, rest = path.partition("/")
    if not (rest and path.lower().endswith(POST_SUFFIXES)) or folder.startswith("."):
        return False
    tops = [glob.removeprefix("./").partition("/")[0] for glob in globs]
    return any(top in (folder, ".", "*", "**") for top in tops)


def apply_part(draft: Draft, patch: bytes, paths: Sequence[str]) -> None:
    only = (f"--include={literal_glob(path)}" for path in paths)
    git = draft.worktree.plumbing
    git.check("apply", "--index", "--whitespace=nowarn", *only, stdin=patch)
    draft.set_tree(git.check("write-tree").text)
