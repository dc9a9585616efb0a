"""The preview: what a run keeps of its built pages, and how a browser shows them."""

import io
import json
import re
import shutil
import signal
import zipfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urljoin

import httpx
import mkdocs
import pytest
from harness import generators
from harness.command import PATIENCE, ROOT
from harness.generators import NEW, post
from harness.hosts import Reply, page
from harness.pictures import picture
from harness.sites import POST, PROSE, step, write
from playwright.sync_api import expect, sync_playwright

from gatepress.files import MIB
from gatepress.preview.view import Preview

PREFIX = "/preview/CAPABILITY/"
SHIPS = "content/ships.md"
RED, BLUE = picture(40, 20), picture(60, 30)
# A site under a base path, whose "generator" puts each post into the layout.
BUILD = """mkdir -p public && cp -R static/. public && for post in content/*.md; do
  out=public/2020/$(basename $post .md); mkdir -p $out
  { cat layout.html; sed '1,/^$/d' $post; } > $out/index.html
done"""


def building(site, body="", *, head="", static=None, checks=(), **keys):
    layout = f"<!doctype html><meta charset=utf-8><title>Ships</title>{head}<body>"
    files = {f"static/{name}": content for name, content in (static or {}).items()}
    site.commit(files | {"layout.html": layout, "static/index.html": "<title>Home</title>"})
    built = {"name": "built", "uses": "site", "dir": "public", "url": keys.pop("url", None)}
    built = {key: value for key, value in built.items() if value}
    checks = [step("build", BUILD), built, *checks]
    return drafting(site, {SHIPS: post("Ships", f"<p>{NEW}</p>\n{body}")}, checks=checks, **keys)


def drafting(site, files, **keys):
    write(site.project / "new", files)
    keys.setdefault("draft", [step("write", 'cp -R "$GATEPRESS_PROJECT/new/." .')])
    return site.workflow(**keys)


def get(preview, url):
    assert url.startswith(PREFIX)
    return preview.respond(unquote(url.removeprefix(PREFIX).partition("#")[0]), PREFIX)


def shown(preview, number=0):
    status, _, body = get(preview, preview.pages[number].url(PREFIX))
    assert status == 200
    return body.decode()


def pictures(preview, number=0):
    sources = re.findall(r'<img[^>]* src="([^"]*)"', shown(preview, number))
    return [get(preview, urljoin(preview.pages[number].url(PREFIX), each))[2] for each in sources]


def archives(run):
    return sorted(run.folder.glob("artifacts/*preview.zip"))


@pytest.mark.parametrize(
    "example",
    [
        pytest.param(generators.HUGO, marks=pytest.mark.needs("hugo"), id="hugo"),
        pytest.param(generators.JEKYLL, marks=pytest.mark.needs("jekyll"), id="jekyll"),
    ],
)
def test_a_real_generators_page_is_kept_with_its_pictures(site, server, example):
    site.commit(example.files | {"content/index.md": None})
    to = "content/posts/" if example is generators.HUGO else "_posts/2020-01-02-"
    files = {
        name.replace("_queue/", to): re.sub("draft: true\n|published: false\n", "", content)
        if isinstance(content, str)
        else content
        for name, content in example.draft.items()
    }
    built = {"name": "b", "uses": "site", "dir": example.output, "url": server.url + example.base}
    checks = [step("build", example.build), built]
    drafting(site, files, checks=checks, commit={"paths": ["**"]})
    preview = Preview.of(site.run("--dry-run").ended("dry_run").folder)
    assert [(each.title, each.is_built) for each in preview.pages] == [("Ships", True)]
    assert (NEW in shown(preview), pictures(preview)) == (True, [generators.MAP])


def test_a_run_that_publishes_keeps_none_and_one_that_fails_later_does(site):
    late = step("late", 'rm -r public; test -z "$FAIL"')
    building(site, '<img src="/a.png">', static={"a.png": RED}, checks=[late])
    failed = site.run(env={"FAIL": "1"}).failed_at("late")
    assert pictures(Preview.of(failed.folder)) == [RED]
    published = site.run().ended("success")
    assert (archives(published), Preview.of(published.folder).is_built) == ([], False)


def test_a_page_with_a_dead_link_is_kept_and_the_link_stays_dead(site):
    run = building(site, '<a href="/nowhere/">x</a>').run().failed_at("built")
    preview = Preview.of(run.folder)
    [link] = re.findall('href="(.*?)"', shown(preview))
    assert preview.is_built
    assert get(preview, urljoin(preview.pages[0].url(PREFIX), link))[0] == 404


def test_a_post_with_no_page_is_shown_as_markdown_beside_those_with_one(site):
    write(site.project / "new", {"content/deep/fog.md": post("Fog", "Nothing at all was seen.")})
    preview = Preview.of(building(site).run().failed_at("built").folder)
    assert [(each.title, each.is_built) for each in preview.pages] == [
        ("Ships", True),
        ("Fog", False),
    ]
    assert re.findall('href="(.*?)"', get(preview, PREFIX)[2].decode()) == [
        each.url(PREFIX) for each in preview.pages
    ]


def test_only_the_present_draft_is_shown(site):
    write(site.project, {"next": "A first draft."})
    text = '$(cat "$GATEPRESS_PROJECT/next")'
    again = step("write", f'cp -R "$GATEPRESS_PROJECT/new/." .; echo "{text}" >> {SHIPS}')
    building(site, review="manual", repair=1, draft=[again])
    run = site.run().ended("waiting", 4)
    assert Preview.of(run.folder).is_built
    write(site.project, {"next": "A second draft."})
    site.gatepress("reject", "last", "--feedback", "More", "--json").ended("waiting", 4)
    preview = Preview.of(run.folder)
    assert (preview.is_built, "A second draft." in shown(preview)) == (True, True)
    # The third does not build, so both archives are stale.
    write(site.project, {"next": "A third draft."})
    site.commit({"static/index.html": None})
    site.gatepress("reject", "last", "--feedback", "More", "--json").failed_at("build")
    preview = Preview.of(run.folder)
    assert (len(archives(run)), preview.is_built) == (2, False)
    assert "A third draft." in shown(preview)


def test_no_secret_is_stored_in_the_archive(site):
    secret = "c0ffee5eed71Zq?+Wk9Fh8Lm2"
    escaped = "".join(f"\\u{ord(each):04x}" for each in secret)
    head = '<script src="/plain.js"></script><script src="/escaped.js"></script>'
    static = {"plain.js": f'key = "{secret}"', "escaped.js": f'key = "{escaped}"'}
    static |= {"key.png": RED + secret.encode(), "a.png": BLUE}
    head += f'<meta name=key content="{secret}"><style>a{{top:url(/{secret})}}</style>'
    body = '<img src="/key.png"><img src="/a.png">'
    building(site, body, head=head, static=static, secrets=["KEY"])
    run = site.run("--dry-run", env={"KEY": secret}).ended("dry_run")
    with zipfile.ZipFile(*archives(run)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert members.keys() == {
        "preview.json",
        *(f"site/{name}" for name in ("2020/ships/index.html", "plain.js", "a.png")),
    }
    assert not any(b"c0ffee5eed" in each for each in members.values())
    assert members["site/plain.js"] == b'key = "***KEY***"'
    assert Preview.of(run.folder).notes == ["Left out for a secret: key.png, escaped.js."]


def test_what_is_too_large_is_left_out_and_named(site):
    grow = f"{BUILD}\ntruncate -s 11M public/big.png; truncate -s 9M public/1.mp4 public/2.mp4"
    body = '<video src="/1.mp4"></video><video src="/2.mp4"></video><img src="/big.png">'
    building(site, f'{body}<img src="/a.png">', static={"a.png": RED + bytes(9 * MIB)})
    checks = [step("build", grow), {"name": "built", "uses": "site", "dir": "public"}]
    run = drafting(site, {}, checks=checks).run("--dry-run").ended("dry_run")
    [note] = (preview := Preview.of(run.folder)).notes
    assert note.endswith("25 MiB in all, 500 files): big.png, 2.mp4.")
    assert note in get(preview, PREFIX)[2].decode()
    assert archives(run)[0].stat().st_size < 25 * MIB


def test_other_sites_files_keep_their_address_and_their_frames_are_named(site):
    body = '<img src="//cdn.invalid/a.png"><img src="/_image?href=https://cdn.invalid/b.png">'
    body += '<iframe src="https://video.invalid/1"></iframe>'
    preview = Preview.of(building(site, body).run("--dry-run").folder)
    sources = re.findall('<img src="(.*?)"', shown(preview))
    assert sources == ["https://cdn.invalid/a.png", "https://cdn.invalid/b.png"]
    assert preview.notes == ["Not shown, since it is another site's: https://video.invalid/1."]


def test_a_damaged_archive_gives_markdown_and_says_so(site):
    run = building(site).run("--dry-run").ended("dry_run")
    archives(run)[0].write_bytes(b"PK")
    preview = Preview.of(run.folder)
    assert (preview.is_built, NEW in shown(preview)) == (False, True)
    assert "missing or damaged" in preview.notes[0]


def test_a_steps_own_file_is_not_taken_for_the_preview(site):
    with zipfile.ZipFile(forged := io.BytesIO(), "w") as archive:
        pages = [{"post": POST, "title": "Other", "file": "a.html"}]
        archive.writestr("preview.json", json.dumps({"pages": pages}))
    site.commit({"preview.zip": forged.getvalue()})
    attach = step("attach", """echo '{"artifacts": ["preview.zip"]}' > "$GATEPRESS_OUTPUT" """)
    run = site.workflow(checks=[attach]).run("--dry-run").ended("dry_run")
    assert (len(archives(run)), Preview.of(run.folder).is_built) == (1, False)


def test_markdown_has_the_pictures_that_a_queue_moved(site):
    head = "tags: [sea, <b>night]\ncover: {image: cover.png}\n"
    text = (
        f'{NEW}\n\n![A map](map.png)\n\n{{{{< figure src="하 루.png" >}}}}\n\n![Old](/old/map.png)'
    )
    bundle = {"index.md": post("Ships & <i>", text, head), "map.png": RED, "cover.png": BLUE}
    bundle["하 루.png"] = day = picture()
    site.commit({f"queue/trip/{name}": content for name, content in bundle.items()})
    queue = {"name": "next", "uses": "queue", "from": "queue", "to": "content"}
    site.workflow(draft=[queue], commit={"paths": ["**"]})
    preview = Preview.of(site.run("--dry-run").ended("dry_run").folder)
    assert (preview.is_built, pictures(preview)) == (False, [BLUE, RED, day])
    for part in ("Ships &amp; &lt;i&gt;</h1>", "sea, &lt;b&gt;night", "Rendered as Markdown"):
        assert part in shown(preview)
    assert "Picture not in the draft: /old/map.png" in shown(preview)


def test_changed_pictures_of_one_name_are_told_apart(site):
    site.commit({"content/a/x.png": RED + b"1", "content/b/x.png": BLUE + b"1"})
    files = {"content/a/x.png": RED, "content/b/x.png": BLUE, POST: "![](/b/x.png) ![](a/x.png)"}
    run = drafting(site, files).run("--dry-run").ended("dry_run")
    assert pictures(Preview.of(run.folder)) == [BLUE, RED]


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("a.rst", "Ships\n#####\n\n:date: 2020-01-02\n\nFog\n---\n\nText.", "<h2>Fog</h2>"),
        ("a.html", "---\ntitle: Ships\n---\n<em>Fog</em>", "<em>Fog</em>"),
        ("a.adoc", "= Ships\n\n<Fog>", "&lt;Fog&gt;"),
    ],
)
def test_other_markups_are_readable(site, name, text, wanted):
    run = drafting(site, {f"content/{name}": f"{text}\n"}).run("--dry-run").ended("dry_run")
    assert wanted in shown(Preview.of(run.folder))


def test_runs_of_earlier_releases_are_shown():
    journals = (ROOT / "tests/promises/releases").rglob("events.jsonl")
    drafted = [each.parent for each in journals if any(each.parent.glob("artifacts/*.md"))]
    assert drafted
    for preview in map(Preview.of, drafted):
        assert preview.pages[0].post.startswith("content/")
        assert f">{preview.pages[0].title}</h1>" in shown(preview)
        assert not preview.pages[0].title.endswith(".md")


@contextmanager
def previewing(site, *args):
    started = site.start("preview", *args, "--json", installed=True)
    yield json.loads("".join(iter(started.process.stdout.readline, "}\n")) + "}")
    assert started.signal(signal.SIGTERM).finish().code == 0


def test_the_command_serves_until_it_is_stopped(site):
    building(site, review="manual").run().ended("waiting", 4)
    with previewing(site, "last") as said, httpx.Client(trust_env=False) as client:
        root = urljoin(said["url"], "/")
        assert root.startswith("http://127.0.0.1:")
        answer = client.get(root, follow_redirects=True)
        assert (str(answer.url), NEW in answer.text) == (said["pages"][0]["url"], True)
        # Another site's page must not be able to follow the way to the secret address.
        assert "access-control-allow-origin" not in answer.history[0].headers
        assert client.get(said["url"], headers={"host": "other.example"}).status_code == 403
        for path in ("/built/2020/ships/index.html", "built/%2e%2e/preview.json", "source/%00%ff"):
            refused = client.get(urljoin(said["url"], path))
            assert refused.status_code == 404
            assert refused.headers["content-security-policy"].startswith("sandbox;")


def test_a_run_without_a_draft_names_one_that_has(site):
    empty = site.workflow(draft=[step("write", "true")]).run().ended("no_change")
    refused = site.gatepress("preview", "last")
    assert (refused.code, "gatepress run post --dry-run" in refused.err) == (2, True)
    dry = site.workflow().run("--dry-run").trace["run_id"]
    assert f"{dry} (dry_run)" in site.gatepress("preview", empty.trace["run_id"]).err
    assert "not HOST:PORT" in site.gatepress("preview", "last", "--http", "x:y").err


def test_another_machine_of_a_cluster_shows_the_built_page(site, cluster):
    draft = [step("write", f"printf '# Ships\\n\\n{NEW} <img src=/a.png>\\n' > {SHIPS}")]
    building(site, static={"a.png": RED})
    built = {"name": "built", "uses": "site", "dir": "public"}
    cluster.workflow(review="manual", draft=draft, checks=[step("build", BUILD), built])
    with cluster.worker("w"):
        cluster.machine("laptop").run().ended("waiting", 4)
    with previewing(cluster.machine("reader"), "last") as said:
        url = urljoin(said["pages"][0]["url"], "../../a.png")
        assert (said["built"], httpx.get(url, trust_env=False).content) == (True, RED)


@pytest.fixture
def browser(server):
    """Shows a run's preview as a host would: under a prefix, in a frame of the page at `/`."""

    def show(run, *, framed=True):
        preview = Preview.of(run.folder)

        def answer(request):
            if not request.path.startswith(PREFIX):
                return Reply("private", headers={"access-control-allow-origin": "*"})
            status, headers, body = get(preview, request.path)
            return Reply(body, status, headers)

        frame = f'<link rel=icon href=data:,><iframe sandbox=allow-scripts src="{PREFIX}"></iframe>'
        server.routes = {"/": page(frame, "Host"), "*": answer}
        server.requests.clear()
        tab.goto(server.url + ("/" if framed else PREFIX))
        return tab.frames[-1]

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = chromium.new_page()
        tab.context.route(lambda url: not url.startswith(server.url), lambda r: r.abort())
        tab.set_default_timeout(PATIENCE * 1000)
        yield show
        chromium.close()


@pytest.mark.needs("chromium")
def test_styles_pictures_fonts_and_modules_load_in_a_sandboxed_frame(site, server, browser):
    font = min(Path(mkdocs.__file__).parent.rglob("*.woff2")).read_bytes()
    own = f"{server.url}/blog"  # The live site and the host are one here, so no other is asked.
    head = (
        '<base href="/blog/assets/"><meta http-equiv="content-security-policy" content="img-src">'
        '<link rel=stylesheet href="a.css?v=1" integrity="sha256-AAAA" crossorigin=use-credentials>'
        f'<script type=module src="{own}/assets/main.js"></script>'
        "<style>b>i{background:image-set('../set.png' 1x)}</style>"
    )
    body = (
        '<picture><source srcset="/blog/wide.png 1x, /blog/a.png 2x"><img src="../a.png"></picture>'
        f'<img src="{own}/%ED%95%98%20%23.png"><img src="/_next/image?url=%2Fblog%2Fa.png&w=9">'
        '<video poster="../poster.png"></video><b><i>x</i></b><output></output>'
        '<svg><use href="icons.svg#dot"/></svg><u style="background:url(/blog/inline.png)">x</u>'
    )
    static = dict.fromkeys(("a.png", "하 #.png", "set.png", "poster.png", "inline.png"), RED) | {
        "wide.png": BLUE,
        "assets/a.css": '/* url(no.png) */ @import "/blog/assets/deep/b.css";',
        "assets/deep/b.css": "@font-face{font-family:Own;src:url(../f.woff2)}"
        "p{color:rgb(1,2,3);font-family:Own;background:url( '/blog/back.png' )}",
        "back.png": RED,
        "assets/f.woff2": font,
        "assets/main.js": 'import {word} from"/blog/assets/word.js"; localStorage.a = word;'
        'document.querySelector("output").append(localStorage.getItem("a"), document.cookie)',
        "assets/word.js": 'export const word = "drawn"',
        "assets/icons.svg": '<svg><symbol id="dot"><rect width="7" height="7"/></symbol></svg>',
    }
    frame = browser(building(site, body, head=head, static=static, url=own).run("--dry-run"))
    expect(frame.locator("output")).to_have_text("drawn")
    expect(frame.locator("p")).to_have_css("color", "rgb(1, 2, 3)")
    assert frame.evaluate("[...document.images].map(each => each.naturalWidth)") == [60, 40, 40]
    assert frame.evaluate("document.fonts.load('1em Own').then(all => all[0].status)") == "loaded"
    assert frame.evaluate("document.querySelector('use').getBBox().width") == 7
    assert frame.evaluate("document.compatMode") == "CSS1Compat"
    for name in ("set", "poster", "inline", "back"):
        assert (url := f"{PREFIX}built/{name}.png") in server.paths
        assert get(Preview.of(next(site.project.glob("traces/post/2*"))), url)[2] == RED
    assert [path for path in server.paths if not path.startswith(PREFIX)] == ["/"]


TRIES = """<form method=post action=/api/form></form><output></output><script>
const tries = {
  parent: () => parent === self ? Promise.reject() : parent.document.title,
  store: () => indexedDB.open("a"),
  read: () => fetch("/api/read").then((answer) => answer.text()),
  post: () => fetch("/api/post", {method: "POST", mode: "no-cors", body: "x"}),
  picture: () => Object.assign(new Image(), {src: "/api/" + "picture"}).decode(),
  module: () => import("/api/" + "module"),
  window: () => open("/api/window").name,
  top: () => top === self ? Promise.reject() : (top.location = "/api/top"),
};
navigator.sendBeacon("/api/beacon", "x");
document.forms[0].submit();
Promise.allSettled(Object.values(tries).map(async (each) => each())).then((all) => {
  const done = Object.keys(tries).filter((_, at) => all[at].status == "fulfilled");
  document.querySelector("output").append(`origin ${origin}, done [${done}]`);
});
</script>"""


@pytest.mark.needs("chromium")
def test_a_drafts_script_can_neither_read_nor_post_to_the_host(site, server, browser):
    run = building(site, TRIES).run("--dry-run").ended("dry_run")
    for framed in (True, False):
        frame = browser(run, framed=framed)
        expect(frame.locator("output")).to_have_text("origin null, done []")
        assert [path for path in server.paths if path.startswith("/api/")] == []
        assert not any(PREFIX in each.headers.get("referer", "") for each in server.requests)


@pytest.mark.needs("chromium")
def test_a_page_whose_router_removes_the_post_is_shown_without_scripts(site, browser):
    router = "<script>onload = () => document.body.replaceChildren('Not found', data)</script>"
    data = f'<script id=data type="application/json">"{NEW}"</script>'
    frame = browser(building(site, data, head=router).run("--dry-run"))
    frame.wait_for_url("**/no-scripts/**")
    expect(frame.locator("body")).to_contain_text(NEW)


@pytest.mark.needs("chromium")
def test_markdown_runs_no_script(site, browser):
    text = f"{PROSE}\n\n![](a.png)<script>document.body.append('Ran')</script>\n"
    frame = browser(drafting(site, {POST: text, "content/a.png": RED}).run("--dry-run"))
    assert frame.evaluate("document.images[0].naturalWidth") == 40
    assert (PROSE in frame.inner_text("body"), "Ran" in frame.inner_text("body")) == (True, False)


def test_an_edit_is_shown_unless_it_was_taken_back(site):
    building(site, review="manual")
    folder = site.run().ended("waiting", 4).folder

    def edit(body):
        write(site.root, {"edit.md": post("Ships", f"<p>{NEW}</p>\n{body}")})
        site.gatepress("edit", "last", SHIPS, "--from", site.root / "edit.md")
        preview = Preview.of(folder)
        assert preview.is_built
        return shown(preview)

    assert "Mended" in edit("Mended")
    page = edit('<a href="/nowhere/">Broken</a>')
    assert ("Mended" in page, "Broken" in page) == (True, False)
