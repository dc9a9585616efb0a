"""One page of a built site: what it says, and all that it refers to."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from gatepress.text.pages import Page
from gatepress.text.prose import letters

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_ATTRIBUTES = {
    "a": ("href",),
    "area": ("href",),
    "link": ("href",),
    "img": ("src", "srcset", "data-src"),
    "source": ("src", "srcset"),
    "video": ("src", "poster"),
    "object": ("data",),
    "meta": ("content",),
    **dict.fromkeys(("audio", "track", "iframe", "embed", "script"), ("src",)),
}
# Other `meta` tags hold no address, and other `link` tags none that a reader needs.
_SELECTOR = ",".join(
    [
        *(tag for tag in _ATTRIBUTES if tag not in ("meta", "link")),
        'meta[property="og:image"],meta[name="twitter:image"]',
        'link[rel~="stylesheet"],link[rel~="icon"],link[rel~="alternate"]',
    ]
)
_IN_SRCSET = re.compile(r"[\s,]*(\S*[^\s,])(?:,|\s[^,]*|$)")


class Link(Struct, frozen=True):
    """`place` is the same for the links that one line of a layout writes on every page."""

    url: str
    tag: str
    place: str
    alt: str | None

    @property
    def is_image(self) -> bool:
        return self.tag in ("img", "meta") or self.place.endswith("srcset")


def words(text: str) -> str:
    """With a space at each end, so that `in` finds whole words."""
    found = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())
    return " ".join(["", *found, ""])


class BuiltPage:
    def __init__(self, content: bytes) -> None:
        from selectolax.lexbor import LexborHTMLParser

        self._page, self._tree = (
            Page(content, "text/html"),
            LexborHTMLParser(content, encoding=True),
        )

    @property
    def title(self) -> str | None:
        return self._page.title

    @property
    def text(self) -> str:
        return self._page.delivered_text

    @cached_property
    def letters(self) -> str:
        return letters(self.text)

    @cached_property
    def prose(self) -> str:
        """Its text without code and mathematics."""
        tree = self._tree.clone()
        for node in reversed(tree.css("head,script,style,pre,code,kbd,samp,textarea,math,.katex")):
            node.decompose(recursive=False)
        return tree.body.text() if tree.body else ""

    @cached_property
    def base(self) -> str:
        return self._attribute("base[href]", "href") or ""

    @cached_property
    def canonical(self) -> str | None:
        own = self._attribute('link[rel="canonical"]', "href")
        return own or self._attribute('meta[property="og:url"]', "content")

    @cached_property
    def links(self) -> list[Link]:
        return list(dict.fromkeys(e for node in self._tree.css(_SELECTOR) for e in _links_of(node)))

    @cached_property
    def headings(self) -> list[str]:
        return [words(node.text()) for node in self._tree.css("h1,h2,h3")]

    def links_named(self, name: str, *, exactly: bool = False) -> list[str]:
        """The addresses of the links whose text has these words."""
        found = (
            (n.attributes["href"], words(n.text(separator=" "))) for n in self._tree.css("a[href]")
        )
        return [url or "" for url, text in found if (name == text if exactly else name in text)]

    def has_anchor(self, anchor: str) -> bool | None:
        """None where a script may add it, as on a page whose headings have no ids."""
        if anchor.lower() in ("", "top") or anchor in self._page.anchors:
            return True
        is_bare = self._tree.css_first("h2,h3") and not self._tree.css_first("h2[id],h3[id]")
        is_for_script = anchor.startswith(("/", "!")) or "=" in anchor
        return None if is_for_script or (is_bare and self._tree.css_first("script")) else False

    def _attribute(self, selector: str, name: str) -> str | None:
        node = self._tree.css_first(selector)
        return (node.attributes.get(name) or "").strip() if node else None


def _links_of(node: "LexborNode") -> Iterator[Link]:
    tag, attributes = str(node.tag), node.attributes
    around = [node, node.parent, node.parent and node.parent.parent]
    place = " ".join(
        f"{n.tag}.{n.attributes.get('class')}" for n in around if n and n.is_element_node
    )
    place += f" {attributes.get('rel') or attributes.get('property')}"
    for name in (name for name in _ATTRIBUTES[tag] if name in attributes):
        value = attributes[name] or ""
        for url in _IN_SRCSET.findall(value) if name == "srcset" else [value]:
            yield Link(url.strip(), tag, f"{place} {name}", attributes.get("alt"))
