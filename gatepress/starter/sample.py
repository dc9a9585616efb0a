"""A post in the site's own form, for a dry run that has no draft."""

import posixpath
import re
from contextlib import suppress
from textwrap import fill

from msgspec import Struct

from gatepress.errors import BadValue
from gatepress.starter.posts import Posts
from gatepress.starter.site import Site
from gatepress.text.front_matter import is_rst
from gatepress.text.front_matter_edits import with_fields
from gatepress.text.post_names import is_index, slug_of

FILE = "jobs/sample.j2"
_NAME, _TITLE = "gatepress-sample", "A sample post"
# No two posts may have the same value of these.
_OWN_KEYS = re.compile(
    "(?i)slug|url|permalink|path|save_as|id|uuid|guid|translationKey|canonical.*"
)
_LEFT_OUT = re.compile("(?i)aliases|redirect_from|draft")
_END_OF_SUMMARY = re.compile(r"(?m)^(?:<!--|\{/\*) ?(?:more|truncate) ?(?:-->|\*/\})$")
_PARAGRAPHS = (
    "This post exists only in a dry run. It stands in for a real draft, so that each check has "
    "something to judge on a day when nothing is waiting to be published.",
    "It was written beside the other posts of the site, in a separate copy of the repository. Its "
    "front matter follows that of an earlier post, because the layouts may depend on those keys. "
    "The site was then built with the usual command, and the result was searched for these very "
    "words, to see that a reader would find them on a page of their own.",
    "The same build was compared with the site as it stood before. No earlier page may vanish, no "
    "link may break, and the feeds must still be readable. After that the change was committed "
    "with the hooks that the site has, and there the run stopped. Nothing was pushed, and your own "
    "checkout was left alone. A real run never writes this post, and you may remove its step from "
    "the workflow whenever you like.",
)


class Sample(Struct):
    """`path` starts from the repository's root."""

    path: str
    text: str


def make_sample(site: Site, posts: Posts, wants_date: bool) -> Sample:
    body = [fill(each, 78) for each in _PARAGRAPHS]
    if not (example := posts.example):
        name = f"{'2020-01-01-' * wants_date}{_NAME}.md"
        head = f"---\ntitle: {_TITLE}\ndate: 2020-01-01\n---"
        return Sample(site.from_root(f"{posts.folder}/{name}"), "\n\n".join([head, *body]) + "\n")
    text, post = site.text(example), posts.sample[example]
    body[1:1] = _END_OF_SUMMARY.findall(post.body)[:1]
    head = text[: len(text) - len(post.body)].strip()
    if is_rst(example):
        head = f"{_TITLE}\n{'#' * len(_TITLE)}\n\n{head[head.find(chr(10) + ':') :].strip()}"
    elif not post.front_matter:
        head = f"# {_TITLE}"
    elif not post.get("title"):
        body.insert(0, f"# {_TITLE}")
    text = "\n\n".join([head, *body]) + "\n"
    with suppress(BadValue):  # The dry run then says what is wrong with it.
        text = with_fields(text, _changes(posts, example), example)
    return Sample(site.from_root(_beside(example)), text)


def _changes(posts: Posts, example: str) -> dict[str, str]:
    """Only what every post has is kept."""
    changes, shared = {}, {key.lower() for key in posts.shared_keys}
    for key, value in posts.sample[example].front_matter.items():
        if key.lower() == "title":
            changes[key] = _TITLE
        elif key.lower() not in shared or _LEFT_OUT.fullmatch(key):
            changes[key] = ""
        elif _OWN_KEYS.fullmatch(key):
            changes[key] = re.sub(r"[^/]+?(?=(?:\.html|/)?$)", _NAME, str(value), count=1)
        elif is_index(example) and isinstance(value, str) and value.startswith("./"):
            changes[key] = f"../{posixpath.basename(posixpath.dirname(example))}/{value[2:]}"
    return changes


def _beside(example: str) -> str:
    """It keeps any date that the example's name begins with."""
    before, _, after = example.rpartition(slug_of(example))
    return before + _NAME + after
