"""Small sites for real linters and generators, and drafts that each spoil one in a known way."""

import json
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from harness.sites import write

_QUIET = {"ASTRO_TELEMETRY_DISABLED": "1", "npm_config_update_notifier": "false"}


@dataclass
class Draft:
    """What differs from one night to the next, while the fault stays the same."""

    slug: str
    title: str
    word: str
    lead: str

    def post(self, body, head=None, more=""):
        head = f"title: {self.title}\n{more}" if head is None else head
        return f"---\n{head}---\n\n{self.lead}{body}\n"


DRAFTS = [
    Draft("tides", "Tide tables", "harbour", ""),
    Draft("sea/error-handling-2", "When it cannot fail", "lantern", "One line.\n\nAnd two.\n\n"),
    Draft("등대-일지", "등대 일지", "keeper", "밤에 배를 세었다.\n\n" * 6),
]


@dataclass
class Tool:
    command: str
    path: str
    files: dict[str, str]
    faults: dict[str, Callable[[Draft], str]]

    def file(self, fault, draft):
        return {self.path.format(draft.slug): self.faults[fault](draft)}

    def outputs(self, folder, fault):
        """Of three nights, of which the second goes through npm, and is in colour."""
        plain, wrapped, late = (self.file(fault, each) for each in DRAFTS)
        return [
            self.output(folder, plain),
            self.output(folder, wrapped, "npm run check", FORCE_COLOR="1"),
            self.output(folder, late),
        ]

    def output(self, folder, files, command=None, **env):
        """What it prints of the site with these files, which it must refuse."""
        write(folder, self.files | files)
        done = subprocess.run(
            command or self.command,
            shell=True,
            cwd=folder,
            env=os.environ | _QUIET | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        write(folder, dict.fromkeys(files))
        assert done.returncode, done.stdout
        return done.stdout


def _package(command):
    about = {"name": "notes", "version": "1.4.0", "type": "module", "scripts": {"check": command}}
    return {"package.json": json.dumps(about, indent=2) + "\n"}


def _tool(command, path, files, faults):
    return Tool(command, path, files | _package(command), faults)


PRETTIER = _tool(
    "prettier --check src",
    "src/{}.js",
    {},
    {
        "style": lambda d: f"const {d.word}   =  '{d.title}'\n",
        "open string": lambda d: "\n" * len(d.lead) + f'const {d.word} = "{d.title};\n',
        "stray token": lambda d: "\n" * len(d.lead) + f"const {d.word} = ;\n",
    },
)
_MARKDOWN = {
    "MD013": lambda d: d.post(f"{d.title} {d.word} " * 9 + "end."),
    "MD022": lambda d: d.post(f"## {d.title}\nThe {d.word}."),
    "MD026": lambda d: d.post(f"## The {d.word}{':' if d.lead else '.'}\n\nText."),
    "MD033": lambda d: d.post(f"A <{d.word}>thing</{d.word}>."),
    "MD034": lambda d: d.post(f"See https://{d.word}.example/a for more."),
    "MD040": lambda d: d.post(f"```\n{d.word}\n```"),
}
MARKDOWNLINT = _tool("markdownlint content", "content/{}.md", {}, _MARKDOWN)
ESLINT = _tool(
    "eslint src",
    "src/{}.js",
    {
        "eslint.config.js": "export default [{rules: {'no-unused-vars': 2, 'no-undef': 2, "
        "eqeqeq: 2, 'no-var': 2, 'no-debugger': 1}}];\n"
    },
    {
        # ESLint words this one in two ways.
        "no-unused-vars": lambda d: f"const {d.word} = 1;\n" if d.lead else "function f() {}\n",
        "no-undef": lambda d: "debugger;\n" * len(d.lead[:3]) + f"export default {d.word};\n",
        "eqeqeq": lambda d: f"export default (a) => a {'==' if d.lead else '!='} '{d.word}';\n",
        "no-var": lambda d: "\n" * len(d.lead) + f"export var {d.word} = 1;\n",
        "syntax": lambda d: "\n" * len(d.lead) + f'const {d.word} = "{d.title};\n',
    },
)
HUGO = _tool(
    "hugo",
    "content/{}.md",
    {
        "hugo.toml": 'baseURL = "https://me.example/"\n',
        "layouts/single.html": "{{ .Title }}{{ .Content }}",
        "layouts/list.html": "{{ range .Pages }}{{ .Title }}{{ end }}",
    },
    {
        "no shortcode": lambda d: d.post(f"{{{{< {d.word} >}}}}"),
        "front matter": lambda d: d.post("Text.", f"title: {d.title}: {d.word}\n"),
        "open shortcode": lambda d: d.post(f"{{{{< highlight go >}}}}\n{d.word}"),
        "date": lambda d: d.post("Text.", more=f"date: {d.word} day\n"),
        "ref": lambda d: d.post(f'[A]({{{{< ref "{d.word}.md" >}}}})'),
    },
)
JEKYLL = _tool(
    "jekyll build --strict_front_matter",
    "{}.md",
    {"_config.yml": "title: Notes\n"},
    {
        "no tag": lambda d: d.post(f"{{% {d.word} %}}"),
        "open tag": lambda d: d.post(f"{{% if {d.word} %}}"),
        "no include": lambda d: d.post(f"{{% include {d.word}.html %}}"),
        "link": lambda d: d.post(f"[A]({{% link {d.word}.md %}})"),
        "front matter": lambda d: d.post("Text.", f"title: {d.title}: {d.word}\n"),
    },
)
PELICAN = _tool(
    "pelican --fatal errors",
    "content/{}.md",
    {"pelicanconf.py": 'PATH = "content"\nTIMEZONE = "UTC"\n'},
    {
        "no date": lambda d: f"Title: {d.title}\n\n{d.lead}Text.\n",
        "no title": lambda d: f"Date: 2020-01-02\n\n{d.lead}Text.\n",
        "bad date": lambda d: f"Title: {d.title}\nDate: {d.word}\n\nText.\n",
    },
)
RUFF = _tool(
    "ruff check --isolated --no-cache --select E,F .",
    "{}.py",
    {},
    {
        "F401": lambda d: f"import {d.word}\n",
        "F821": lambda d: f"print({d.word})\n",
        "syntax": lambda d: f'{d.word} = "{d.title}\n',
    },
)
ASTRO = _tool(
    "astro build",
    "src/blog/{}.mdx",
    {
        "astro.config.mjs": "import mdx from '@astrojs/mdx';\n"
        "export default {integrations: [mdx()]};\n",
        "src/content.config.js": "import {glob} from 'astro/loaders';\n"
        "import {defineCollection} from 'astro:content';\nimport {z} from 'astro/zod';\n"
        "const loader = glob({pattern: '**/*.mdx', base: './src/blog'});\n"
        "const schema = z.object({title: z.string(), tags: z.array(z.string()).optional()});\n"
        "export const collections = {blog: defineCollection({loader, schema})};\n",
        "src/pages/[...id].astro": "---\nimport {getCollection, render} from 'astro:content';\n"
        "export const getStaticPaths = async () => (await getCollection('blog'))\n"
        "  .map((post: any) => ({params: {id: post.id}, props: {post}}));\n"
        "const {Content} = await render((Astro.props as any).post);\n---\n<Content />\n",
    },
    {
        "no title": lambda d: d.post("Text.", f"about: {d.word}\n"),
        "tags": lambda d: d.post("Text.", more=f"tags: {d.word}\n"),
        "front matter": lambda d: d.post("Text.", f"title: {d.title}: {d.word}\n"),
        "no image": lambda d: d.post(f"![A](./{d.word}.png)"),
        "no component": lambda d: d.post(f"<{d.word.title()} />"),
        "open tag": lambda d: d.post(f"A <{d.word}> here."),
        "no variable": lambda d: d.post(f"A {{{d.word}}} here."),
    },
)
