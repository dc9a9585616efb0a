"""The prose that a commit added, which an old copy of a page cannot have."""

from typing import Any

from gatepress.kinds.site import Site
from gatepress.text import prose
from gatepress.text.decoding import decode


class FreshProse:
    def __init__(self, site: Site, only: str | None) -> None:
        changes = [
            change
            for change in site.draft.changes
            if change.is_file
            and only in (None, change.path)
            and change.path.lower().endswith(prose.PROSE_SUFFIXES)
        ]
        names = [change.new_blob for change in changes]
        names += [change.old_blob for change in changes if change.action == "modify"]
        blobs = site.draft.worktree.repository.read_blobs(names)
        texts = {name: decode(blob, "replace") for name, blob in zip(names, blobs, strict=True)}
        self.by_file: dict[str, list[str]] = {}
        for change in changes:
            before = "".join(prose.stretches(change.path, texts.get(change.old_blob, "")))
            if found := prose.new_prose(change.path, texts[change.new_blob], prose.letters(before)):
                self.by_file[change.path] = found

    def judge(self, page_text: str) -> dict[str, Any]:
        """One file's new prose must be there whole: a page shows one post of several."""
        page = prose.letters(page_text)
        missing = {
            path: [stretch for stretch in stretches if prose.letters(stretch) not in page]
            for path, stretches in self.by_file.items()
        }
        closest = min(missing, key=lambda path: len(missing[path]) / len(self.by_file[path]))
        wanted, absent = self.by_file[closest], missing[closest]
        return {
            "assertion": "fresh",
            "file": closest,
            "expected": (absent or wanted)[:3],
            "found": f"{len(wanted) - len(absent)} of {len(wanted)} new passages",
            "holds": not absent,
        }
