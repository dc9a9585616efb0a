"""One secret, given to every kind and echoed by everything that they talk to."""

import base64
import html
import json
import re
import shutil
import zlib
from contextlib import ExitStack, suppress
from urllib.parse import quote

import pytest
from harness import services
from harness.agents import agent
from harness.feeds import item, rss
from harness.forges import GitHub, GitLab
from harness.hosts import HTML, Reply, Server, data, page
from harness.models import completion
from harness.serving import Served
from harness.sites import POST, PROSE, WRITE_POST, step, write

from gatepress.kinds import registry

# Each half is sought by itself and in any case, so a secret that is cut or lowered is found too.
HALVES = ("c0ffee5eed71Zq", "Wk9Fh8Lm2Vx4Rt")
SECRET = "/+&=".join(HALVES)
IN_URL, IN_BASE64 = quote(SECRET, safe=""), base64.b64encode(SECRET.encode()).decode()
ECHO = f"{SECRET} or {IN_URL} or {IN_BASE64}"
GIVEN = {"secrets": ["KEY"]}
SAY = 'echo "$KEY"; printf %s "$KEY" | base64 >&2; echo "https://me:$KEY@host.example/"'
ACCOUNT = (
    """printf '{"reason": "%s", "sources": ["%s"], "decisions": ["%s"], "skills": ["%s"], """
    """"usage": {"%s": 1}, "artifacts": ["public/notes"]}' "$KEY" "$KEY" "$KEY" "$KEY" "$KEY" """
    '> "$GATEPRESS_OUTPUT"; mkdir -p public; echo "$KEY" | tee public/notes > public/index.html'
)


def traces_in(content):
    """What of the secret is there: raw, URL-encoded (which leaves the halves) or in base64."""
    content = content if isinstance(content, bytes) else content.encode()
    forms = [half[:12].encode() for half in HALVES]
    forms += [base64.b64encode(SECRET[skip:][:12].encode()) for skip in range(3)]
    found = re.finditer(b"|".join(map(re.escape, forms)), content, re.IGNORECASE)
    return [content[max(each.start() - 120, 0) : each.end() + 30] for each in found][:3]


def assert_clean(places):
    assert {place: found for place, each in places.items() if (found := traces_in(each))} == {}


def files_in(folder):
    """With their names, and without the site's own files in a worktree or a clone."""
    own = (
        path
        for path in folder.rglob("*")
        if not any(re.match("(gatepress|clone)-", part) for part in path.relative_to(folder).parts)
    )
    return {str(path): bytes(path) + path.read_bytes() for path in own if path.is_file()}


def with_inflated(content):
    """git compresses each object, which would hide the secret from a plain search."""
    pieces = [content]
    for start in re.finditer(b"\x78[\x01\x5e\x9c\xda]", content):
        with suppress(zlib.error):
            pieces.append(zlib.decompressobj().decompress(content[start.start() :]))
    return b"\n".join(pieces)


def echoing(reply):
    reply.headers = reply.headers | dict.fromkeys(("etag", "x-cache", "server"), SECRET)
    return reply


TROUBLES = {
    "refused": lambda _: data({"message": ECHO, "error": {"message": ECHO}}, 401),
    "malformed": lambda _: Reply(
        f"<{ECHO}", headers={"content-type": f"application/json; {SECRET}"}
    ),
    # Whoever keeps only the start of this body cuts the secret in two.
    "padded": lambda _: Reply("".join(SECRET.rjust(n) for n in (214, 300, 500, 1000)), 404),
    "sent away": lambda _: Reply("", 302, HTML | {"location": f"gone://x/{IN_URL}"}),
}


class World:
    """Stand-ins for all that a run talks to. With a `trouble`, that is their every answer."""

    def __init__(self, site, stack):
        self.site, self.trouble = site, None
        self.web, self.listener = (stack.enter_context(Server()) for _ in "12")
        self.services = [each(site, stack.enter_context(Server())) for each in services.SERVICES]
        for service in self.services:
            service.auth = (service.auth[0], service.auth[1].replace(services.TOKEN, SECRET))
            service.blame = ECHO
            service.server.routes["*"] = self._spoiled(service.server.routes["*"])
        self.web.routes["*"] = self._spoiled(self._answer)
        self.listener.routes = {"/v1/traces": Reply(""), "*": self._spoiled(lambda _: Reply("OK"))}
        self.env = {
            "KEY": SECRET,
            "CHAT": f"{self.listener.url.replace('http', 'json')}/chat",
            "MONITOR": f"{self.listener.url}/ping",
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.listener.url,
        }
        write(site.project, {"prompt.j2": "Use {{ env.KEY }}", "note.j2": "# Notes on tides\n"})
        write(site.project, {"told.j2": "{{ trace | tojson }} {{ steps | tojson | upper }}"})

    def _spoiled(self, answer):
        def reply(request):
            found = (self.trouble or answer)(request)
            found.body = found.body.replace(services.LINK, f"{services.LINK}?key={IN_URL}")
            return echoing(found)

        return reply

    def _answer(self, request):
        if request.path.startswith("/moved"):
            return Reply("", 302, {"location": f"/page?again={IN_URL}"})
        story = item(1, title=ECHO, link=f"https://news.example/?key={IN_URL}", guid=SECRET)
        return {
            "/data": data({SECRET: ECHO}),
            "/feed": rss(story),
            "/api/v1/statuses": data({"id": "1", "url": f"https://toot.example/?{IN_URL}"}),
            "/xrpc/com.atproto.server.createSession": data(
                {"did": "did:plc:a", "handle": "notes.example", "accessJwt": "j.w.t"}
            ),
            "/api/v1/apps/verify_credentials": data({"name": ECHO}),
            "/xrpc/com.atproto.repo.createRecord": data({"uri": ECHO}),
            "/version": Reply(f"{self.site.tip} {ECHO}"),
            "/v1/chat/completions": completion(json.dumps({"verdict": "pass", "reasons": [ECHO]})),
        }.get(request.path.partition("?")[0], page(html.escape(ECHO), html.escape(SECRET)))

    def steps(self, *, failing=False, browser=False):
        """Every kind. When `failing`, those that talk to nobody are given the secret to trip on."""

        def asking(path, **keys):
            url = f"{self.web.url}{path}?key={{{{ env.KEY | urlencode }}}}"
            return {"url": url, "headers": {"x-key": "{{ env.KEY }}"}, **keys}

        def tripping(right, wrong="{{ env.KEY }}"):
            return wrong if failing else right

        command = {"run": f"{SAY}; {ACCOUNT}; exit {int(failing)}"}
        model = {"provider": "openai", "base_url": f"{self.web.url}/v1", "model": "writer"}
        model |= {"key_env": "KEY"}
        post = {"posts": [tripping(POST, "content/index.md")]}
        folder = tripping("content", "../{{ env.KEY }}")
        turn = f"key = os.environ['KEY']; sh({SAY!r}); call('read', key, dict(path=key))"
        turn += "; error = dict(code=1, message=key)" * failing
        drafter = agent(self.site, turn, prompt="prompt.j2", on_empty="continue")
        social = {"api_url": self.web.url, "text": "New"}
        probes = ("page", "browser") if browser else ("page",)
        kinds = {
            "setup": [("command", command | {"cache": [".gitignore"]})],
            "draft": [
                ("command", command),
                ("series", {"pattern": f"{folder}/day{{n}}.md"}),
                ("template", {"template": "note.j2", "to": f"{folder}/note.md", "overwrite": True}),
                ("history", {"workflows": ["post"], "since": tripping("1h")}),
                ("queue", {"from": "content/drafts/*.md", "to": folder}),
                ("fetch", asking("/data")),
                ("feed", {"urls": [asking("/feed")["url"]]}),
                ("llm", model | {"prompt": "prompt.j2"}),
                ("agent", {key: each for key, each in drafter.items() if key != "name"}),
            ],
            "checks": [
                ("command", command),
                ("changes", {"only": [tripping("content/**")]}),
                ("output", {"path": "public/notes", "contains": ["{{ env.KEY }}"]}),
                ("site", {"dir": tripping("public"), "url": asking("/")["url"], "posts": ["none"]}),
                ("front_matter", post | {"required": tripping([], ["{{ env.KEY }}"])}),
                ("links", post | {"external": True}),
                ("visual", post | tripping({}, {"cover": "{{ env.KEY }}", "require_cover": True})),
                ("duplicate", post | tripping({}, {"against": ["../{{ env.KEY }}"]})),
                ("llm_review", model | {"rubric": "It never says {{ env.KEY }}"}),
            ],
            "deploy": [
                ("command", command),
                ("version_url", asking("/version")),
                *((each.uses, each.step(token_env="KEY")) for each in self.services),
            ],
            "probes": [
                ("command", command),
                *((uses, asking("/moved", title="{{ env.KEY }}")) for uses in probes),
            ],
            "announce": [
                ("command", command),
                ("mastodon", social | {"token_env": "KEY"}),
                ("bluesky", social | {"handle": "notes.example", "password_env": "KEY"}),
                ("apprise", {"url_env": "CHAT", "text": "New"}),
                ("webhook", asking("/hook", json={"text": "New"})),
                (
                    "indexnow",
                    {"api_url": asking("/now")["url"], "urls": [self.web.url], "key": "k" * 8},
                ),
            ],
        }
        hurried = {"timeout": "200ms", "interval": "1s"} if failing else {}
        made = {
            phase: [
                {"name": f"{phase}_{uses}_{number}", "uses": uses, "optional": True}
                | GIVEN
                | options
                | (hurried if phase in registry.AFTER_PUSH and uses != "command" else {})
                for number, (uses, options) in enumerate(each)
            ]
            for phase, each in kinds.items()
        }
        made["draft"].insert(0, step("write", f'{WRITE_POST}; echo "$GATEPRESS_RUN_ID" >> {POST}'))
        if failing:
            made["draft"].insert(1, step("edit", "echo 'One more line.' >> content/index.md"))
            made["probes"].append(step("last", f"{SAY}; echo {'x' * 170} $KEY; false", **GIVEN))
        outcomes = ["success", "failed"]
        return made | {
            "commit": {"paths": ["content/**"]},
            "notify": [
                {"url_env": "CHAT", "on": outcomes},
                {"url_env": "CHAT", "on": outcomes, "template": "told.j2"},
            ],
            "ping": {"url_env": "MONITOR"},
        }

    def heard(self):
        sent = self.listener.requests
        assert {each.path.split("/")[1] for each in sent} == {"chat", "ping", "v1"}
        return {
            f"{n} {r.path}": f"{r.path} {r.headers}".encode() + r.body for n, r in enumerate(sent)
        }


@pytest.fixture
def world(site):
    # The owner's own page holds the secret too, for the checks of posts to quote.
    home = f"---\ndate: {SECRET}\n---\n[a](/gone?{IN_URL}) ![b](/{IN_URL}.png)\n\n{PROSE}\n"
    queued = "---\ntitle: Tides\n---\nThe tide tables for March.\n"
    site.commit({"content/index.md": home, "content/drafts/tides.md": queued})
    with ExitStack() as stack:
        yield World(site, stack)


def everywhere(machine, run):
    """All that a run printed and left, and all that is made of it later, with no secret at hand."""
    run_id, root = run.trace["run_id"], machine.root / "shown"
    root.mkdir(exist_ok=True)
    places = {"stdout": run.out, "stderr": run.err}
    for args in (
        ("show", run_id),
        ("show", run_id, "--html", root / "run.html"),
        ("show", run_id, "--export", root / run_id),
        ("logs", run_id),
        ("verify", run_id),
        ("list",),
        ("stats",),
        ("lessons",),
    ):
        done = machine.gatepress(*args)
        assert done.code == 0, done
        places[str(args)] = done.out + done.err
    for folder in (root, machine.project, machine.root / "state"):
        places |= files_in(folder)
    return places


def served(site, run):
    web, run_id = Served(site), run.trace["run_id"]
    paths = ["/", "/workflows/post", "/metrics", "/api/workflows", "/api/runs"]
    paths += [f"/runs/{run_id}", f"/api/runs/{run_id}", f"/api/runs/{run_id}/events"]
    paths += [f"/runs/{run_id}/artifacts/{each.name}" for each in run.folder.glob("artifacts/*")]
    answers = {path: web.get(path) for path in paths}
    assert {each.status for each in answers.values()} == {200}
    return {path: str(each.headers).encode() + each.body for path, each in answers.items()}


def kinds_that_did_not(result, run):
    ours = [each for each in run.trace["steps"] if re.search(r"_\d+$", each["name"])]
    if run.outcome == "failed":
        ours = [each for each in ours if each["phase"] != "announce"]
    assert ours
    return {each["name"]: each["state_change"] for each in ours if each["result"] != result}


def test_the_search_finds_each_form():
    wrapped = (base64.b64encode(f"{start}{SECRET}".encode()) for start in ("", "a", "ab"))
    assert all(map(traces_in, (SECRET, IN_URL, SECRET.lower()[:12], SECRET[-14:], *wrapped)))
    assert traces_in(with_inflated(b"PACK" + zlib.compress(SECRET.encode() * 9) + b"more"))


def test_no_kind_is_left_out(world):
    steps = world.steps(browser=True)
    used = {(phase, each.get("uses")) for phase in registry.PHASES for each in steps[phase]}
    for name, phases, _ in registry.everything():
        assert used & {(phase, name) for phase in phases}, name


def test_when_every_kind_passes(site, world):
    site.workflow(**world.steps(browser=bool(shutil.which("chromium"))))
    run = site.run("--junit", "junit.xml", env=world.env).ended("success")
    assert kinds_that_did_not("pass", run) == {}
    assert "***KEY***" in run.out
    places = files_in(site.project) | files_in(site.root / "state")
    assert_clean(places | {"printed": run.out + run.err} | world.heard())


@pytest.mark.parametrize("trouble", TROUBLES)
def test_when_every_kind_fails(site, world, trouble):
    world.trouble, thorough = TROUBLES[trouble], trouble == "refused"
    site.workflow(**world.steps(failing=True, browser=thorough and bool(shutil.which("chromium"))))
    run = site.run("--junit", "junit.xml", env=world.env).failed_at("last", 3)
    assert kinds_that_did_not("warn", run) == {}
    places = everywhere(site, run) | served(site, run) if thorough else files_in(site.project)
    assert_clean(places | {"printed": run.out + run.err} | world.heard())


@pytest.mark.parametrize("trouble", TROUBLES)
def test_when_every_announcement_fails(site, world, trouble):
    world.trouble, steps = TROUBLES[trouble], world.steps(failing=True)["announce"]
    run = site.workflow(probes=[step("seen", "true")], announce=steps).run(env=world.env)
    assert "skipped" not in [run.results(each["name"])[-1] for each in steps]
    assert_clean(files_in(site.project) | {"printed": run.ended("success").out + run.err})


def test_when_every_deploy_fails_and_says_why(site, world):
    for service in world.services:
        service.ours = [service.failed[0]]
    world.web.routes["/version"] = Reply(SECRET)
    run = site.workflow(deploy=world.steps(failing=True)["deploy"]).run(env=world.env)
    assert kinds_that_did_not("warn", run) == {}
    assert_clean(files_in(site.project) | {"printed": run.out + run.err})


@pytest.mark.parametrize("forge", [GitHub, GitLab])
def test_in_a_pull_request(site, server, forge):
    forge = forge(site, server)
    forge.token = SECRET
    checks = [
        step("argument", ["echo", "{{ env.KEY }}"], **GIVEN),
        {"name": "page", "uses": "output", "path": "{{ env.KEY }}", "optional": True} | GIVEN,
    ]
    site.workflow(intent=f"Use {SECRET}", checks=checks, commit=forge.commit(token_env="KEY"))
    run = site.run(env={"KEY": SECRET}).ended("waiting", 4)
    assert "***KEY***" in forge.requests[0]["body"]
    sent = {"sent": "".join(f"{each.path}{each.body}" for each in server.requests)}
    assert_clean(sent | files_in(site.project / "traces") | {"printed": run.out + run.err})


def test_in_a_cluster(cluster, world):
    world.trouble = TROUBLES["refused"]
    steps = world.steps(failing=True)
    cluster.workflow(**steps | {"deploy": steps["deploy"][:3]})  # Any service is stored alike.
    with cluster.worker("w", **world.env) as worker:
        run = cluster.machine("laptop").run().failed_at("last", 3)
    stored = cluster.database.everything()
    assert b"***KEY***" in stored
    places = {"tables": with_inflated(stored), "said": f"{worker.log}{run.out}{run.err}"}
    assert_clean(places | files_in(cluster.site.root / "machines") | world.heard())


@pytest.mark.parametrize(
    "leak",
    [
        f'echo "$KEY" > {POST}',
        "printf '\\0%s' \"$KEY\" > content/a.bin",
        'mkdir -p "content/$KEY"; echo x > "content/$KEY/a.md"',
    ],
)
def test_in_a_draft(cluster, leak):
    machine = cluster.workflow(draft=[step("write", leak, **GIVEN)]).machine("one")
    run = machine.run(env={"KEY": SECRET}).failed_at("secrets")
    places = {"tables": with_inflated(cluster.database.everything()), "printed": run.out + run.err}
    assert_clean(places | files_in(cluster.site.root / "machines"))
