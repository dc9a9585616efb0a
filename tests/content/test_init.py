import json

import pytest
import yaml
from harness.agent_models import AgentModel, Write
from harness.models import KEY, Model
from harness.sites import git, snapshot, write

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
            ".github/workflows/docs.yml": ("on: push\nrun: mkdocs gh-deploy"),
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
            "wrangler.toml": "",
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
    None: ({"package.json": "{broken"}, {"build": None}),
}


@pytest.mark.parametrize("generator", SITES)
def test_each_generator_with_its_tools_and_host(site, generator):
    files, wanted = SITES[generator]
    site.commit(files | {"content/index.md": None})
    found = site.gatepress("init", site.checkout, "--json").json
    assert found.items() >= (wanted | {"generator": generator}).items()
    assert bool(generator) != any("The generator" in each for each in found["unknown"])
    [workflow] = yaml.safe_load((site.project / "workflows.yaml").read_text())["workflows"].values()
    commands = [
        each["name"] for each in workflow.get("setup", []) + workflow["checks"] if "run" in each
    ]
    site.run = lambda *args: site.gatepress("run", "publish", "--json", *args)
    site.run("--dry-run", *(f"--skip={name}" for name in commands)).ended("dry_run")


@pytest.mark.parametrize(
    "files",
    [
        pytest.param(HUGO, marks=pytest.mark.needs("hugo")),
        pytest.param(
            {"mkdocs.yml": "site_name: A\n", "docs/posts/one.md": POST},
            marks=pytest.mark.needs("mkdocs"),
        ),
    ],
    ids=["hugo", "mkdocs"],
)
def test_from_init_to_a_published_draft(site, files):
    site.commit(files | {"content/index.md": None})
    site.project = site.checkout
    assert "run-workflow publish --dry-run" in site.gatepress("init", installed=True).out
    run = site.gatepress("run", "publish", "--dry-run", "--json").ended("dry_run")
    assert run.verification["build"] == "pass"
    site.commit({"_queue/two.md": NEW})
    run = site.gatepress("run", "publish", "--json").ended("success")
    assert set(run.verification.values()) == {"pass"}
    assert git(site.checkout, "status", "--porcelain") == ""


@pytest.mark.needs("hugo", "srt", "claude-agent-acp")
@pytest.mark.parametrize("drafter", ["agent", "llm"])
def test_a_starter_sends_a_refusal_back_and_publishes_the_post_once_approved(site, server, drafter):
    site.commit(HUGO | {"content/index.md": None})
    assert "jobs/post.md.j2" in site.gatepress("init", site.checkout, "--drafter", drafter).out
    head = "---\ntitle: Two\ndate: 2020-01-02\n---\n\n"
    drafts = [f"{head}I cannot help.\n", head + " ".join(f"Word{n}" for n in range(200)) + "\n"]
    if drafter == "llm":
        Model(server, *drafts)
    else:
        turns = [each for text in drafts for each in (Write("content/posts/two.md", text), "Done.")]
        AgentModel(server, *turns, root=lambda: next(site.root.glob("state/*/gatepress-*")))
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
    site.commit(HUGO)
    site.gatepress("init", site.checkout)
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
