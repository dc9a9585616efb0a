"""RSS, Atom and JSON Feed, as plain items."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urljoin

from msgspec import Struct

from gatepress.errors import BadValue
from gatepress.text.dates import parse_date
from gatepress.text.decoding import decode, encoding_of
from gatepress.text.pages import shown_text
from gatepress.text.wording import printable, shortened

_MAX_SUMMARY = 2000
_ENDS = re.compile(r"</(?:\w+:)?(?:rss|feed|RDF)\s*>", re.IGNORECASE)


class Item(Struct):
    """Plain text throughout. `id` is empty if the feed gives none."""

    id: str
    title: str
    link: str | None
    summary: str
    published: str | None
    source: str


class Feed(Struct):
    """`warnings` are the errors that did not stop it from being read."""

    items: list[Item]
    warnings: list[str]


def read_feed(body: bytes, content_type: str, url: str, source: str) -> Feed:
    """Links are resolved against `url`. Raises BadValue for what is not a whole feed."""
    text = decode(body, "replace")
    if text.lstrip().startswith("{"):
        return _json_feed(body, url, source)
    import feedparser

    if encoding_of(body) != "utf-8" or (not body.isascii() and "\ufffd" not in text):
        # feedparser believes a wrong header or declaration, even over a BOM or valid UTF-8.
        body = re.sub(r"\A\s*<\?xml[^>]*>", "", text).encode()
        content_type = "application/xml; charset=utf-8"
    charset = re.search(r";\s*charset=.*", content_type)
    headers = {"content-type": "application/xml" + (charset[0] if charset else "")}
    # As a stream, since feedparser takes bytes for the name of a file, if one has it.
    parsed = feedparser.parse(
        io.BytesIO(body.removeprefix(codecs.BOM_UTF8).lstrip()),
        response_headers=headers,
        sanitize_html=False,
        resolve_relative_uris=False,
    )
    if not parsed.get("version"):
        raise _not_a_feed(text, url)
    feed = Feed([], [])
    error = parsed.get("bozo_exception")
    if hasattr(error, "getLineNumber"):
        line = error.getLineNumber() + text[: len(text) - len(text.lstrip())].count("\n")
        if not _ENDS.search(text):
            raise BadValue("the feed is cut off here.", "Check it at its source.", line=line)
        feed.warnings.append(
            f"{source}:{line}: the XML is not valid ({error.getMessage()}), and was read leniently."
        )
    elif isinstance(
        error, feedparser.CharacterEncodingOverride | feedparser.CharacterEncodingUnknown
    ):
        line = text.count("\n", 0, max(text.find("\ufffd"), 0)) + 1
        feed.warnings.append(
            f"{source}:{line}: the text is not in the encoding declared, and "
            f"was read as {parsed.get('encoding')}."
        )
    name = _plain(parsed.feed.get("title_detail")) or source
    for entry in parsed.entries:
        entry = dict(entry)  # Its own `get` answers for one key with another's value.
        typed = entry.get("published") or entry.get("updated") or entry.get("created")
        date = _date(
            typed, entry.get("published_parsed") or entry.get("updated_parsed"), feed, source
        )
        texts = map(_plain, [entry.get("summary_detail"), *entry.get("content", [])])
        summary = next(filter(None, texts), "")
        link = entry.get("link", "")
        if link == entry.get("id") and "://" not in link and entry.get("guidislink"):
            link = ""
        feed.items.append(
            _item(
                entry.get("id"), _plain(entry.get("title_detail")), link, summary, date, name, url
            )
        )
    return feed


def _item(
    given_id: Any, title: str, link: Any, summary: str, date: str | None, source: str, url: str
) -> Item:
    address = None
    with suppress(ValueError):
        whole = urljoin(url, str(link).strip()) if link else ""
        if re.match("https?://", whole, re.IGNORECASE):
            # Nothing is left in it that could end a Markdown link, or begin a generator's tag.
            address = quote(whole, safe="%/:?#@!$&+,;=~*", errors="replace")
    summary = shortened(summary, _MAX_SUMMARY).removeprefix("…") or summary[:_MAX_SUMMARY]
    identity = " ".join(printable(str(given_id or "")).split())
    return Item(
        identity, title or shortened(summary, 80) or address or "", address, summary, date, source
    )


def _plain(detail: Any) -> str:
    if not detail:
        return ""
    text = str(detail.get("value") or "")
    return " ".join(
        printable(shown_text(text) if "html" in detail.get("type", "") else text).split()
    )


def _date(typed: Any, guessed: Any, feed: Feed, source: str) -> str | None:
    if not typed:
        return None
    try:
        return parse_date(typed, UTC).astimezone(UTC).isoformat()
    except BadValue as error:
        with suppress(ValueError, TypeError):
            # Among digits alone, feedparser finds a date in anything.
            if re.search("[A-Za-z]", typed):
                return datetime(*guessed[:5], min(guessed[5], 59), tzinfo=UTC).isoformat()  # type: ignore[misc]
        feed.warnings.append(f"{source}: {error.message} Its item counts as undated.")
        return None


def _not_a_feed(text: str, url: str) -> BadValue:
    if not text.strip():
        return BadValue("the answer is empty, and not a feed.", "Check the URL.", line=1)
    if not re.search(r"(?i)<(?:!doctype html|html|body|head)", text[:2000]):
        return BadValue("this is not RSS, Atom or JSON Feed.", "Check the URL.", line=1)
    from selectolax.lexbor import LexborHTMLParser

    link = LexborHTMLParser(text).css_first(
        "link[rel=alternate][href]:is([type*=rss],[type*=atom],[type*=feed])"
    )
    remedy = "Give the feed's own URL."
    with suppress(ValueError):
        if link:
            remedy = f"The page names this feed: {shortened(urljoin(url, link.attributes['href']))}"
    return BadValue("this is a web page, not a feed.", remedy, line=1)


def _json_feed(body: bytes, url: str, source: str) -> Feed:
    feed = Feed([], [])
    try:
        document = json.loads(decode(body))
        if "jsonfeed.org" not in document["version"]:
            raise KeyError
        feed.items += _json_items(document, url, source, feed)
    except (ValueError, RecursionError) as error:
        raise BadValue(
            f"this is not valid JSON ({getattr(error, 'msg', error)}).",
            "Check it at its source.",
            line=getattr(error, "lineno", 1),
        ) from None
    except (KeyError, TypeError, AttributeError):
        raise BadValue(
            "this is JSON, but not a JSON Feed.", "Read it with `fetch`.", line=1
        ) from None
    return feed


def _json_items(document: Any, url: str, source: str, feed: Feed) -> Iterator[Item]:
    name = _plain({"value": document.get("title")}) or source
    for each in document["items"]:
        summary = _plain({"value": each.get("summary") or each.get("content_text")})
        summary = summary or _plain({"value": each.get("content_html"), "type": "html"})
        date = _date(each.get("date_published") or each.get("date_modified"), None, feed, source)
        yield _item(
            each.get("id"),
            _plain({"value": each.get("title")}),
            each.get("url"),
            summary,
            date,
            name,
            url,
        )
