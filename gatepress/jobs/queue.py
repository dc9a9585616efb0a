"""Publishes drafts that wait in the site, one a run, when they are due."""

import os
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Annotated, Any, ClassVar

from msgspec import Struct, field

from gatepress.errors import BadValue, Fault
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import StepContext
from gatepress.kinds.options import Destination, Glob, OnEmpty, Text, doc
from gatepress.text import globs
from gatepress.text.dates import parse_date
from gatepress.text.decoding import decode, read_text_file
from gatepress.text.front_matter import parse_post, read_post
from gatepress.text.front_matter_edits import with_fields
from gatepress.text.prose import PROSE_SUFFIXES
from gatepress.text.wording import counted

# Comments or a stray line, any fence of dashes or pluses, and then a key.
_MISPLACED_FRONT_MATTER = re.compile(
    r"(?:\s|(?s:<!--.*?-->|\{#.*?#\}|\{/\*.*?\*/\}))*+(?:(?:#!|//|```|%).*\n\s*)?"
    r"""([-+\u2013\u2014][-+\u2013\u2014 \t]*)\n(?:[ \t]*(?:#.*)?\n)*"""
    r"""[ \t]*["']?[\w-]+["']?[ \t]*[:=]"""
    r"(?s:.*?)\n[ \t]*[-+\u2013\u2014.][-+\u2013\u2014. \t]*(?:\n|\Z)"
)
_AFTER_A_NOTE = re.compile(r"(?:.*\n){1,5}?(---)[ \t]*\n(?:[\w-]+:.*\n(?:[ -].*\n)*?){2,}?---")


class _Draft(Struct):
    path: str
    due: datetime | None


class Queue(Kind, kw_only=True):
    """Moves the first due draft, by date and then path; drafts with no date come after those whose
    time has come. An `index.md` moves with its folder. A draft that cannot be read fails the step,
    since it may be the one that is due. An empty file is passed over."""

    source: Annotated[Glob, doc("The drafts, on the remote branch.")] = field(name="from")
    to: Annotated[Destination, doc("The folder that the draft moves to.")]
    due: Annotated[
        Text, doc("The dotted front-matter key of its date, in the workflow's zone. Absent is due.")
    ] = "date"
    fields: Annotated[
        dict[str, Any], doc("[Front matter](drafting.md#setting-front-matter) to set in it.")
    ] = field(default_factory=dict, name="set")
    on_empty: OnEmpty = "skip"

    gives: ClassVar[Mapping[str, str]] = {
        "path": "The draft's new path.",
        "title": "From its front matter, or else its first heading.",
        "front_matter": "After `set`.",
    }

    def run(self, step: StepContext) -> Verdict:
        every = step.every_file()
        drafts = [each for path in self._waiting(every) if (each := self._read(step, path))]
        due = [each for each in drafts if each.due is None or each.due <= step.time]
        later = min(
            (each.due for each in drafts if each.due and each.due > step.time), default=None
        )
        evidence = {
            "from": self.source,
            "waiting": len(drafts),
            "due": len(due),
            "next_due": later and later.isoformat(),
        }
        step.call.read("queue", evidence)
        if not due:
            message = f"No draft matches {self.source} on the remote branch."
            if later:
                message = f"No draft is due: the first of {len(drafts)} is at {later.isoformat()}."
            return Verdict("skipped", message, evidence, end_run=self.on_empty == "skip")
        first = min(due, key=lambda each: (each.due or datetime.max.replace(tzinfo=UTC), each.path))
        why = f"It was due at {first.due.isoformat()}." if first.due else f"It has no `{self.due}`."
        step.call.decide(f"Publish {first.path}", why)
        moves = self._moves(step, first.path, every)
        text = self._move(step, first.path, moves)
        post, path = read_post(text, first.path), moves[first.path]
        return Verdict(
            "pass",
            f"Moved {first.path} to {path}; {counted(len(drafts) - 1, 'draft')} left.",
            evidence | {"moved": moves},
            {"path": path, "title": post.title, "front_matter": post.front_matter},
            moved=list(moves),
        )

    def _waiting(self, every: list[str]) -> list[str]:
        root = globs.root_of(self.source)
        # Where the posts' folder lies within the queue's, what is in it has been published.
        published = (
            f"{self.to}/"
            if f"{self.to}/".startswith(f"{root}/".lstrip("/")) and self.to != root
            else "/"
        )
        named = self.source.lower().endswith(".txt")
        drafts = [
            path
            for path in every
            if path.startswith(root)
            and globs.matches(path, [self.source])
            and path.lower().endswith(PROSE_SUFFIXES)
            and (named or not path.lower().endswith(".txt"))
            and not path.startswith(published)
            and not posixpath.basename(path).lower().startswith((".", "readme.", "_index."))
        ]
        bundles = {posixpath.dirname(path): path for path in drafts if self._is_bundle(path)}
        # What lies in a bundle's folder moves with its index, and never by itself.
        return [
            path
            for path in drafts
            if all(bundles.get(str(folder), path) == path for folder in PurePosixPath(path).parents)
        ]

    def _is_bundle(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        return name.startswith("index.") and folder != globs.root_of(self.source).removesuffix(
            f"/{name}"
        )

    def _read(self, step: StepContext, path: str) -> _Draft | None:
        try:
            if not (text := read_text_file(step.path(path))).strip():
                step.call.decide(f"Passed over {path}", "It is empty.")
                return None
            post = parse_post(text, path)
            if not post.head and (
                meant := _MISPLACED_FRONT_MATTER.match(text) or _AFTER_A_NOTE.match(text)
            ):
                raise BadValue(
                    "this looks like front matter, but no generator would read it or its date.",
                    'Begin the file with a line of exactly "---".',
                    line=text.count("\n", 0, meant.start(1)) + 1,
                )
            if post.head and post.head.syntax == "js":
                raise BadValue(
                    "front matter in JavaScript cannot be read.", "Write it as YAML.", line=1
                )
            if (date := post.get(self.due)) in (None, ""):
                return _Draft(path, None)
            try:
                return _Draft(path, parse_date(date, step.time.tzinfo or UTC))
            except BadValue as error:
                raise BadValue(
                    f"{self.due}: {error.message}", error.remedy, line=post.line_of(self.due)
                ) from None
        except BadValue as error:
            raise error.within(path) from None

    def _moves(self, step: StepContext, path: str, every: list[str]) -> dict[str, str]:
        folder, is_bundle = posixpath.dirname(path), self._is_bundle(path)
        parent = posixpath.dirname(folder) if is_bundle else folder
        moving = [each for each in every if each.startswith(f"{folder}/")] if is_bundle else [path]
        moves = {
            each: posixpath.normpath(f"{self.to}/{posixpath.relpath(each, parent or '.')}")
            for each in moving
        }
        for source, target in moves.items():
            if os.path.lexists(step.path(target)):
                raise Fault(
                    f"{source} cannot move to {target}, which already exists.",
                    "Rename the draft, or keep the queue in a folder of its own.",
                    evidence={"moved": moves},
                )
        return moves

    def _move(self, step: StepContext, path: str, moves: dict[str, str]) -> str:
        """The post is saved as UTF-8 without a mark, which every generator reads."""
        saved = step.path(path).read_bytes()
        try:
            text = with_fields(decode(saved), self.fields, path)
        except BadValue as error:
            raise error.within(path) from None
        if step.dry_run and not step.site:
            return text
        for source, target in moves.items():
            step.path(target).parent.mkdir(parents=True, exist_ok=True)
            if source == path:
                step.write(target, text.replace("\n", "\r\n") if b"\r\n" in saved else text)
                (step.root / source).unlink()
            else:
                (step.root / source).rename(step.path(target))
            with suppress(OSError):
                os.removedirs((step.root / source).parent)
        return text
