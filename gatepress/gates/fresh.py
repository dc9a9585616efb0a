"""The prose that a commit added, which an old copy of a page cannot have."""

from typing import Any

from gatepress.kinds.context import Site
from gatepress.text import prose
from gatepress.text.decoding import decode
from gatepress.text.front_matter import read_post

_ENOUGH_TO_RECOGNISE = 40


class FreshProse:
    def __init__(self, site: Site, only: str | None) -> None:
        changes = [
            change
            for change in site.draft.changes
            if change.is_file
            and only in (None, change.path)
            and change.path.lower().endswith(prose.PROSE_SUFFIXES)
        ]
        # A new file is whole in its patch, unless git took it for binary.
        known = {c.new_blob: c.added_text for c in changes if c.action == "add" and not c.is_binary}
        names = [change.new_blob for change in changes if change.new_blob not in known]
        names += [change.old_blob for change in changes if change.action == "modify"]
        blobs = zip(names, site.draft.worktree.repository.read_blobs(names), strict=True)
        texts = {name: decode(blob, "replace") for name, blob in [*known.items(), *blobs]}
        self._old = {
            change.path: [prose.letters(s) for s in prose.stretches(change.path, text)]
            for change in changes
            if (text := texts.get(change.old_blob))
        }
        # An index's new link to an edited post is no news on that post's page.
        titles = (read_post(texts.get(change.old_blob, "")).title or "" for change in changes)
        before = " ".join([*map("".join, self._old.values()), *map(prose.letters, titles)])
        self.by_file: dict[str, list[str]] = {}
        for change in changes:
            if found := prose.new_prose(change.path, texts[change.new_blob], before):
                self.by_file[change.path] = found

    def _shows(self, page: str, path: str) -> bool:
        """Whether the page has most of what this file said before."""
        old = self._old.get(path, [])
        shown = sum(len(stretch) for stretch in old if stretch in page)
        return shown >= _ENOUGH_TO_RECOGNISE and 2 * shown > sum(map(len, old))

    def judge(self, page_text: str) -> dict[str, Any]:
        """A page shows one post of several, so one file's new prose must be there whole.

        So must that of any file whose old prose it shows.
        """
        page = prose.letters(page_text)
        missing = {
            path: [stretch for stretch in stretches if prose.letters(stretch) not in page]
            for path, stretches in self.by_file.items()
        }
        stale = [path for path in missing if missing[path] and self._shows(page, path)]
        closest = min(stale or missing, key=lambda p: len(missing[p]) / len(self.by_file[p]))
        wanted, absent = self.by_file[closest], missing[closest]
        return {
            "assertion": "fresh",
            "file": closest,
            "expected": (absent or wanted)[:3],
            "found": f"{len(wanted) - len(absent)} of {len(wanted)} new passages",
            "holds": not absent,
        }
