"""The built pages of a draft with all that they need: in the scratch folder, then as an archive.

Their links are relative, so they work wherever they are served.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from gatepress.files import MIB
from gatepress.text.wording import listed
from gatepress.trace.masking import Masker

NAME = "preview.zip"
MOST_PAGES, MOST_FILES, LARGEST_FILE, LARGEST_TOTAL = 20, 500, 10 * MIB, 25 * MIB
_CONTENTS, _FILES = "preview.json", "site/"
_TEXT_SUFFIXES = (".html", ".htm", ".css", ".js", ".mjs", ".svg", ".json", ".vtt")


class KeptPage(Struct):
    """`phrases` are from the post, and tell whether the page still shows it."""

    post: str
    title: str | None
    file: str
    phrases: list[str] = []


class Contents(Struct):
    pages: list[KeptPage]
    notes: list[str] = []


class Snapshot(Struct):
    """It is not masked, and lasts only as long as the run's process."""

    contents: Contents
    files: dict[str, bytes]

    def stage(self, scratch: Path, tree: str) -> None:
        _staged(scratch, tree).write_bytes(msgspec.msgpack.encode(self))

    @classmethod
    def take(cls, scratch: Path, tree: str) -> "Snapshot | None":
        """Only once."""
        with suppress(OSError, msgspec.MsgspecError):
            content = _staged(scratch, tree).read_bytes()
            _staged(scratch, tree).unlink()
            return msgspec.msgpack.decode(content, type=cls)
        return None

    def packed(self, masker: Masker, hides_secret: Callable[[bytes], bool]) -> bytes:
        """Masking cannot see into an archive, so each member is masked first, or left out."""
        import zipfile

        buffer, unsafe = io.BytesIO(), []
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in self.files.items():
                is_text = name.lower().endswith(_TEXT_SUFFIXES)
                # Reading escapes in the noise of a photograph would take seconds.
                has_escapes = is_text or b"\0" not in content
                is_unsafe = masker.text(name) != name or (has_escapes and hides_secret(content))
                if is_unsafe or (not is_text and masker.names and masker.found_in_file(content)):
                    unsafe.append(masker.text(name))
                elif is_text:
                    archive.writestr(_FILES + name, masker.file(content), zipfile.ZIP_DEFLATED)
                else:
                    archive.writestr(_FILES + name, content)
            pages = [page for page in self.contents.pages if masker.text(page.file) not in unsafe]
            for page in pages:
                page.phrases = self._still_there(page, masker)
            notes = self.contents.notes + [f"Left out for a secret: {listed(unsafe)}."] * bool(
                unsafe
            )
            archive.writestr(_CONTENTS, msgspec.json.encode(masker.data(Contents(pages, notes))))
        return buffer.getvalue()

    def _still_there(self, page: KeptPage, masker: Masker) -> list[str]:
        """A phrase may be a piece of a secret, which masking would not know."""
        masked = masker.file(self.files[page.file])
        return [each for each in page.phrases if each.encode() in masked]


def _staged(scratch: Path, tree: str) -> Path:
    return scratch / f"preview-{tree}"


class Archive:
    """Reads one member at a time. Raises OSError or ValueError if it is damaged."""

    def __init__(self, file: Path) -> None:
        import zipfile

        try:
            self._zip = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError) as error:
            raise ValueError(error) from None
        self.contents = msgspec.json.decode(self._read(_CONTENTS) or b"", type=Contents)

    def read(self, name: str) -> bytes | None:
        return self._read(_FILES + name)

    def _read(self, member: str) -> bytes | None:
        try:
            with self._zip.open(member) as stream:
                return stream.read(LARGEST_TOTAL)
        except KeyError:
            return None
        except Exception as error:  # Each kind of compression has errors of its own.
            raise ValueError(error) from None
