"""A run's files, as a page may show them: as a picture, or else as plain text."""

import base64
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from gatepress.text.decoding import decode
from gatepress.trace import store

_PICTURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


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
