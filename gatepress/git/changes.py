"""What has changed, parsed from `git diff-tree` and `git status`."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from gatepress.git.command import Git
from gatepress.text.prose import PROSE_SUFFIXES

Action = Literal["add", "modify", "delete"]
_ACTIONS: dict[str, Action] = {"A": "add", "D": "delete"}
_GITLINK = "160000"
_HUNK = re.compile(rb"@@ -\S+ \+(\d+)")


class Change(Struct):
    path: str
    action: Action
    mode: str
    old_blob: str
    new_blob: str
    patch: bytes
    # Of a post that git takes for binary, as it does one with a NUL or in UTF-16.
    text_patch: bytes = b""

    @property
    def is_file(self) -> bool:
        """Neither a link nor a submodule, and still there."""
        return self.mode.startswith("100")

    @property
    def is_binary(self) -> bool:
        return b"\nGIT binary patch\n" in self.patch

    @property
    def adds_last_line(self) -> bool:
        """A patch ends in context lines unless the change reaches the file's end."""
        lines = self.patch.removesuffix(b"\n\\ No newline at end of file\n").removesuffix(b"\n")
        return lines.rpartition(b"\n")[2].startswith(b"+")

    @property
    def added_text(self) -> bytes:
        return "".join(f"{line}\n" for _, line in self.added_lines()).encode(
            errors="surrogateescape"
        )

    def added_words(self) -> Counter[bytes]:
        words = {b"+": Counter[bytes](), b"-": Counter[bytes]()}
        for line in self.patch.partition(b"\n@@ ")[2].split(b"\n"):
            if line[:1] in words:
                words[line[:1]].update(re.findall(rb"[\w\x80-\xff]+", line[1:]))
        return words[b"+"] - words[b"-"]

    def added_lines(self) -> Iterator[tuple[int, str]]:
        number = None
        for line in () if self.is_binary else self.patch.split(b"\n"):
            if hunk := _HUNK.match(line):
                number = int(hunk[1])
            elif line.startswith(b"diff --git "):
                number = None
            elif number is not None and line[:1] in (b"+", b" "):
                if line.startswith(b"+"):
                    yield number, line[1:].decode(errors="surrogateescape")
                number += 1


def count_lines(changes: Sequence[Change]) -> tuple[int, int]:
    """Those added, and those removed. A binary file has none, unless it is a post."""
    hunks = [
        section.partition(b"\n@@ ")[2]
        for change in changes
        for section in (change.text_patch or change.patch).split(b"\ndiff --git ")
    ]
    return sum(each.count(b"\n+") for each in hunks), sum(each.count(b"\n-") for each in hunks)


def read_changes(git: Git, base: str, tree: str) -> list[Change]:
    """`-diff` in `.gitattributes` must not hide a post's lines from the checks or a reviewer."""
    changes = _diff(git, "--binary", base, tree)
    hidden = {c.path: c for c in changes if c.is_binary and c.path.lower().endswith(PROSE_SUFFIXES)}
    kinds = [f":(icase)*{suffix}" for suffix in PROSE_SUFFIXES]
    for text in _diff(git, "--text", base, tree, "--", *kinds) if hidden else ():
        if (change := hidden.get(text.path)) and b"\0" in text.patch:
            change.text_patch = text.patch
        elif change:
            change.patch = text.patch
    return changes


def _diff(git: Git, *args: str) -> list[Change]:
    git = git.configured({"diff.suppressBlankEmpty": "false"})
    out = git.check("diff-tree", "-r", "-z", "--no-renames", "--raw", "--patch", *args).out
    listing, _, patch = out.partition(b"\0\0")
    fields = os.fsdecode(listing).split("\0") if listing else []
    sections = iter(re.split(rb"(?m)^(?=diff --git )", patch)[1:])
    changes = []
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, old_blob, new_blob, letter = summary.split()
        # A file that became a link is shown as a removal and then an addition.
        section = next(sections) + (next(sections) if letter == "T" else b"")
        changes.append(
            Change(path, _ACTIONS.get(letter, "modify"), mode, old_blob, new_blob, section)
        )
    return changes


def as_pathspecs(globs: Sequence[str]) -> list[str]:
    return [f":(glob){glob}" for glob in globs]


def changed_paths(git: Git, base: str, tree: str, globs: Sequence[str] = ()) -> set[str]:
    listing = ("diff-tree", "-r", "-z", "--no-renames", "--name-only", base, tree)
    return set(git.check(*listing, "--", *as_pathspecs(globs)).fields)


def nul_joined(paths: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def literal_glob(path: str) -> str:
    return re.sub(r"[][*?\\]", r"\\\g<0>", path)


def patch_id(changes: Sequence[Change]) -> str:
    """The same for the same edits, wherever in the files they come to lie."""
    digest = hashlib.sha256()
    for change in changes:
        lines = change.patch.partition(b"\n@@ ")[2].split(b"\n")[1:]
        edits = [line for line in lines if line[:1] in (b"+", b"-")] or [change.new_blob.encode()]
        about = f"{change.path}\0{change.action}\0{change.mode}\0{len(edits)}"
        digest.update(b"\n".join([os.fsencode(about), *edits, b""]))
    return digest.hexdigest()[:16]


def contains_change(git: Git, commit: str, other: str, base: str | None = None) -> bool:
    """Whether `other` has what `commit` changed since `base`, which is by default its parent."""
    base = base or f"{commit}^"
    since_base = {change.path: change for change in read_changes(git, base, other)}
    return all(_survives(c, since_base.get(c.path)) for c in read_changes(git, base, commit))


def was_taken_back(git: Git, changes: Sequence[Change], commit: str, tip: str) -> bool:
    """Whether a file that `commit` wrote was deleted since, or all are as they were before it."""
    written = [change for change in changes if change.action != "delete"]
    if not (paths := [f":(literal){change.path}" for change in written]):
        return False
    deleting = ("log", "-1", "--format=%H", "--no-renames", "--diff-filter=D", f"{commit}..{tip}")
    listing = git.check("ls-tree", "-z", tip, "--", *paths).fields
    now = {path: head.split()[2] for head, path in (each.split("\t", 1) for each in listing)}
    is_undone = all(now.get(change.path) == change.old_blob for change in written)
    return is_undone or bool(git.check(*deleting, "--", *paths).out)


def _survives(ours: Change, later: Change | None) -> bool:
    """Half of our words must remain: a corrected typo or a reformatting is not a revert."""
    if later is None or (later.action == "delete") != (ours.action == "delete"):
        return False
    words = ours.added_words()
    return 2 * (words & later.added_words()).total() >= words.total()


class StatusEntry(Struct):
    """`staged` is the mode and blob in the index, if they differ from HEAD's."""

    untracked: bool = False
    unstaged: bool = False
    staged: str | None = None
    dirty_submodule: bool = False


class Status(Struct):
    """`ignored` has the files and folders that an ignore rule names, if they were asked for."""

    head: str = ""
    branch: str | None = None
    entries: dict[str, StatusEntry] = {}
    ignored: list[str] = []


def read_status(git: Git, *options: str) -> Status:
    result = git.check(
        *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
        "--ignore-submodules=none",
        *options,
    )
    status = Status()
    for line in result.fields:
        if line.startswith("# branch.oid "):
            status.head = line.split()[2]
        elif line.startswith("# branch.head ") and not line.endswith(" (detached)"):
            status.branch = line.split(" ", 2)[2]
        elif line.startswith("! "):
            status.ignored.append(line[2:])
        elif line.startswith("? "):
            status.entries.setdefault(line[2:], StatusEntry()).untracked = True
        elif line.startswith("1 "):
            _, change, submodule, _, mode, on_disk, _, blob, path = line.split(" ", 8)
            entry = status.entries.setdefault(path, StatusEntry())
            entry.unstaged = change[1] != "."
            entry.staged = f"{mode} {blob}" if change[0] != "." else None
            # As a gitlink, a repository in a file's place would have git run what it configures.
            entry.dirty_submodule = submodule[2:] != ".." or on_disk == _GITLINK != mode
        elif line.startswith("u "):
            status.entries[line.split(" ", 10)[10]] = StatusEntry(unstaged=True, staged="unmerged")
    return status
