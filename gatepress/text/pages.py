"""Reads a web page, and compares its text with what was written."""

import re
import unicodedata
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urldefrag, urljoin, urlsplit

from gatepress.errors import BadValue
from gatepress.text.charsets import decode_page
from gatepress.text.decoding import unescape_html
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
_REFRESH = re.compile(r"""(?is)\s*([0-9]{1,9})[0-9.]*[\s;,]+(?:url\s*=\s*)?(["']?)(.*)""")
_MAX_REDIRECT_DELAY = 15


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


def resolve(base: str, link: str) -> str | None:
    """The web address that a link leads to, without its fragment."""
    with suppress(ValueError):
        url = urldefrag(urljoin(base, link.strip())).url
        return url if urlsplit(url).scheme in ("http", "https") else None
    return None


def refresh_target(url: str, refresh: str) -> str | None:
    """Where a refresh sends the reader of `url`, unless it leaves time to read the page."""
    if not (found := _REFRESH.match(refresh)) or int(found[1]) > _MAX_REDIRECT_DELAY:
        return None
    link = found[3].partition(found[2])[0] if found[2] else found[3]
    target = resolve(url, link)
    return None if target == resolve(url, "") else target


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
        """The body as text with LF line ends."""
        text = decode_page(self._body, self._content_type, is_html=self.is_html)
        return re.sub("\r\n?", "\n", text)

    @cached_property
    def anchors(self) -> set[str | None]:
        found = self._parse().css("[id],a[name]")
        return {node.attributes.get(key) for node in found for key in ("id", "name")}

    @cached_property
    def links(self) -> list[str]:
        found = self._parse().css("a[href],img[src]")
        return [node.attributes.get("href" if node.tag == "a" else "src") or "" for node in found]

    @cached_property
    def hyperlinks(self) -> list[str]:
        return [node.attributes.get("href") or "" for node in self._parse().css("a[href]")]

    @cached_property
    def refresh(self) -> str | None:
        """What a `<meta http-equiv=refresh>` says to a browser that runs scripts."""
        if not (self.is_html and re.search("(?i)refresh", self.source)):
            return None
        tag = self._parse().css_first('meta[http-equiv="refresh" i]:not(noscript meta)')
        return tag.attributes.get("content") if tag else None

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

        return LexborHTMLParser(self.source)
