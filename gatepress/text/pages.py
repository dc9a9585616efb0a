"""Reads a web page, and compares its text with what was written."""

import re
import unicodedata
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from gatepress.errors import BadValue
from gatepress.text.decoding import decode, unescape_html
from gatepress.text.wording import quoted

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser

_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u2032\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060\ufeff\ufe0f", "")
)
_BLOCKS = (
    "address,article,aside,blockquote,br,button,caption,dd,details,div,dl,dt,figcaption,figure,"
    "footer,form,h1,h2,h3,h4,h5,h6,header,hr,li,main,nav,ol,option,p,pre,section,summary,table,"
    "td,th,tr,ul"
)
_NEVER_SHOWN = "script,style,template,noscript,title"
_HIDDEN = '[hidden],[style*="display:none"],[style*="display: none"]'


def normalise(text: str) -> str:
    """Normalises Unicode forms, typographic quotes and dashes, and whitespace."""
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    return " ".join(re.sub("-{2,}", "-", text).split())


def contains_text(text: str, wanted: str, *, whole_words: bool = False) -> bool:
    """Whether normalised `text` has `wanted`, which may be written with entities."""
    forms = {normalise(wanted), normalise(unescape_html(wanted))}
    if whole_words:
        return any(re.search(rf"(?<!\w){re.escape(form)}(?!\w)", text) for form in forms)
    return any(form in text for form in forms)


def shown_text(markup: str) -> str:
    from selectolax.lexbor import LexborHTMLParser

    return _text_of(LexborHTMLParser(markup), _NEVER_SHOWN)


def _text_of(tree: "LexborHTMLParser", left_out: str) -> str:
    for node in reversed(tree.css(left_out)):
        node.decompose(recursive=False)
    for node in tree.css(_BLOCKS):
        node.insert_before(" ")
        node.insert_after(" ")
    return tree.body.text(separator="") if tree.body else ""


def check_selector(selector: str) -> str:
    Page(b"<p>", "text/html").count(selector)
    return selector


class Page:
    def __init__(self, body: bytes, content_type: str) -> None:
        self._body = body
        self._content_type = content_type.lower()
        if self._content_type:
            self.is_html = "html" in self._content_type.partition(";")[0]
        else:
            self.is_html = bool(re.search(rb"(?i)<(!doctype html|html|body)", body[:1024]))

    @cached_property
    def title(self) -> str | None:
        """The document's title, and not that of an SVG in it."""
        titles = self._parse().css("title:not(svg title)") if self.is_html else []
        return normalise(titles[0].text()) if titles else None

    @cached_property
    def source(self) -> str:
        """The body as text with LF line ends: by its BOM, the header's charset, or as UTF-8."""
        return re.sub("\r\n?", "\n", self._declared or decode(self._body, "replace"))

    @cached_property
    def anchors(self) -> set[str | None]:
        found = self._parse().css("[id],a[name]")
        return {node.attributes.get(key) for node in found for key in ("id", "name")}

    @cached_property
    def links(self) -> list[str]:
        found = self._parse().css("a[href],img[src]")
        return [node.attributes.get("href" if node.tag == "a" else "src") or "" for node in found]

    @cached_property
    def visible_text(self) -> str:
        return self._text(f"{_NEVER_SHOWN},{_HIDDEN}")

    @cached_property
    def delivered_text(self) -> str:
        """The text with its closed tabs and streamed parts, which start out hidden."""
        return self._text(_NEVER_SHOWN)

    def count(self, selector: str) -> int:
        from selectolax.lexbor import SelectolaxError

        try:
            return len(self._parse().css(selector))
        except SelectolaxError:
            raise BadValue(
                f"{quoted(selector)} is not a CSS selector.", 'Try one such as "article h1".'
            ) from None

    def _text(self, left_out: str) -> str:
        if not self.is_html:
            return normalise(unescape_html(self.source))
        return normalise(_text_of(self._parse(), left_out))

    def _parse(self) -> "LexborHTMLParser":
        from selectolax.lexbor import LexborHTMLParser

        if (declared := self._declared) is not None:  # The header outranks a meta tag.
            return LexborHTMLParser(declared)
        return LexborHTMLParser(self._body, encoding=True)

    @cached_property
    def _declared(self) -> str | None:
        """The body, if the header names a charset. Servers also send names that browsers lack."""
        import webencodings

        if label := re.search(r'charset="?([\w.:-]+)', self._content_type):
            if encoding := webencodings.lookup(label[1]):
                return str(webencodings.decode(self._body, encoding)[0])
            with suppress(LookupError, UnicodeError):
                return self._body.decode(label[1], "replace")
        return None
