import json
import os
import re
import shlex
import socket

import pytest
import yaml
from harness.agent_models import AgentModel, Write
from harness.models import KEY, Model
from harness.sites import git, script, snapshot, write

POST = "---\ntitle: One\ndate: 2020-01-01\n---\n\nThe first post of the site.\n"
NEW = (
    "---\ntitle: Two\ndate: 2020-01-02\ndraft: "
    "true\n---\n\nSomething else entirely, [see](../one/).\n"
)
HUGO = {
    "hugo.toml": 'baseURL = "https://blog.example/"\ntimeZone = "Asia/Seoul"\n',
    "layouts/single.html": "{{ .Content }}",
    "content/posts/one.md": POST,
}

RENDERS = """
import http.server, pathlib, re
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        pages = {f"/posts/{p.stem}": p.read_text() for p in pathlib.Path("posts").iterdir()}
        pages["/"] = " ".join(f"[more]({path})" for path in pages)
        self.send_response(200 if self.path in pages else 404)
        self.send_header("content-type", "text/html")
        self.end_headers()
        text = re.sub(r"title: (.*)", r"<title>\\1</title>", pages.get(self.path, ""))
        text = re.sub(r"\\[(\\w+)\\]\\((.*?)\\)", r'<a href="\\2">\\1</a>', text)
        self.wfile.write(text.encode())
http.server.HTTPServer(("127.0.0.1", %d), Page).serve_forever()
"""


def package(scripts, *needs, **keys):
    return json.dumps({"scripts": scripts, "devDependencies": dict.fromkeys(needs, "1")} | keys)


SITES = {
    "Jekyll": (
        {
            "_config.yml": ("url: https://a.example\n"),
            "Gemfile": "",
            "_posts/2020-01-01-a.md": POST,
            ".gitlab-ci.yml": "",
        },
        {
            "package_manager": "bundler",
            "build": ("bundle exec jekyll build"),
            "posts": "_posts",
            "host": "GitLab CI",
        },
    ),
    "Pelican": (
        {
            "pelicanconf.py": ("PATH = 'content'\n"),
            "requirements.txt": "Pelican\n",
            "content/blog/a.md": "Title: A\n",
        },
        {
            "package_manager": "pip",
            "build": (".venv/bin/pelican --fatal errors"),
            "posts": "content/blog",
            "host": None,
        },
    ),
    "MkDocs": (
        {
            "mkdocs.yml": "",
            "uv.lock": "",
            "docs/blog/posts/a.md": POST,
            ".github/workflows/docs.yml": "on: push\njobs: {a: {steps: [run: mkdocs gh-deploy]}}",
        },
        {
            "package_manager": "uv",
            "build": ("uv run mkdocs build"),
            "posts": "docs/blog/posts",
            "host": ("GitHub Pages, by Actions"),
        },
    ),
    "Eleventy": (
        {
            "package.json": package({}, "@11ty/eleventy"),
            "package-lock.json": "",
            "netlify.toml": "",
            "posts/a.md": POST,
        },
        {"package_manager": "npm", "build": "npx eleventy", "posts": "posts", "host": "Netlify"},
    ),
    "Astro": (
        {
            "web/astro.config.mjs": "",
            "web/pnpm-lock.yaml": "",
            "wrangler.toml": 'pages_build_output_dir = "dist"',
            "web/src/content/blog/a.mdx": POST,
            "web/package.json": package(
                {
                    "format": ("prettier --write ."),
                    "format:check": ("prettier --check ."),
                    "lint": "eslint .",
                    "build": "astro build",
                }
            ),
        },
        {
            "package_manager": "pnpm",
            "format": ("pnpm run format:check"),
            "lint": "pnpm run lint",
            "posts": "web/src/content/blog",
            "host": "Cloudflare Pages",
        },
    ),
    "Next.js": (
        {
            "package.json": package(
                {"lint": ("next lint --fix"), "build": "next build"},
                "next",
                packageManager="yarn@4.1.0",
            ),
            "vercel.json": "",
            "data/{{ a }} #1/blog/a.mdx": POST,
        },
        {"package_manager": "yarn", "lint": None, "build": "yarn run build", "host": "Vercel"},
    ),
    "Zola": (
        {"config.toml": 'base_url = "https://a.example"', "content/blog/a.md": POST},
        {"build": "zola build", "posts": "content/blog", "url": "https://a.example/"},
    ),
    "Docusaurus": (
        {
            "website/docusaurus.config.ts": "url: 'https://a.example',\nbaseUrl: '/b/',\n",
            "website/package.json": package({"build": "docusaurus build"}),
            "website/blog/2020-01-01-a/index.md": POST,
        },
        {"posts": "website/blog", "output": "website/build", "url": "https://a.example/b/"},
    ),
    "Quarto": (
        {"_quarto.yml": "project:\n  output-dir: docs\n", "posts/a/index.qmd": POST},
        {"build": "quarto render", "posts": "posts", "output": "docs"},
    ),
    None: ({"package.json": "{broken"}, {"build": None}),
}


@pytest.mark.parametrize("generator", SITES)
def test_each_generator_with_its_tools_and_host(site, generator):
    files, wanted = SITES[generator]
    site.commit(files | {"content/index.md": None})
    found = site.gatepress("init", site.checkout, "--json", "--no-build").json
    assert found.items() >= (wanted | {"generator": generator}).items()
    assert bool(generator) != any("The generator" in each for each in found["unknown"])
    [workflow] = yaml.safe_load((site.project / "workflows.yaml").read_text())["workflows"].values()
    commands = [
        each["name"]
        for each in workflow.get("setup", []) + workflow["checks"]
        if "run" in each or each["name"] == "built"
    ]
    site.run = lambda *args: site.gatepress("run", "publish", "--json", *args)
    site.run("--dry-run", *(f"--skip={name}" for name in commands)).ended("dry_run")


def workflow_of(site):
    return yaml.safe_load((site.project / "workflows.yaml").read_text())["workflows"]["publish"]


def examined(site, files, **options):
    site.commit(files | {"content/index.md": None})
    return site.gatepress("init", site.checkout, "--json", "--no-build", **options).json


FOLDERS = {
    "content/en/posts": HUGO
    | {"content/posts/one.md": "x"}
    | {f"content/{language}/posts/{n}.md": POST for language in ("de", "en") for n in "ab"},
    "content/articles": {
        "pelicanconf.py": "",
        "content/articles/a.rst": "One\n###\n\n:date: 2020-01-01\n\nText.\n",
        **{f"content/pages/{n}.md": "Title: A\n" for n in "abc"},
    },
    "docs/blog/posts": {
        "mkdocs.yml": "",
        "docs/blog/posts/a.md": "---\ndate:\n  created: 2020-01-01\n---\n# A\n",
        **{f"docs/guide/{n}.md": "# A\n" for n in "abcde"},
    },
}


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_folder_is_that_of_the_posts_and_not_of_other_pages(site, folder):
    assert examined(site, FOLDERS[folder])["posts"] == folder


def test_a_monorepo_installs_at_its_root_and_names_its_other_sites(site):
    files = {"package.json": "{}", "pnpm-lock.yaml": "", "pnpm-workspace.yaml": ""}
    files |= {"apps/docs/mkdocs.yml": "", "apps/web/package.json": package({}, "astro")}
    found = examined(
        site, files | {"apps/web/src/content/blog/a.md": POST.replace("date", "pubDate")}
    )
    assert (found["output"], found["date_key"]) == ("apps/web/dist", "pubDate")
    assert any("apps/docs (MkDocs)" in each for each in found["unknown"])
    [install] = workflow_of(site)["setup"]
    assert ("cwd" in install, "pnpm-lock.yaml" in install["cache"]) == (False, True)


def test_the_gate_awaits_the_workflow_that_deploys(site):
    git(site.checkout, "remote", "set-url", "--push", "origin", site.remote)
    git(site.checkout, "remote", "set-url", "origin", "https://github.com/me/blog.git")
    deploys = "jobs: {a: {steps: [{uses: actions/deploy-pages@v4}]}}"
    flows = {
        "a-test": "on: push\njobs: {a: {steps: [{run: hugo}, {run: 'true # make deploy'}]}}",
        "b-preview": f"on: pull_request\n{deploys}",
        "c-release": f"on: {{push: {{tags: [v*]}}}}\n{deploys}",
        "d-staging": f"on: {{push: {{branches: [next]}}}}\n{deploys}",
        "d-others": f"on: {{push: {{branches-ignore: [main]}}}}\n{deploys}",
        "d-rest": f"on: {{push: {{branches: ['**', '!main']}}}}\n{deploys}",
        "d-api": f"on: {{push: {{paths: ['worker/**']}}}}\n{deploys}",
        "d-code": f"on: {{push: {{paths-ignore: ['**.md']}}}}\n{deploys}",
        "e-site": f"on: {{push: {{branches: [main], paths: ['content/**']}}}}\n{deploys}",
    }
    examined(site, HUGO | {f".github/workflows/{name}.yml": text for name, text in flows.items()})
    assert workflow_of(site)["deploy"].items() >= {"workflow": "e-site.yml", "job": "a"}.items()


@pytest.mark.parametrize(("other", "threshold"), [(POST + "And more.", 0.95), (NEW, None)])
def test_a_site_whose_posts_follow_a_form_may_have_more_of_them(site, other, threshold):
    examined(site, HUGO | {"content/posts/two.md": other})
    [check] = [each for each in workflow_of(site)["checks"] if each["name"] == "duplicate"]
    assert check.get("threshold") == threshold


def test_a_worker_is_not_taken_for_pages(site):
    found = examined(
        site, HUGO | {"wrangler.toml": 'name = "blog"\n[assets]\ndirectory = "public"\n'}
    )
    assert found["host"] == "Cloudflare Workers"
    assert "Workers Builds: blog" in (site.project / "workflows.yaml").read_text()


@pytest.mark.parametrize(("own", "zone"), [(True, "Asia/Seoul"), (False, "America/Lima")])
def test_the_time_zone_is_the_sites_or_else_the_machines(site, own, zone):
    files = HUGO if own else HUGO | {"hugo.toml": ""}
    assert examined(site, files, env={"TZ": "America/Lima"})["timezone"] == zone


@pytest.mark.needs("hugo")
def test_the_build_corrects_what_the_settings_suggest(site):
    build = package({"build": "hugo -d www -b https://real.example/b/", "lint": "exit 1"})
    files = {f"content/blog/{n}.md": POST.replace("date", "draft: true\ndate") for n in "abc"}
    files |= {
        f"content/blog/{n}.md": files[f"content/blog/{n}.md"].replace("first", n * 9) for n in "abc"
    }
    files |= {"package.json": build, "layouts/list.html": "Home", "content/index.md": None}
    site.commit(HUGO | files)
    # Only what `init` asks of it, since the real one would need a registry.
    npm = 'test "$1" = install || eval "$(python -c "$READ" "$2")"'
    read = "import json, sys; print(json.load(open('package.json'))['scripts'][sys.argv[1]])"
    folder = script(site.root / "bin/npm", f"READ={shlex.quote(read)}\n{npm}").parent
    env = {"PATH": f"{folder}:{os.environ['PATH']}"}
    found = site.gatepress("init", site.checkout, "--json", env=env).json
    learned = [found[key] for key in ("proved", "posts", "output", "url")]
    assert learned == [True, "content/posts", "www", "https://real.example/b/"], found
    assert any("Why `lint` fails" in each for each in found["unknown"])


@pytest.mark.needs("hugo")
def test_a_build_that_fails_is_said_and_the_file_is_written(site):
    site.commit(HUGO | {"layouts/single.html": "{{ .Nothing }}", "content/index.md": None})
    done = site.gatepress("init", site.checkout)
    assert "It is not proved, since build failed" in done.out
    assert site.gatepress("validate").code == 0


@pytest.mark.needs("hugo")
def test_the_message_is_one_that_the_sites_hook_accepts(site):
    site.commit(HUGO | {"content/index.md": None, "hugo.toml": ""})
    site.hook("commit-msg", "head -n1 \"$1\" | grep -Eq '^(feat|chore): [a-z]'")
    assert site.gatepress("init", site.checkout, "--json").json["proved"]
    site.commit({"_queue/two.md": NEW}, "chore: queue a post")
    site.gatepress("run", "publish", "--json").ended("success")
    assert site.subjects[0] == "chore: publish two"


@pytest.mark.needs("wget")
def test_a_site_that_a_server_renders_is_crawled_once_the_comment_is_removed(site):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    scripts = package({"build": "true", "start": "python app.py"}, "next")
    site.commit({"package.json": scripts, "posts/one.md": POST, "app.py": RENDERS % port})
    site.gatepress("init", site.checkout, "--no-build")
    file = site.project / "workflows.yaml"
    text = re.sub(r"(?m)^      # (- name: crawl|  |- \{name: built)", r"      \1", file.read_text())
    text = text.replace("npm run start", "python app.py").replace(":3000", f":{port}")
    file.write_text(re.sub("run: npm [^,}]*", "run: 'true'", text))
    site.commit({"_queue/two.md": NEW.replace("../one/", "one")})
    run = site.gatepress("run", "publish", "--dry-run", "--json").ended("dry_run")
    assert run.evidence("built")["pages"][0]["url"] == "https://example.com/posts/two"
    site.commit({"_queue/two.md": NEW})
    site.gatepress("run", "publish", "--dry-run", "--json", "--skip=links").failed_at("built")


@pytest.mark.needs("hugo", "srt", "claude-agent-acp")
@pytest.mark.parametrize("drafter", ["agent", "llm"])
def test_a_starter_sends_a_stub_back_and_publishes_the_post_once_approved(site, server, drafter):
    site.commit(HUGO | {"content/index.md": None, "hugo.toml": ""})
    assert "jobs/post.md.j2" in site.gatepress("init", site.checkout, "--drafter", drafter).out
    head = "---\ntitle: Two\ndate: 2020-01-02\n---\n\n"
    drafts = [f"{head}Nothing today.\n", head + " ".join(f"Word{n}" for n in range(200)) + "\n"]
    if drafter == "llm":
        Model(server, *drafts)
    else:
        turns = [each for text in drafts for each in (Write("content/posts/two.md", text), "Done.")]
        AgentModel(server, *turns, root=lambda: next(site.root.glob("state/site-*/gatepress-*")))
    file, uses = site.project / "workflows.yaml", f"        uses: {drafter}\n"
    url = server.url + "/v1" * (drafter == "llm")
    file.write_text(file.read_text().replace(uses, f"{uses}        base_url: {url}\n"))
    site.env |= {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
    run = site.gatepress("run", "publish", "--json").ended("waiting", 4)
    assert (run.results("shape"), run.evidence("build")["sandbox"]) == (["fail", "pass"], True)
    run = site.gatepress("approve", "last", "--json").ended("success")
    assert "Word199" in site.published(run.trace["scope"]["files"][0])


@pytest.mark.parametrize("drafter", ["agent", "llm"])
def test_a_starter_takes_a_folders_name_as_text_and_keeps_a_prompt_that_is_there(site, drafter):
    site.commit({"{{ a }}: b/posts/one.md": POST, "content/index.md": None})
    site.gatepress("init", site.checkout, "--drafter", drafter)
    assert site.gatepress("validate").code == 0
    write(site.project, {"jobs/post.md.j2": "Mine"})
    site.gatepress("init", site.checkout, "--drafter", drafter, "-f", "other.yaml")
    assert (site.project / "jobs/post.md.j2").read_text() == "Mine"


def test_the_commented_lines_work_once_uncommented(site):
    site.commit(HUGO | {"hugo.toml": ""})
    site.gatepress("init", site.checkout, "--no-build")
    text = (site.project / "workflows.yaml").read_text()
    for start in ("schedule:", "deploy:", "probes:", "  "):
        text = text.replace(f"    # {start}", f"    {start}")
    write(site.project, {"workflows.yaml": text})
    assert yaml.safe_load(text)["workflows"]["publish"].keys() >= {"schedule", "deploy", "probes"}
    assert site.gatepress("validate").code == 0


def test_nothing_is_overwritten_or_changed(site):
    write(site.project, {"workflows.yaml": "mine", "jobs/a": "mine"})
    before = snapshot(site.checkout)
    done = site.gatepress("init", site.checkout)
    assert (done.code, "overwrites nothing" in done.err) == (2, True)
    assert site.gatepress("init", site.checkout, "-f", "other.yaml").code == 0
    assert [(site.project / name).read_text() for name in ("workflows.yaml", "jobs/a")] == [
        "mine"
    ] * 2
    assert snapshot(site.checkout) == before


def test_a_folder_that_is_no_checkout_is_refused(site):
    for folder in (".", "nowhere"):
        assert (site.gatepress("init", folder).code, list(site.project.iterdir())) == (2, [])
