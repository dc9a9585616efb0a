"""Decodes an image, to learn its size and that it is whole."""

import re
import warnings
from pathlib import Path
from xml.parsers import expat

from msgspec import Struct

from gatepress.errors import BadValue, Fault

_MOST_PIXELS = 100_000_000
_WEB_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "AVIF", "BMP", "ICO")
_WEB_SUFFIXES = (".png", ".apng", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".bmp", ".ico")
_ORIENTATION, _SIDEWAYS = 0x0112, (5, 6, 7, 8)
_REPLACE = "Export the image again."


class Picture(Struct):
    """A drawing has no size in pixels, though it may have a shape."""

    format: str
    width: float | None
    height: float | None

    @property
    def is_drawing(self) -> bool:
        return self.format == "SVG"


def decoded(file: Path) -> Picture | None:
    """None for a format that cannot be read here. Raises BadValue for a damaged file."""
    with file.open("rb") as stream:
        start = stream.read(64)
    if not start:
        raise BadValue("is an empty file.", _REPLACE)
    if start.startswith(b"version https://git-lfs"):
        raise BadValue(
            "is a Git LFS pointer.", "Track its path in .gitattributes, or commit the image."
        )
    if file.suffix.lower() == ".svg":
        return _drawing(file)
    try:
        from PIL import Image, UnidentifiedImageError, features
    except ImportError:
        raise Fault(
            "`visual` needs Pillow to decode images.",
            "Install it: pip install 'gatepress[images]'",
            point="dependency_install",
        ) from None
    Image.init()
    known = [
        name
        for name in _WEB_FORMATS
        if name not in ("AVIF", "WEBP") or features.check(name.lower())
    ]
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=known) as image:
            width, height = image.size
            if width * height > _MOST_PIXELS:
                raise Image.DecompressionBombError
            image.load()
            if image.getexif().get(_ORIENTATION) in _SIDEWAYS:
                width, height = height, width
            return Picture(str(image.format), width, height)
    except UnidentifiedImageError:
        suffix = file.suffix.lower()
        other = start[4:8] in (b"ftyp", b"JXL ") or (start[8:12] == b"WEBP" and "WEBP" not in known)
        if other or suffix not in _WEB_SUFFIXES:
            return None
        raise BadValue(
            f"does not decode: it is not a {suffix[1:].upper()} image.", _REPLACE
        ) from None
    except Image.DecompressionBombError:
        raise BadValue("has more than the limit of 100 million pixels.", "Scale it down.") from None
    except Exception as error:  # Each of Pillow's decoders has errors of its own.
        raise BadValue(f"does not decode ({error}).", _REPLACE) from None


def _drawing(file: Path) -> Picture:
    roots: list[tuple[str, dict[str, str]]] = []
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda name, attributes: (
        None if roots else roots.append((name, attributes))
    )
    try:
        with file.open("rb") as stream:
            parser.ParseFile(stream)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise BadValue(f"does not decode ({error}).", _REPLACE) from None
    name, attributes = roots[0]
    if name.rpartition(":")[2] != "svg":
        raise BadValue("does not decode: it is not an SVG image.", _REPLACE)
    stated = f"{attributes.get('width', '%')} {attributes.get('height', '%')}"
    sizes = re.findall(r"\d*\.?\d+", attributes.get("viewBox", "") if "%" in stated else stated)[
        -2:
    ]
    width, height = map(float, sizes) if len(sizes) == 2 else (0, 0)
    return Picture("SVG", width or None, height or None)
