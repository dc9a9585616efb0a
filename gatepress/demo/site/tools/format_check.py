"""The site's format rules: short lines, no tabs, single blank lines, one final newline."""

import sys
from pathlib import Path

problems = []
for path in sorted(Path("content").rglob("*.md")):
    text = path.read_text(encoding="utf-8")
    for number, line in enumerate(text.split("\n"), 1):
        if len(line) > 100 or "\t" in line:
            problems.append(f"{path}:{number}: longer than 100 characters, or has a tab")
    if "\n\n\n" in text or not text.endswith("\n") or text.endswith("\n\n"):
        problems.append(f"{path}: extra blank lines, or no final newline")
print("\n".join(problems) or "Every page is formatted.")
sys.exit(bool(problems))
