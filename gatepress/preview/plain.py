"""A post without its site: as Markdown in a page of our own, with the draft's own pictures."""

import functools
import posixpath
import re
from collections.abc import Collection
from html import escape
from typing import Any
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from gatepress.preview import references
from gatepress.text.front_matter import MARKDOWN_SUFFIXES, is_rst, read_post
from gatepress.text.pages import normalise

_STYLE = """
:root{color-scheme:light dark}
body{font:1.0625rem/1.6 system-ui,sans-serif;max-width:42rem;margin:0 auto;padding:1rem;
overflow-wrap:anywhere}
h1,h2,h3{line-height:1.25}img,video{max-width:100%;height:auto}figure{margin:1rem 0}
pre,table{display:block;overflow-x:auto;overflow-wrap:normal}table{border-collapse:collapse}
td,th{border:1px solid #8886;padding:.25rem .5rem}code,pre{font-size:.875rem}
pre,.about{background:#8882;padding:.5rem .75rem;border-radius:.25rem}
.source{white-space:pre-wrap}.about,dl,figcaption{font-size:.875rem}
blockquote{margin-inline:0;padding-inline-start:1rem;border-inline-start:.25rem solid #8886}
dl.fields{display:grid;grid-template-columns:fit-content(35%) 1fr;gap:.125rem 1rem;
padding-bottom:1rem;border-bottom:1px solid #8886}.fields dt{font-weight:600}.fields dd{margin:0}
.absent{display:inline-block;border:1px dashed #888;padding:.5rem .75rem;font-size:.875rem}
"""
_CODE = r"(?ms:^[ \t>]*(?P<fence>`{3,}|~{3,}).*?(?:^[ \t>]*(?P=fence)|\Z))|`[^`\n]+`"
# How generators begin a path of the site, Hugo's figure, and a footnote, which CommonMark lacks.
_NOT_COMMON = re.compile(
    rf"(?P<code>{_CODE})|\{{\{{\s*site\.(?:base)?url\s*\}}\}}|\{{(?:static|attach|filename)\}}"
    r"""|\{\{\s*["'](?P<path>[^"'\s]*)["']\s*\|\s*(?:relative|absolute)_url\s*\}\}"""
    r"|\{\{[<%]\s*(?:figure|img|image)\s(?P<figure>[^{}]{1,2000}?)/?[>%]\}\}"
    r"|\[\^(?P<note>[^\]\s]{1,50})\]:?"
)
_RST = (
    (r"(?m)^(?:([=\-~^\"#*+])\1{2,}\n)?(\S.*)\n([=\-~^\"#*+])\3{2,}[ \t]*$", r"## \2"),
    (r"(?m)^\.\. (?:image|figure):: *(\S+)(?:\n[ \t]+:.*)*", r"![](\1)"),
    (r"`([^`<>]{1,300}?)\s*<([^`<>\s]+)>`__?", r"[\1](\2)"),
    (r"(?m)^(?:\.\. code(?:-block)?::.*|(.*:):)$", r"\1"),
)
_MOST_VALUES = 200


def document(title: str, body: str) -> bytes:
    """`body` is HTML."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style><main>{body}</main></html>"
    ).encode(errors="replace")


class PlainPost:
    """It is served at its path in the site, and so is each of the draft's `files`."""

    def __init__(self, path: str, text: str, files: Collection[str]) -> None:
        self._path, self._post, self._files = path, read_post(text, path), files
        self.title = self._post.title or posixpath.basename(path)

    def page(self, why: str) -> bytes:
        tree = LexborHTMLParser(f"<body>{self._covers()}{self._body()}")
        references.in_page(tree, self._address)
        for node in tree.css("img"):
            if (source := node.attributes.get("src") or "").startswith("absent:"):
                words = f"Picture not in the draft: {unquote(source[7:])}"
                span = LexborHTMLParser(f'<span class="absent">{escape(words)}</span>')
                node.replace_with(span.css("span")[0])
        heading = tree.css_first("h1,h2")
        if heading and normalise(heading.text()) == normalise(self.title):
            heading.decompose()
        fields = "".join(
            f"<dt>{escape(str(key))}</dt><dd>{escape(', '.join(_values(value)))}</dd>"
            for key, value in self._post.front_matter.items()
            if str(key).lower() != "title"
        )
        return document(
            self.title,
            f'<p class="about">{escape(why)} This is the text of <code>{escape(self._path)}</code>,'
            f' without the site\'s layout.</p><h1 dir="auto">{escape(self.title)}</h1>'
            + f'<dl class="fields">{fields}</dl>' * bool(fields)
            + f'<article dir="auto">{tree.body.inner_html if tree.body else ""}</article>',
        )

    def _body(self) -> str:
        body, name = self._post.body, self._path.lower()
        if name.endswith((".html", ".htm")):
            return body
        if is_rst(name):
            for pattern, replacement in _RST:
                body = re.sub(pattern, replacement, body)
        elif not name.endswith(MARKDOWN_SUFFIXES):
            return f'<pre class="source">{escape(body)}</pre>'
        return str(_parser().render(_NOT_COMMON.sub(_as_common, body)))

    def _covers(self) -> str:
        """The draft's pictures that only the front matter names."""
        named = _values(self._post.front_matter, with_keys=False)
        named = [each for each in named if each.lower().endswith(references.PICTURE_SUFFIXES)]
        own = [each for each in dict.fromkeys(named) if each not in self._post.body]
        return "".join(f'<img alt="" src="{escape(each)}">' for each in own if self._find(each))

    def _address(self, url: str, role: references.Role) -> str:
        if re.match(r"(?i)#|[a-z][a-z0-9+.-]*:", url):
            return url
        if url.startswith("//"):
            return f"https:{url}"
        up = "./" + "../" * self._path.count("/")
        if found := self._find(url):
            return up + quote(found)
        return f"absent:{url}" if role == "picture" else up + quote(url.lstrip("./"))

    def _find(self, url: str) -> str | None:
        """Beside the post, or else in whichever folder the generator serves from its root."""
        path = unquote(re.split("[?#]", url)[0])
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(self._path), path))
        if beside in self._files:
            return beside
        parts = [each for each in path.split("/") if each not in ("", ".", "..", "@", "~")]
        # The first part may be the site's base path, but a bare name would fit too much.
        for ending in (parts, parts[1:]) if len(parts) > 2 else (parts,):
            if fits := [f for f in self._files if f"/{f}".endswith("/" + "/".join(ending))]:
                return min(fits, key=len)
        return None


def _as_common(found: re.Match[str]) -> str:
    if found["figure"]:
        options = dict(re.findall(r'(\w+)="([^"]*)"', found["figure"]))
        source, alt, caption = (escape(options.get(each, "")) for each in ("src", "alt", "caption"))
        figure = f'<figure><img src="{source}" alt="{alt}"><figcaption>{caption}</figcaption>'
        return f"{figure}</figure>\n" if source else found[0]
    if found["note"]:
        return f"<sup>{escape(found['note'])}</sup>"
    return found["code"] or found["path"] or ""


def _values(value: Any, *, with_keys: bool = True) -> list[str]:
    """Those of nested lists and mappings, in order."""
    found, pending = list[str](), [("", value)]
    while pending and len(found) < _MOST_VALUES:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += reversed([(f"{name}: " * with_keys, each) for name, each in value.items()])
        elif isinstance(value, list):
            pending += reversed([(key * (not at), each) for at, each in enumerate(value)])
        else:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            found.append(key + text * (value is not None))
    return found


@functools.cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark").enable(["table", "strikethrough"])
