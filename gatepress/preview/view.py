"""`Preview`: the pages of a run's present draft, for any server to mount under a prefix."""

import functools
import json
import re
from contextlib import suppress
from html import escape
from importlib import resources
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from gatepress.preview import policy
from gatepress.preview.drafts import StoredDraft
from gatepress.preview.plain import PlainPost, document
from gatepress.preview.snapshot import Archive, KeptPage
from gatepress.text.wording import listed
from gatepress.trace import journal, store

Response = tuple[int, dict[str, str], bytes]
# The first part of a route: the build, the same without its scripts, and the draft's sources.
_BUILT, _STILL, _SOURCE = "built", "no-scripts", "source"
_DOCTYPE = re.compile(rb"(?is)(?:(?>(?:\s|<!--.*?-->)*)<!doctype[^>]*>)?")


class Page(Struct, frozen=True):
    """`post` is its path in the site. A page that is not built shows the post as Markdown."""

    post: str
    title: str
    route: str
    is_built: bool

    def url(self, prefix: str) -> str:
        return prefix + quote(self.route)


class Preview:
    """`tree` names the draft. `notes` are sentences on what was left out."""

    def __init__(self, folder: Path) -> None:
        self._draft = draft = StoredDraft(folder)
        self.tree, self.notes, self._archive = draft.tree, list[str](), None
        if draft.archive:
            with suppress(OSError, ValueError):
                file = store.artifact_file(folder, draft.archive)
                self._archive = Archive(file) if file else None
            damaged = f"The built pages cannot be read: {draft.archive} is missing or damaged."
            self.notes += self._archive.contents.notes if self._archive else [damaged]
        self._kept = {p.file: p for p in (self._archive.contents.pages if self._archive else ())}
        self.pages = [
            Page(each.post, each.title or each.post, f"{_BUILT}/{each.file}", True)
            for each in self._kept.values()
        ]
        built, files = {page.post for page in self.pages}, [*draft.pictures, *draft.posts]
        self._plain = {path: PlainPost(path, text, files) for path, text in draft.posts.items()}
        self.pages += [
            Page(path, post.title, f"{_SOURCE}/{path}", False)
            for path, post in self._plain.items()
            if path not in built
        ]
        if unshown := [path for path in draft.unshown_posts if path not in built]:
            self.notes.append(f"Left out, since the run kept no copy: {listed(unshown)}.")

    @staticmethod
    def of(folder: Path) -> "Preview | None":
        """None if the run has no post to show. It is cheap to ask again at each request."""
        version = []
        for path in (folder / journal.FILE_NAME, folder / "artifacts"):
            with suppress(OSError):
                version.append(((found := path.stat()).st_size, found.st_mtime_ns))
        preview = _remembered(folder, tuple(version))
        return preview if preview.pages else None

    @property
    def is_built(self) -> bool:
        """Whether any page is as the `site` check saw it."""
        return bool(self._kept)

    @property
    def description(self) -> str:
        if not self.is_built:
            return "The draft as rendered Markdown: no `site` check kept a built page of it."
        rest = "" if all(page.is_built for page in self.pages) else ", and Markdown for the rest"
        return f"The draft as the `site` check saw it{rest}."

    def respond(self, route: str, prefix: str) -> Response:
        """`route` is the decoded path after `prefix`, which begins and ends with a slash.

        Whoever knows the prefix can read the draft from any site, so it must be a secret.
        """
        headers = policy.headers("index.html", prefix)
        if not route and len(self.pages) == 1 and not self.notes:
            return 302, headers | {"location": self.pages[0].url(prefix)}, b""
        if not route:
            return 200, headers, self._listing("Preview", self.description, prefix)
        with suppress(OSError, ValueError):
            if found := self._find(route, prefix):
                return found
        why = "It has only the draft's own pages, and what they need."
        return 404, headers, self._listing("Not in this preview", why, prefix)

    def _find(self, route: str, prefix: str) -> Response | None:
        part, _, name = route.partition("/")
        content, scripts = None, False
        if part == _SOURCE and name in self._plain:
            has_page = any(page.post == name for page in self._kept.values())
            why = "Rendered as Markdown" + ", since no built page was kept" * (not has_page)
            name, content = "index.html", self._plain[name].page(f"{why}.")
        elif part == _SOURCE and name in self._draft.pictures:
            content = self._draft.picture(name)
        elif part in (_BUILT, _STILL) and self._archive:
            content, scripts = self._archive.read(name), part == _BUILT
            if content and scripts and name in self._kept:
                content = _with_prelude(content, self._kept[name], prefix)
        if content is None:
            return None
        return 200, policy.headers(name, prefix, scripts=scripts), content

    def _listing(self, title: str, lead: str, prefix: str) -> bytes:
        pages = "".join(
            f'<li><a href="{escape(page.url(prefix))}">{escape(page.title)}</a><br>'
            f"<code>{escape(page.post)}</code>, {'as built' if page.is_built else 'as Markdown'}"
            for page in self.pages
        )
        notes = "".join(f'<p class="about">{escape(note)}</p>' for note in self.notes)
        lead = re.sub("`(.*?)`", r"<code>\1</code>", escape(lead))
        return document(title, f"<h1>{title}</h1><p>{lead}</p><ul>{pages}</ul>{notes}")


@functools.lru_cache(maxsize=8)
def _remembered(folder: Path, _version: object) -> Preview:
    return Preview(folder)


def _with_prelude(content: bytes, page: KeptPage, prefix: str) -> bytes:
    code = resources.files(__package__).joinpath("prelude.js").read_text("utf-8")
    given = json.dumps([page.phrases, prefix + quote(f"{_STILL}/{page.file}")])
    script = "<script>{}(...{})</script>".format(code, given.replace("<", "\\u003c"))
    at = found.end() if (found := _DOCTYPE.match(content)) else 0
    return content[:at] + script.encode() + content[at:]
