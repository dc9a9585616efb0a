from harness.sites import git

from gatepress.text.globs import matches

PATHS = ["a.md", "a/b.md", "a/b/c.md", "a/[x].md", "a/x.md", "ab/c.txt", ".hidden/d.md", "a/b/.e"]
PATTERNS = [
    "*.md",
    "**/*.md",
    "a",
    "a/*",
    "a/**",
    "a/**/c.md",
    "a*",
    "a/[x].md",
    "a/[!x].md",
    "?.md",
    "**",
    ".",
    "*/*",
]


def test_our_globs_agree_with_gits(site):
    site.commit(dict.fromkeys(PATHS, "x"))
    for pattern in PATTERNS:
        listed = git(site.checkout, "ls-files", "--", f":(glob){pattern}").split("\n")
        assert [p for p in PATHS if matches(p, [pattern])] == [p for p in PATHS if p in listed], (
            pattern
        )
