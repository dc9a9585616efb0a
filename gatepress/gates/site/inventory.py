"""What a build holds, which is remembered so that the next night need not build its base."""

import os
import re
from contextlib import suppress
from xml.parsers import expat

import msgspec
from msgspec import Struct

from gatepress import files
from gatepress.gates.site.build import Build

_FEED_SUFFIXES = (".xml", ".rss", ".atom")
_ENTRY = re.compile(rb"<(?:item|entry|url|sitemap)[\s>]")
_MOST_KEPT = 8


class Inventory(Struct):
    """`feeds` are the feeds and sitemaps that list anything. `unreadable` has why each XML or JSON
    file does not parse."""

    pages: set[str]
    feeds: set[str]
    unreadable: dict[str, str]
    redirects: dict[str, str]

    @classmethod
    def of(cls, build: Build) -> "Inventory":
        found = cls(build.pages, set(), {}, build.redirects)
        for file in (file for file in build.files if file.endswith((*_FEED_SUFFIXES, ".json"))):
            content = build.read(file)
            try:
                if file.endswith(".json"):
                    msgspec.json.decode(content, type=msgspec.Raw)
                else:
                    found.feeds |= {file} if _ENTRY.search(content) else set()
                    expat.ParserCreate().Parse(content, True)
            except (expat.ExpatError, ValueError, LookupError, RecursionError) as error:
                found.unreadable[file] = str(error)
        return found


class Inventories:
    """Those of the last few trees that were built in one way."""

    def __init__(self, *way: object) -> None:
        self._folder = files.state_home() / "builds" / files.short_hash(*way)

    def of_tree(self, tree: str) -> Inventory | None:
        with suppress(OSError, msgspec.MsgspecError):
            return msgspec.json.decode((self._folder / tree).read_bytes(), type=Inventory)
        return None

    def trees(self) -> list[str]:
        """Newest first."""
        with suppress(OSError):
            found = sorted(self._folder.iterdir(), key=os.path.getmtime, reverse=True)
            return [each.name for each in found if each.name.isalnum()]
        return []

    def keep(self, tree: str, inventory: Inventory) -> None:
        with suppress(OSError, UnicodeError):  # The base is then built again.
            self._folder.mkdir(parents=True, exist_ok=True)
            files.replace_atomically(self._folder / tree, msgspec.json.encode(inventory))
            for old in sorted(self._folder.iterdir(), key=os.path.getmtime)[:-_MOST_KEPT]:
                old.unlink()
