"""What a page is taken to show, and which prose `fresh` demands of it."""

import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatepress.text import prose
from gatepress.text.front_matter import read_post
from gatepress.text.pages import Page, contains_text


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ('<meta charset="euc-kr"><title>하루</title>'.encode("euc-kr"), "text/html"),
        ('<meta charset="utf-8"><title>하루</title>'.encode("euc-kr"), "text/html; charset=EUC-KR"),
        ("<title>하루</title>".encode("utf-16"), "text/html; charset=utf-8"),
        ("<html><title>하루</title>".encode(), ""),
        ("<svg><title>Icon</title></svg><title>\n 하루 </title>".encode(), "text/html"),
        ("<title>\u1112\u1161\u1105\u116e</title>".encode(), "text/html; charset=nonsense"),
    ],
)
def test_the_title_is_the_documents_in_its_own_encoding(body, content_type):
    assert Page(body, content_type).title == "하루"


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        # Browsers read each of these labels as a superset, which has the text's characters.
        ("gb2312", "gbk", "朱镕基"),
        ("latin1", "cp1252", "Café €5"),
        ("us-ascii", "cp1252", "Café €5"),
        ("shift_jis", "cp932", "髙橋"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        # Browsers lack these labels, and servers send them.
        ("latin-1", "latin-1", "Café crème"),
        ("cp949", "cp949", "똠방각하"),
        ("euc_kr", "euc-kr", "하루"),
        ("cp932", "cp932", "髙橋"),
        # Python has codecs of these names, which are no charsets.
        ("hex", "utf-8", "하루"),
        ("rot13", "utf-8", "Herons"),
        ("idna", "utf-8", "하루"),
        # A byte-order mark outranks the label.
        ("latin1", "utf-8-sig", "하루"),
        ("latin1", "utf-16", "하루"),
    ],
)
def test_a_page_is_decoded_as_a_browser_decodes_it(label, codec, text):
    assert Page(text.encode(codec), f"text/plain; charset={label}").source == text
    assert Page(f"<p>{text}".encode(codec), f'text/html; charset="{label}"').visible_text == text


@pytest.mark.parametrize(
    "declaration",
    [
        '<meta charset="{}">',
        "<META HTTP-EQUIV='Content-Type' CONTENT='text/html; charset={}'>",
        '<?xml version="1.0" encoding="{}"?>',
        f"<!-- <meta charset=koi8-r> {'x' * 1100} --><meta charset={{}}>",
    ],
    ids=["charset", "http-equiv", "xml", "late"],
)
@pytest.mark.parametrize(
    ("label", "body", "text"),
    [
        ("gb2312", "朱镕基𠮷".encode("gb18030") + b"\x805", "朱镕基𠮷€5"),
        ("latin1", "Café €5, cœur".encode("cp1252"), "Café €5, cœur"),
        ("shift_jis", "髙橋".encode("cp932"), "髙橋"),
        ("utf-16", "Café".encode(), "Café"),
    ],
    ids=["gb2312", "latin1", "shift_jis", "utf-16"],
)
def test_a_pages_own_charset_is_read_as_a_browser_reads_it(declaration, label, body, text):
    page = Page(declaration.format(label).encode() + b"<p>" + body, "text/html")
    assert (page.visible_text, page.source.endswith(text)) == (text, True)


def test_an_svgs_title_is_not_the_documents():
    assert Page(b"<body><svg><title>Icon</title></svg>", "text/html").title is None


@pytest.mark.parametrize(
    ("body", "wanted", "shown"),
    [
        ("It&rsquo;s &ldquo;so&rdquo;&nbsp;&mdash;\n well&hellip;", 'It\'s "so" -- well...', True),
        ("<p>One</p><p>Two</p>", "One Two", True),
        ("un<em>believ</em>able", "unbelievable", True),
        ("Tom &amp; Jerry", "Tom &amp; Jerry", True),
        ("<p hidden>Soon</p>", "Soon", False),
        ("<!-- Soon --><style>Soon</style><img alt=Soon>", "Soon", False),
    ],
)
def test_visible_text_is_compared_after_normalising(body, wanted, shown):
    assert contains_text(Page(body.encode(), "text/html").visible_text, wanted) is shown


def test_a_body_that_is_not_html_is_searched_whole():
    assert contains_text(
        Page(b"<item><title>Day 2</title>", "application/rss+xml").visible_text, "<title>"
    )


@pytest.mark.parametrize(
    ("source", "passages"),
    [
        ("---\ntitle: Hidden\n---\n# Shown heading\n", ["Shown heading"]),
        ("+++\ntitle = 'Hidden'\n+++\nBody text", ["Body text"]),
        ("Title: Hidden\nDate: 2027-01-01\n\nBody text", ["Body text"]),
        ("See [the docs](https://example.com/a_(b)) now", ["See", "the docs", "now"]),
        ("![Hidden alt](a.png)\n\n[ref]: https://example.com", []),
        ("```py\nhidden = 1\n```\n<!-- hidden -->\nAfter", ["After"]),
        ("import X from 'x'\n\n<Chart a={1}>hidden</Chart>\nAfter", ["After"]),
        ('{{< figure src="a" >}}\n{% include a.html %}\nAfter {#hidden}', ["After"]),
        ("[![A heron](/img/small.png)](/img/large.png) Here", ["Here"]),
        ("[![Hidden][small]][large] Here[^1][Link](/hidden)", ["Here"]),
        ("By [@ann](/hidden), [x](/hidden) and [[1]](/hidden)", ["and"]),
        ("> [!NOTE]\n> Here", ["Here"]),
        ("1. First item\n2. Second :tada:", ["First item", "Second"]),
    ],
)
def test_only_prose_is_demanded(source, passages):
    assert prose.new_prose("a.md", source, "") == passages


@given(st.lists(st.text("abc가é .,'\"-", min_size=1), max_size=5))
def test_plain_paragraphs_are_found_on_their_page_and_are_not_new_twice(paragraphs):
    source = "\n\n".join(f"A{each}" for each in paragraphs)
    page = Page("".join(f"<p>A{html.escape(each)}" for each in paragraphs).encode(), "text/html")
    shown = prose.letters(page.delivered_text)
    assert all(prose.letters(each) in shown for each in prose.new_prose("a.md", source, ""))
    assert prose.new_prose("a.md", source, prose.letters(source)) == []


@pytest.mark.parametrize(
    ("source", "title"),
    [
        ("---\ntitle: 1.10\n---\n# Other", "1.10"),
        ("+++\ntitle = 'TOML'\ndate = 2027-01-01\n+++\n", "TOML"),
        ('{"title": "JSON"}\nBody', "JSON"),
        ("```sh\n# A comment\n```\n## Heading {#id}", "Heading"),
        ("Underlined\n===\n", "Underlined"),
        ("---\ntitle: [broken\n---\n# Heading", "Heading"),
        ("No title", None),
    ],
)
def test_a_posts_title(source, title):
    assert read_post(source).title == title


@given(st.lists(st.sampled_from(["---\n", "+++\n", "a: ", "[", "{", '"', "&x ", "*x", "\n", "!"])))
def test_any_front_matter_can_be_read(pieces):
    assert isinstance(read_post("".join(pieces)).front_matter, dict)
