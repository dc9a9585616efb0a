"""Which generator builds a post, by the nearest file of settings, and how that one reads posts."""

import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from gatepress.errors import BadValue
from gatepress.text.decoding import read_text_file
from gatepress.text.schedules import zone_named


class Builder(Struct, frozen=True):
    """`openings` begin the front matter that it reads. With none, it is not known.

    One that `hides_future` leaves a post out until its date has come, which it reads in `zone`.
    One that `dates_paths` finds a date anywhere in a post's path. One that `is_month_first` reads
    04/01/2027 as the first of April. `date_keys` are those that the site's settings add.
    """

    name: str = ""
    openings: tuple[str, ...] = ()
    skips_blank_lines: bool = False
    folds_case: bool = False
    hides_future: bool = False
    dates_paths: bool = False
    is_month_first: bool = False
    zone: str | None = None
    date_keys: tuple[str, ...] = ()

    @property
    def themes_hide_future(self) -> bool:
        """Whether the site's own code may leave coming posts out, which no setting turns off."""
        return self.name in ("", "Astro", "Eleventy")

    def wants_dated_name(self, path: str) -> bool:
        return self.name == "Jekyll" and "_posts" in path.split("/")


_GRAY_MATTER = ("---", "---yaml", "---yml", "---json", "---toml", "---js")
_JEKYLL = Builder("Jekyll", ("---",), hides_future=True)
_HUGO = Builder(
    "Hugo", ("---", "+++", "{"), skips_blank_lines=True, folds_case=True, hides_future=True
)
# Each with the globs of its settings, and what must be in a file whose name others use too.
_SIGNS = (
    (_HUGO, "hugo.toml hugo.y*ml hugo.json config/_default/hugo.*", ""),
    (_HUGO, "config.toml config.y*ml config.json config/_default/config.*", "baseurl"),
    (Builder("Zola", ("+++", "---"), skips_blank_lines=True), "config.toml zola.toml", "base_url"),
    (Builder("MkDocs", ("---", "Key:")), "mkdocs.y*ml", ""),
    (
        Builder("Pelican", ("Key:", ":key:", "---"), folds_case=True, is_month_first=True),
        "pelicanconf.py",
        "",
    ),
    (Builder("Astro", ("---", "+++"), skips_blank_lines=True), "astro.config.*", ""),
    (Builder("Docusaurus", _GRAY_MATTER, dates_paths=True), "docusaurus.config.*", ""),
    (Builder("Eleventy", _GRAY_MATTER, dates_paths=True), ".eleventy.*js eleventy.config.*", ""),
    (Builder("Quarto", ("---",), skips_blank_lines=True, is_month_first=True), "_quarto.y*ml", ""),
    # Hexo has Jekyll's `_config.yml` and `_posts`, but no dates in its names.
    (Builder(), "package.json", '"hexo"'),
    (_JEKYLL, "_config.y*ml _config.toml", ""),
    (_JEKYLL, "Gemfile", "jekyll|github-pages"),
    (Builder("Eleventy", _GRAY_MATTER, dates_paths=True), "package.json", '"@11ty/eleventy"'),
)
_SETTING = r"""(?im)^[ \t]{0,4}"?(?:%s)"?[ \t]*[:=][ \t]*["']?([\w/+-]+)"""

_HUGO_DATES = r"""\b(?:publish)?date"?[ \t]*[:=]\s*(\[[^\]]*\]|(?:-[ \t].*\s*)+)"""
_NOT_DUE = ("lastmod", "modified")
BUILD_FUTURE_ENV = {"HUGO_BUILDFUTURE": "true"}


def build_future(root: Path, files: list[str]) -> None:
    """Have Jekyll build posts ahead of their time. Only its settings can say so."""
    names = [path for path in files if PurePosixPath(path).name in ("_config.yml", "_config.yaml")]
    for file in (root / path for path in names or ["_config.yml"]):
        place = (file.parent / "_posts/post").relative_to(root).as_posix()
        if builder_of(root, place).name == "Jekyll" and not file.is_symlink():
            settings = read_text_file(file) if names else ""
            if names or any("_posts/" in path for path in files):
                others = re.sub(r"(?m)^(?:future:.*|\.\.\.|---\s*\Z)\n?", "", settings)
                file.write_text(f"{others.rstrip()}\nfuture: true\n".lstrip(), encoding="utf-8")


def builder_of(root: Path, path: str) -> Builder:
    """`path` is a post's, from the repository's `root`. It need not exist."""
    folders = [root / each for each in PurePosixPath(path).parents]
    for folder in folders:
        for builder, names, words in _SIGNS:
            for file in (each for name in names.split() for each in sorted(folder.glob(name))):
                with suppress(BadValue):
                    if re.search(words, settings := read_text_file(file), re.IGNORECASE):
                        return _with_settings(builder, settings)
    # GitHub Pages needs no settings. Next.js and VuePress have a `_posts` too.
    is_node = any((folder / "package.json").exists() for folder in folders)
    return _JEKYLL if "_posts" in path.split("/") and not is_node else Builder()


def _with_settings(builder: Builder, settings: str) -> Builder:
    if builder.name == "Hugo":
        lists = re.findall(_HUGO_DATES, settings.lower().partition("frontmatter")[2])
        keys = re.findall(r"(?<![:\w])[a-z]\w*", " ".join(lists))
        builder = replace(builder, date_keys=tuple(k for k in keys if k not in _NOT_DUE))
    future = re.search(_SETTING % "buildfuture|future", settings)
    if future and future[1].lower() == "true":
        builder = replace(builder, hides_future=False)
    if zone := re.search(_SETTING % "timezone", settings):
        with suppress(LookupError, ValueError, OSError):
            zone_named(zone[1])
            builder = replace(builder, zone=zone[1])
    return builder
