"""`git status`, parsed."""

from msgspec import Struct

from gatepress.git.command import Git


class Entry(Struct):
    """`staged` is the mode and blob in the index, if they differ from HEAD's."""

    untracked: bool = False
    unstaged: bool = False
    staged: str | None = None
    dirty_submodule: bool = False


class Status(Struct):
    head: str = ""
    branch: str | None = None
    entries: dict[str, Entry] = {}


def read_status(git: Git, *options: str) -> Status:
    answer = git.must(
        *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
        "--ignore-submodules=none",
        *options,
    )
    status = Status()
    for line in answer.fields:
        if line.startswith("# branch.oid "):
            status.head = line.split()[2]
        elif line.startswith("# branch.head ") and not line.endswith(" (detached)"):
            status.branch = line.split(" ", 2)[2]
        elif line.startswith("? "):
            status.entries.setdefault(line[2:], Entry()).untracked = True
        elif line.startswith("1 "):
            _, change, submodule, _, mode, _, _, blob, path = line.split(" ", 8)
            entry = status.entries.setdefault(path, Entry())
            entry.unstaged = change[1] != "."
            entry.staged = f"{mode} {blob}" if change[0] != "." else None
            entry.dirty_submodule = submodule[2:] != ".."
        elif line.startswith("u "):
            status.entries[line.split(" ", 10)[10]] = Entry(unstaged=True, staged="unmerged")
    return status
