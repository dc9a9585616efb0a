"""Each page has a title of its own and a date, and its local links lead somewhere."""

import re
import sys
from pathlib import Path

problems = []
titles: dict[str, Path] = {}
for path in sorted(Path("content").rglob("*.md")):
    text = path.read_text(encoding="utf-8")
    head = re.match(r'---\ntitle: "(.+)"\ndate: \S+\n---\n', text)
    if not head:
        problems.append(f"{path}: the front matter needs a quoted title, then a date")
    elif titles.setdefault(head[1], path) != path:
        problems.append(f"{path}: the same title as {titles[head[1]]}")
    for link in re.findall(r"\]\(/([^)]+)/\)", text):
        if not Path("content", f"{link}.md").exists():
            problems.append(f"{path}: /{link}/ does not exist")
print("\n".join(problems) or f"{len(titles)} pages are in order.")
sys.exit(bool(problems))
