"""Builds content/ into public/. Like real generators, it leaves out pages dated in the future."""

import html
import json
import re
from datetime import UTC, datetime
from pathlib import Path

LAYOUT = '<!doctype html><meta charset="utf-8"><title>{0}</title><h1>{0}</h1>\n{1}\n'

pages = {}
for path in sorted(Path("content").rglob("*.md")):
    _, head, body = path.read_text(encoding="utf-8").split("---\n", 2)
    fields = dict(line.split(": ", 1) for line in head.splitlines())
    if datetime.fromisoformat(fields["date"]) <= datetime.now(UTC):
        text = re.sub(r"\[(.+?)\]\((.+?)\)", r'<a href="\2">\1</a>', html.escape(body))
        paragraphs = "\n".join(f"<p>{part.strip()}</p>" for part in text.split("\n\n"))
        route = path.relative_to("content").with_suffix("").as_posix().removesuffix("index")
        pages[route] = (html.escape(json.loads(fields["title"])), paragraphs)

links = [f'<li><a href="/{route}/">{title}</a>' for route, (title, _) in pages.items() if route]
for route, (title, paragraphs) in pages.items():
    target = Path("public", route, "index.html")
    target.parent.mkdir(parents=True, exist_ok=True)
    listing = "" if route else f"\n<ul>{''.join(links)}</ul>"
    target.write_text(LAYOUT.format(title, paragraphs + listing), encoding="utf-8")
print(f"Built {len(pages)} pages.")
