"""Reads a queue: which files make one draft, when it is due, and where it would go.

Nothing here changes a file or needs a run.
"""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, tzinfo
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec import Struct

from gatepress.errors import BadValue
from gatepress.kinds.context import inside
from gatepress.text import globs
from gatepress.text.builders import builder_of
from gatepress.text.dates import parse_date
from gatepress.text.decoding import read_text_file
from gatepress.text.front_matter import POST_SUFFIXES, Post, parse_post, read_post, refuse_misplaced
from gatepress.text.front_matter_edits import with_fields
from gatepress.text.post_dates import (
    as_built,
    date_in_path,
    has_jekyll_name,
    is_date,
    read_date,
    with_date,
    written_dates,
)
from gatepress.text.post_names import is_index, is_language, without_language
from gatepress.text.prose import PROSE_SUFFIXES

_QUEUE_NAME = re.compile(r"(?i)[_.]?(?:drafts?|queue|scheduled|pending|upcoming|unpublished)")
_SECTION_NAME = re.compile(r"_?(?:posts?|blog|articles|news|notes|\d+)")
# Org, AsciiDoc, Nikola, Pelican's HTML, and a field or line that is out of its place.
_LOOSE_DATE = re.compile(
    r"""(?im)^(?:(?::|#\+|\.\. )?(?:rev)?date:|[ \t]*<meta name=["']date["'] content=)"""
    r"""[ \t"'<\[]*+([^"'>\]\n]+)"""
)
_LOOSE_DATE_REACH = 2000


class Page(Struct):
    """A draft's text in one language."""

    path: str
    text: str
    post: Post


class QueuedDraft(Struct):
    """A post with its translations. `files` are all that move, and `folder` is a bundle's.

    `error` is why it cannot be read, and `unfit` why it is no post to publish.
    """

    path: str
    files: list[str]
    pages: list[Page] = []
    folder: str | None = None
    due: datetime | None = None
    error: BadValue | None = None
    unfit: str | None = None

    @property
    def title(self) -> str | None:
        return self.pages[0].post.title if self.pages else None

    @property
    def names(self) -> list[str]:
        """The paths by which it can be picked."""
        return [*(page.path for page in self.pages), self.path, *filter(None, [self.folder])]

    def version(self, blobs: Mapping[str, str]) -> str:
        """Changes when any of its files does. `blobs` are git's, if there is a repository."""
        parts = [page.text for page in self.pages], [blobs.get(path) for path in self.files]
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


class Move(Struct):
    """`targets` has each file's new path, and `texts` each page's text after `set`."""

    draft: QueuedDraft
    targets: dict[str, str]
    texts: dict[str, str]


class Early(Struct):
    """A draft goes out `now`, whatever its date; or, in a trial of its night, is only built."""

    now: datetime
    is_trial: bool


class DraftQueue:
    """`every` lists the files under `root`. The rest are a `queue` step's options, and its zone."""

    def __init__(
        self,
        root: Path,
        every: list[str],
        *,
        source: str,
        to: str,
        due: str,
        fields: Mapping[str, Any],
        zone: tzinfo,
    ) -> None:
        self._root, self._source, self.every, self.to = root, source, every, to
        self._due, self.fields, self._zone = due, fields, zone
        top = globs.root_of(source)
        self.folder = posixpath.dirname(top) if top in every else top
        self._files = [path for path in every if _is_in(path, self.folder)]
        self._is_new_folder = not any(_is_in(path, to) for path in every)
        self._builder = builder_of(root, f"{to}/post")

    def drafts(self) -> list[QueuedDraft]:
        """In their turn: by date and then path, with the undated last."""
        drafts = _with_named_translations([self._read(*each) for each in self._groups()])
        never = datetime.max.replace(tzinfo=UTC)
        return sorted(drafts, key=lambda draft: (draft.due or never, draft.path))

    def move_of(self, draft: QueuedDraft, now: datetime, early: Early | None = None) -> Move:
        """Raises BadValue if the draft cannot be set, or its place is taken."""
        texts = {}
        targets = {path: self._target(draft, path) for path in draft.files}
        redates = early and (not early.is_trial or self._builder.themes_hide_future)
        for page in draft.pages:
            try:
                text = with_fields(page.text, self.fields, page.path)
                if early and redates:
                    text = self._dated_by(early.now, text, page.path)
            except BadValue as error:
                raise error.within(page.path) from None
            texts[page.path], target = text, targets[page.path]
            if self._builder.wants_dated_name(target) and not has_jekyll_name(target):
                targets[page.path] = _dated(target, self._day(page.path, text, now))
        if early and not early.is_trial:
            targets = self._named_by(early.now, draft, targets)
        for source, target in targets.items():
            if os.path.lexists(inside(self._root, target)):
                raise BadValue(
                    f"{source} cannot move to {target}, which already exists.",
                    "Rename the draft, or keep the queue in a folder of its own.",
                )
        return Move(draft, targets, texts)

    def _dated_by(self, now: datetime, text: str, path: str) -> str:
        """With each date that is still to come set to now, since a builder may leave it out."""
        post, builder = read_post(text, path), self._builder
        keys = (self._due, *builder.date_keys)
        fields = {
            key: now.isoformat(timespec="seconds") if ":" in str(value) else self._today(now)
            for key, value in (written_dates(post) | written_dates(post, keys)).items()
            if max(read_date(value, builder, self._zone), as_built(value, builder, UTC)) > now
        }
        return with_fields(text, fields, path)

    def _named_by(
        self, now: datetime, draft: QueuedDraft, targets: dict[str, str]
    ) -> dict[str, str]:
        """The same for a date in its path, where the builder reads that."""
        builder, target = self._builder, targets[draft.path]
        named, today = date_in_path(target, builder), self._today(now)
        is_read = builder.wants_dated_name(target) or builder.dates_paths
        if not named or named[0] <= today or (written_dates(draft.pages[0].post) and not is_read):
            return targets
        return {source: with_date(each, named[1], today) for source, each in targets.items()}

    def _today(self, now: datetime) -> str:
        there = as_built(now.date(), self._builder, UTC).tzinfo
        return min(now.date(), now.astimezone(there).date()).isoformat()

    def _waiting(self) -> list[str]:
        # Where the posts' folder lies within the queue's, what is in it has been published.
        has_posts = _is_in(self.to, self.folder)
        named = self._source.lower().endswith(".txt")
        return [
            path
            for path in self._files
            if globs.matches(path, [self._source])
            and path.lower().endswith(PROSE_SUFFIXES)
            and (named or not path.lower().endswith(".txt"))
            and not (has_posts and _is_in(path, self.to))
            and not posixpath.basename(path).lower().startswith((".", "readme.", "_index."))
        ]

    def _groups(self) -> Iterator[tuple[list[str], str | None]]:
        """The pages of each draft, and its folder if it is a bundle."""
        waiting = self._waiting()
        bundles = {posixpath.dirname(path) for path in waiting if is_index(path)}
        if self.folder in bundles and not self._is_one_bundle(waiting):
            bundles.remove(self.folder)
        flat: dict[str, list[str]] = {}
        outermost = set()
        for path in waiting:
            # What lies in a bundle's folder moves with its index, and never by itself.
            if around := bundles.intersection(map(str, PurePosixPath(path).parents)):
                outermost.add(min(around, key=len))
            else:
                flat.setdefault(without_language(path), []).append(path)
        yield from ((paths, None) for paths in flat.values())
        indexes: dict[str, list[str]] = {}
        for path in self._files:
            if is_index(path) and path.lower().endswith(PROSE_SUFFIXES):
                indexes.setdefault(posixpath.dirname(path), []).append(path)
        for folder in outermost:
            sources = [path for path in indexes[folder] if path.lower().endswith(POST_SUFFIXES)]
            yield sources or indexes[folder], folder

    def _is_one_bundle(self, waiting: list[str]) -> bool:
        """Whether the glob's own folder, which has an index, is a post and not a queue of them."""
        name = posixpath.basename(self.folder)
        if not name or _QUEUE_NAME.fullmatch(name) or _is_in(self.to, self.folder):
            return False
        others = [p for p in waiting if not (is_index(p) and posixpath.dirname(p) == self.folder)]
        return not any(map(self._dates_if_readable, others))

    def _to_is_the_posts_own(self) -> bool:
        """As `content/posts/trip` is. In any other, an index would hide its neighbours."""
        parent, name = posixpath.split(self.to)
        if _SECTION_NAME.fullmatch(name):
            return False
        is_in_section = _SECTION_NAME.fullmatch(posixpath.basename(parent))
        return name == posixpath.basename(self.folder) or bool(
            self._is_new_folder and is_in_section
        )

    def _read(self, pages: list[str], folder: str | None) -> QueuedDraft:
        pages = sorted(pages, key=lambda path: (path != without_language(path), path))
        files = [path for path in self._files if _is_in(path, folder)] if folder else pages
        draft, dates = QueuedDraft(pages[0], files, [], folder), []
        if not folder and is_index(draft.path) and not self._to_is_the_posts_own():
            draft.unfit = f"It would become the index of {self.to}. Give it a folder of its own."
            return draft
        if language := self._other_language(draft.path):
            draft.unfit = f"It is not in the language of {self.to}. Give {language}/ its own step."
            return draft
        for path in pages:
            try:
                if not (text := read_text_file(inside(self._root, path))).strip():
                    draft.unfit = "It is empty." if path == draft.path else f"{path} is empty."
                draft.pages.append(page := Page(path, text, _parse(text, path)))
                dates += self._dates(page)
            except BadValue as error:
                draft.error = draft.error or error.within(path)
        # Most generators make a page of any other post in the bundle, which must not be early.
        for path in files:
            if path not in pages and path.lower().endswith(POST_SUFFIXES):
                dates += self._dates_if_readable(path)
        draft.due = max(dates, default=None)
        return draft

    def _other_language(self, path: str) -> str | None:
        """As for `_queue/de/a.md`, where `to` is in `content/en` and there is a `content/de`."""
        own = PurePosixPath(self.to)
        homes = [each.parent for each in (own, *own.parents) if is_language(each.name)]
        for name in PurePosixPath(path).relative_to(self.folder).parts[:-1]:
            is_other = is_language(name) and name not in own.parts
            if is_other and any((self._root / home / name).is_dir() for home in homes):
                return name
        return None

    def _dates_if_readable(self, path: str) -> list[datetime]:
        try:
            text = read_text_file(inside(self._root, path))
            return self._dates(Page(path, text, read_post(text, path)))
        except BadValue:
            return []

    def _dates(self, page: Page) -> list[datetime]:
        post, moments = page.post, []
        own = written_dates(post, (self._due,)) if self._due != "date" else {}
        usual = written_dates(post) | written_dates(post, self._builder.date_keys)
        dates = own or usual or self._unwritten_dates(page)
        for key, value in dates.items():
            try:
                moments.append(read_date(value, self._builder, self._zone))
            except BadValue as error:
                message = f"{key}: {error.message}"
                raise BadValue(message, error.remedy, line=post.line_of(key)) from None
        is_the_sites = not own or self._due in usual
        if is_the_sites and (self._builder.hides_future or self._builder.zone):
            # Nor may it be ahead of the builder's clock, unless `set` replaces the date.
            replaced = {key.lower() for key in self.fields}
            moments += [
                as_built(value, self._builder, UTC)
                for key, value in dates.items()
                if key.lower().partition(".")[0] not in replaced
            ]
        return moments

    def _unwritten_dates(self, page: Page) -> dict[str, Any]:
        """For a page with none under the usual keys."""
        if isinstance(nested := page.post.get("date"), dict):
            return {"date": nested}  # Its date may be under any name, so this is an error.
        if not page.post.head or page.post.head.syntax == "rst":
            for found in _LOOSE_DATE.finditer(page.text[:_LOOSE_DATE_REACH]):
                if is_date(value := re.sub(r"(?<=\d\d-\d\d) [^\W\d]{2,3}\b\.?", "", found[1])):
                    return {"date": value}
        named = date_in_path(page.path, self._builder)
        return {"date": named[0]} if named else {}

    def _target(self, draft: QueuedDraft, path: str) -> str:
        start = posixpath.dirname(draft.folder or path)
        named = date_in_path(draft.path, self._builder)
        if draft.folder == self.folder and self._to_is_the_posts_own():
            start = self.folder
        elif self._builder.dates_paths and named and named[1] > len(self.folder):
            # The folders of 2027/03/01/post.md are its date.
            start = min(start, posixpath.dirname(draft.path[: named[1]]), key=len)
        return posixpath.normpath(f"{self.to}/{posixpath.relpath(path, start or '.')}")

    def _day(self, path: str, text: str, now: datetime) -> str:
        """For a post's name in Jekyll, where it stands in for a missing `date`."""
        if is_date(written := read_post(text, path).get("date")):
            return parse_date(written, UTC).date().isoformat()
        if named := date_in_path(path, self._builder):
            return named[0]
        return self._today(now)


def _is_in(path: str, folder: str) -> bool:
    return not folder or path.startswith(f"{folder}/")


def _parse(text: str, path: str) -> Post:
    refuse_misplaced(post := parse_post(text, path))
    if post.head and post.head.syntax == "js":
        raise BadValue("front matter in JavaScript cannot be read.", "Write it as YAML.", line=1)
    return post


def _dated(path: str, day: str) -> str:
    folder, name = posixpath.split(path)
    if is_index(name):
        name = posixpath.basename(folder) + name.removeprefix("index")
    return f"{folder}/{name if has_jekyll_name(name) else f'{day}-{name}'}"


def _with_named_translations(drafts: list[QueuedDraft]) -> list[QueuedDraft]:
    """Pelican's translations have one `slug`, and each its own `lang`."""
    joined: list[QueuedDraft] = []
    by_slug: dict[str, QueuedDraft] = {}
    for draft in sorted(drafts, key=lambda draft: (_languages(draft) != {""}, draft.path)):
        slug = "" if draft.folder or not draft.pages else draft.pages[0].post.get("slug")
        first = by_slug.setdefault(str(slug), draft) if slug else draft
        if first is draft or _languages(first) & _languages(draft):
            joined.append(draft)
            continue
        first.files, first.pages = first.files + draft.files, first.pages + draft.pages
        first.due = max(filter(None, (first.due, draft.due)), default=None)
        first.error, first.unfit = first.error or draft.error, first.unfit or draft.unfit
    return joined


def _languages(draft: QueuedDraft) -> set[str]:
    return {str(page.post.get("lang") or "") for page in draft.pages}
