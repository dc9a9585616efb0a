"""What a post's path says: whether it is a bundle's index, or a translation of its neighbour."""

import posixpath
import re

_LANGUAGE = re.compile(r"(?<=.)\.(?!js$|ts$)(?:[a-z]{2}|fil)(?:[-_][A-Za-z0-9]{2,4}){0,2}$")


def without_language(path: str) -> str:
    """`a/flat.md` for `a/flat.pt-br.md`."""
    stem, suffix = posixpath.splitext(path)
    return _LANGUAGE.sub("", stem) + suffix


def is_language(name: str) -> bool:
    return _LANGUAGE.sub("", f"a.{name}") == "a"


def is_index(path: str) -> bool:
    return posixpath.basename(path).startswith("index.")


def slug_of(path: str) -> str:
    """The part of a post's name that stays when it is published."""
    name = posixpath.dirname(path) if is_index(path) else posixpath.splitext(path)[0]
    return _LANGUAGE.sub("", re.sub(r"^\d{2,4}-\d\d?-\d\d?-", "", posixpath.basename(name)))
