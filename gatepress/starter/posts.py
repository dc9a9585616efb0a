"""Where a site keeps its posts, and what they all have."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import combinations

from msgspec import Struct

from gatepress.starter.generators import Generator
from gatepress.starter.site import Site
from gatepress.text.builders import Builder
from gatepress.text.front_matter import POST_SUFFIXES, Post, read_post
from gatepress.text.post_dates import date_in_path, is_date
from gatepress.text.post_names import is_index, without_language
from gatepress.text.similarity import ComparableText

_SAMPLED, _MOST_FOLDERS = 30, 200
_COMPARED, _ALIKE = 5000, 0.4
_POSTS_FOLDER = re.compile(r"(?:^|/)(?:_?posts?|blog|articles)(?=/)")
_NO_POST = re.compile(
    r"(?i)(?:^|/)(?:\.|node_modules/|themes/|archetypes/|_?drafts/|_queue/"
    r"|(?:readme|licen[cs]e|contributing|changelog|_index)\.)"
)
_DATE_KEY = re.compile("(?i)date|publish|created")
_LATER_DATE = re.compile("(?i)update|mod|expir")


class Posts(Struct):
    """Paths start from the site's folder. `sample` is some of its posts, by path."""

    folder: str
    count: int = 0
    sample: dict[str, Post] = {}

    @property
    def weight(self) -> tuple[float, bool, int, bool]:
        """Posts have dates, and other pages seldom do. Of two languages, English is taken."""
        dated = [
            p for p, post in self.sample.items() if _date_keys(post) or date_in_path(p, Builder())
        ]
        is_named = bool(_POSTS_FOLDER.search(f"{self.folder}/"))
        share = round(len(dated) / (len(self.sample) or 1))
        return (
            self.count * share * (3 if is_named else 1),
            is_named,
            self.count,
            "en" in self.folder.split("/"),
        )

    @property
    def date_key(self) -> str:
        keys = Counter(key for post in self.sample.values() for key in _date_keys(post))
        return next(iter(keys.most_common(1)), ("date",))[0]

    @property
    def shared_keys(self) -> list[str]:
        heads = [post for post in self.sample.values() if post.front_matter]
        return [k for k in (heads[0].front_matter if heads else ()) if all(p.get(k) for p in heads)]

    @property
    def required(self) -> list[str]:
        """The date may be in a file's name, or be left to the queue."""
        return [key for key in self.shared_keys if key == "title" and self._all_have(key)]

    @property
    def follow_a_form(self) -> bool:
        """Whether some are much alike, as the notes of two releases are."""
        texts = [ComparableText(post.body[:_COMPARED]) for post in self.sample.values()]
        return any(a.similarity(b) >= _ALIKE for a, b in combinations(texts, 2))

    @property
    def example(self) -> str | None:
        """A late one, whose front matter can be read and that is no bundle."""

        def fitness(path: str) -> tuple[object, ...]:
            post = self.sample[path]
            is_hidden = post.get("draft") or post.get("published") is False
            return bool(post.front_matter), not is_hidden, not is_index(path), path

        return max(self.sample, key=fitness, default=None)

    def _all_have(self, key: str) -> bool:
        return all(post.get(key) for post in self.sample.values())


def _date_keys(post: Post) -> list[str]:
    keys = [key for key in post.front_matter if _DATE_KEY.search(key)] + ["date.created"]
    return [key for key in keys if not _LATER_DATE.search(key) and is_date(post.get(key))]


def find_posts(
    site: Site, generator: Generator | None, has_page: Callable[[str], object] | None = None
) -> Posts:
    """With `has_page`, a folder counts only if the build has a page for one of its posts."""
    content = generator.content if generator else "."
    content = "." if content.startswith(("/", "..")) else content
    prefix, by_folder = "" if content == "." else f"{content}/", defaultdict(list)
    for name in site.files:
        is_page = name.startswith(prefix) and name.lower().endswith(POST_SUFFIXES)
        if is_page and not _NO_POST.search(name) and (folder := _folder_of(name)):
            by_folder[folder].append(name)
    largest = sorted(by_folder.items(), key=lambda each: -len(each[1]))[:_MOST_FOLDERS]
    found = [_read(site, folder, names) for folder, names in largest]
    for posts in sorted(found, key=lambda each: each.weight, reverse=True)[:10]:
        if not has_page or any(map(has_page, [str(posts.example), *list(posts.sample)[:3]])):
            return posts
    return Posts(
        posixpath.normpath(f"{content}/{generator.default_posts if generator else 'content'}")
    )


def _folder_of(name: str) -> str:
    """Without a bundle's own folder, nor those of years and months."""
    if named := list(_POSTS_FOLDER.finditer(name)):
        return name[: named[-1].end()]
    folder = posixpath.dirname(posixpath.dirname(name) if is_index(name) else name)
    return re.sub(r"(?:/\d+)+$", "", folder)


def _read(site: Site, folder: str, names: list[str]) -> Posts:
    own = [name for name in names if without_language(name) == name] or names
    chosen = own[:: -(len(own) // _SAMPLED + 1)]
    return Posts(folder, len(own), {name: read_post(site.text(name), name) for name in chosen})
