"""Reads files out of a stored patch. git would need a repository, which a reader may not have."""

import base64
import codecs
import hashlib
import re
import zlib
from contextlib import suppress

from msgspec import Struct

from gatepress.preview.snapshot import LARGEST_TOTAL

_HEADER = re.compile(
    rb'diff --git (?:"a/((?:[^"\\]|\\.)*)" .*|a/(.*) b/\2)\n(?:(new|deleted) file mode.*\n)?'
    rb"(?:(?:old|new) mode.*\n)*(?:index \w+\.\.(\w+))?"
)
_LITERAL = re.compile(rb"\nGIT binary patch\nliteral \d+\n((?>(?:.+\n)+))")


class Section(Struct):
    """The part of a patch that is about one file. `blob` may be shortened."""

    text: bytes
    is_new: bool
    blob: str

    def content(self) -> bytes | None:
        """None if it has only what changed, or a pointer."""
        if literal := _LITERAL.search(self.text):
            # Each line begins with its length, which only the last one's padding would need.
            packed = b"".join(line[1:] for line in literal[1].splitlines())
            with suppress(ValueError, zlib.error):
                return zlib.decompressobj().decompress(base64.b85decode(packed), LARGEST_TOTAL)
        elif self.is_new and b"\n+version https://git-lfs" not in self.text:
            return b"".join(re.findall(rb"(?m)^\+(.*\n)", self.text.partition(b"\n@@ ")[2]))
        return None

    def gives(self, content: bytes) -> bool:
        blob = b"blob %d\0%b" % (len(content), content)
        names = (hashlib.new(each, blob).hexdigest() for each in ("sha1", "sha256"))
        return any(name.startswith(self.blob) for name in names)


def sections(patch: bytes) -> dict[str, Section]:
    """Those of the files that it adds or changes, by path."""
    found = {}
    for text in re.split(rb"\n(?=diff --git )", patch):
        if (header := _HEADER.match(text)) and header[3] != b"deleted":
            path = header[2] or codecs.escape_decode(header[1])[0]
            section = Section(text + b"\n", bool(header[3]), (header[4] or b"-").decode())
            found[path.decode(errors="replace")] = section
    return found
