"""A run's files, as a page may show them: as a picture, or else as plain text."""

import base64
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from gatepress.text.decoding import decode
from gatepress.trace import store

_PICTURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}
_MAX_LINES = 2000


class Excerpt(Struct):
    text: str
    is_cut: bool


def picture_type(file: Path) -> str | None:
    """By its bytes, and never SVG, which can hold a script."""
    with suppress(OSError), file.open("rb") as stream:
        start = stream.read(8)
        return next(
            (f"image/{name}" for mark, name in _PICTURES.items() if start.startswith(mark)), None
        )
    return None


def as_data_url(file: Path) -> str:
    return f"data:{picture_type(file)};base64,{base64.b64encode(file.read_bytes()).decode()}"


def excerpt(folder: Path, name: str, size: int, *, from_end: bool = False) -> Excerpt | None:
    if file := store.artifact_file(folder, name):
        with suppress(OSError), file.open("rb") as stream:
            whole = file.stat().st_size
            stream.seek(max(whole - size, 0) if from_end else 0)
            return Excerpt(decode(stream.read(size), "replace"), whole > size)
    return None


def diff_lines(text: str) -> list[tuple[str, str]]:
    """Each line with what it is, and without a binary file's data."""
    lines, in_head, binary = [], False, False
    for line in text.removesuffix("\n").split("\n"):
        if line.startswith("diff --git "):
            in_head, binary = True, False
            lines.append(("file", _file_of(line)))
        elif line == "GIT binary patch":
            binary = True
            lines.append(("hunk", "(binary)"))
        elif line.startswith("@@") and not binary:
            in_head = False
            lines.append(("hunk", line))
        elif not (in_head or binary):
            lines.append(({"+": "added", "-": "removed"}.get(line[:1], "same"), line))
    more = [("hunk", f"… and {len(lines) - _MAX_LINES} more lines")]
    return lines[:_MAX_LINES] + more * (len(lines) > _MAX_LINES)


def _file_of(heading: str) -> str:
    """Both halves name the same file. git quotes an unusual name, with its bytes in octal."""
    both = heading.removeprefix("diff --git ")
    name = both[len(both) // 2 + 1 :]
    if name.startswith('"'):
        with suppress(UnicodeError):
            name = name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode()
    return name.removeprefix("b/")
