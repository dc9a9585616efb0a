"""A small site for each real generator, and a draft whose address its name does not give away."""

import json
from dataclasses import dataclass

from harness.pictures import picture

OLD = "The first post is about the tide tables, which the harbour office prints each spring."
NEW = "The keeper counted eleven ships tonight, and one of them carried no light at all."
MAP = picture(640, 480)


@dataclass
class Example:
    """`draft` is committed to the queue, and `route` is where the generator then puts it."""

    files: dict
    draft: dict
    build: str
    output: str
    route: str
    base: str = "/"


def post(title, text, head=""):
    return f"---\ntitle: {title}\ndate: 2020-01-02\n{head}---\n\n{text}\n".replace(
        "\n\n---", "\n---"
    )


def _package(name, version, build):
    return json.dumps({"scripts": {"build": build}, "dependencies": {name: version}})


_PAGE = "<!doctype html><meta charset=utf-8><title>%s</title>%s"
_BUNDLE = f"{NEW}\n\n![A map](./map.png)"

HUGO = Example(
    {
        "hugo.toml": 'baseURL = "https://me.example/blog/"\npermalinks.posts = "/:year/:slug/"',
        "layouts/single.html": _PAGE % ("{{ .Title }}", "{{ .Content }}"),
        "layouts/list.html": "{{ range .Pages }}{{ .Title }}{{ .Content }}{{ end }}",
        "content/posts/tides.md": post("Tides", OLD),
        ".gitignore": "public/\n.hugo_build.lock\n",
    },
    {
        "_queue/trip/index.md": post("Ships", _BUNDLE, "draft: true\nslug: eleven-ships\n"),
        "_queue/trip/map.png": MAP,
    },
    "hugo",
    "public",
    "2020/eleven-ships/",
    "/blog/",
)
JEKYLL = Example(
    {
        "_config.yml": "url: https://me.example\nbaseurl: /blog\npermalink: pretty\n",
        "_layouts/post.html": _PAGE % ("{{ page.title }}", "{{ content }}"),
        "index.html": "---\n---\n{% for each in site.posts %}{{ each.content }}{% endfor %}",
        "_posts/2020-01-02-tides.md": post("Tides", OLD, "layout: post\n"),
        "map.png": MAP,
        ".gitignore": "_site/\n.jekyll-cache/\n",
    },
    {
        "_queue/ships.md": post(
            "Ships",
            NEW + "\n\n![A map]({{ site.baseurl }}/map.png)",
            "layout: post\ncategories: [sea, night]\npublished: false\n",
        )
    },
    "jekyll build",
    "_site",
    "sea/night/2020/01/02/ships/",
    "/blog/",
)
MKDOCS = Example(
    {
        "mkdocs.yml": "site_name: Notes\nsite_url: https://me.example/notes/\n",
        "docs/index.md": "# Home\n",
        "docs/posts/tides.md": post("Tides", OLD),
        ".gitignore": "site/\n",
    },
    {"_queue/ships.md": post("Ships", f"{NEW} See [the tides](tides.md).")},
    "mkdocs build",
    "site",
    "posts/ships/",
    "/notes/",
)
PELICAN = Example(
    {
        "pelicanconf.py": 'PATH = "content"\nTIMEZONE = "UTC"\nFEED_ALL_ATOM = None\n'
        'ARTICLE_URL = ARTICLE_SAVE_AS = "{category}/{date:%Y}/{slug}.html"\n',
        "content/tides.md": f"Title: Tides\nDate: 2020-01-02\n\n{OLD}\n",
        ".gitignore": "output/\n__pycache__/\n",
    },
    {"_queue/a.md": f"Title: Ships\nDate: 2020-01-02\nCategory: Sea\nStatus: draft\n\n{NEW}\n"},
    "pelican",
    "output",
    "sea/2020/ships.html",
)
ELEVENTY = Example(
    {
        "package.json": _package("@11ty/eleventy", "^3", "eleventy"),
        "_includes/post.njk": _PAGE % ("{{ title }}", "{{ content | safe }}"),
        "index.md": "# Home\n",
        "posts/tides.md": post("Tides", OLD, "layout: post.njk\n"),
        ".gitignore": "_site/\nnode_modules/\n",
    },
    {"_includes/_queue/a.md": post("Ships", NEW, "layout: post.njk\npermalink: /sea/ships/\n")},
    "npm install && npm run build",
    "_site",
    "sea/ships/",
)
ASTRO = Example(
    {
        "web/package.json": _package("astro", "^5", "astro build"),
        "web/astro.config.mjs": "export default {site: 'https://me.example', base: '/blog'};\n",
        "web/src/content.config.js": "import {glob} from 'astro/loaders';\n"
        "import {defineCollection} from 'astro:content';\n"
        "const loader = glob({pattern: '**/*.md', base: './src/content/blog'});\n"
        "export const collections = {blog: defineCollection({loader})};\n",
        "web/src/pages/index.astro": "<h1>Home</h1>\n",
        "web/src/pages/notes/[...id].astro": "---\n"
        "import {getCollection, render} from 'astro:content';\n"
        "export const getStaticPaths = async () => (await getCollection('blog'))\n"
        "  .map((post: any) => ({params: {id: post.id}, props: {post}}));\n"
        "const {post} = Astro.props as any;\nconst {Content} = await render(post);\n---\n"
        "<title>{post.data.title}</title><Content />\n",
        "web/src/content/blog/tides.md": post("Tides", OLD),
        ".gitignore": "dist/\nnode_modules/\n.astro/\n",
    },
    {"web/_queue/Trip/index.md": post("Ships", _BUNDLE), "web/_queue/Trip/map.png": MAP},
    "cd web && npm install && npm run build",
    "web/dist",
    "notes/trip/",
    "/blog/",
)
