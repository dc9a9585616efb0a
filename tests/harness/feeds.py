from xml.sax.saxutils import escape

from harness.hosts import Reply


def item(number, **parts):
    usual = {
        "title": f"Story {number}",
        "link": f"https://news.example/{number}",
        "guid": f"urn:story:{number}",
        "description": f"What happened in story number {number}.",
        "pubDate": f"{number:02} Mar 2026 08:00:00 GMT",
    }
    tags = (f"<{tag}>{escape(text)}</{tag}>" for tag, text in (usual | parts).items() if text)
    return f"<item>{''.join(tags)}</item>"


def rss_text(*items, encoding="utf-8"):
    head = (
        f'<?xml version="1.0" encoding="{encoding}"?>\n<rss '
        'version="2.0"><channel><title>News</title>\n'
    )
    return head + "\n".join(items) + "\n</channel></rss>\n"


def rss(*items):
    return Reply(rss_text(*items), headers={"content-type": "application/rss+xml"})
