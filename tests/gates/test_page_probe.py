import pytest
from harness.hosts import Reply, Server, page
from harness.sites import POST, PROSE, step, write

QUICK = {"timeout": "700ms", "interval": "50ms"}


def probe(server, **options):
    return {"name": "page", "url": f"{server.url}/post", **options}


def watch(site, server, *replies, **options):
    server.routes["/post"] = list(replies)
    return site.workflows(post={"probes": [probe(server, **options)]}).run()


def test_a_page_that_passes_leaves_its_evidence(site, server):
    final = page("<article>Hello <b>wor</b>ld</article>", "Day 14 | Blog")
    final.headers = final.headers | {"age": "3", "x-cache": "HIT"}
    server.routes["/post/"] = final
    moved = Reply("", 308, {"location": "/post/"})
    options = {"title": "Day 14", "contains": ["Hello world"], "absent": ["Draft"]}
    run = watch(
        site, server, Reply("", 404), moved, selector="article b", interval="9ms", **options
    )
    evidence = run.ended("success").evidence("page")
    assert (evidence["final_url"], evidence["status"]) == (f"{server.url}/post/", 200)
    assert evidence["title"] == "Day 14 | Blog"
    assert evidence["cache"] == {"age": "3", "x-cache": "HIT"}
    assert evidence["answers"] == {"404": 1, "200": 1}
    assert [(each["expected"], each["found"]) for each in evidence["assertions"]] == [
        (200, 200),
        ("Day 14", "Day 14 | Blog"),
        ("Hello world", True),
        ("Draft", False),
        ("article b", 1),
    ]
    assert (run.folder / evidence["body"]).read_text() == final.body
    [url] = [each for each in run.trace["artifacts"] if each["kind"] == "url"]
    assert (url["verification_status"], url["safe_to_share"]) == ("verified", True)


@pytest.mark.parametrize(
    ("reply", "options", "result", "named"),
    [
        (Reply("", 404), {}, "fail", "answered 404, not 200"),
        (page("", "Day 14"), {"title": "Day 1"}, "fail", 'has the title "Day 14"'),
        (page("<script>Hello</script>"), {"contains": "Hello"}, "fail", "does not show"),
        (page("Error 500"), {"absent": "Error"}, "fail", 'shows "Error"'),
        (page(""), {"selector": "article"}, "fail", "no element"),
        (Reply("", 503), {}, "inconclusive", "answered 503"),
        (Reply("", 403), {}, "inconclusive", "blocked"),
        (Reply("", 200, {"cf-mitigated": "challenge"}), {}, "inconclusive", "Cloudflare"),
        (Reply("", 302, {"location": "/post"}), {}, "inconclusive", "10 redirects"),
    ],
)
def test_wrong_pages_fail_and_unseen_ones_are_inconclusive(
    site, server, reply, options, result, named
):
    run = watch(site, server, reply, **options, **QUICK).failed_at("page")
    assert run.verification["page"] == result
    assert named in run.failure["message"]


def test_a_host_that_is_down_is_inconclusive(site):
    with Server() as gone:
        pass
    run = watch(site, gone, **QUICK).failed_at("page")
    assert (run.verification["page"], run.classes[0]) == ("inconclusive", "external_service")


def test_a_host_that_turns_libraries_away_lets_us_in(site, server):
    def picky(request):
        agent = request.headers["user-agent"].lower()
        browser = agent.startswith("mozilla/") and "text/html" in request.headers["accept"]
        return page("") if browser and "python" not in agent else Reply("error code: 1010", 403)

    watch(site, server, picky, **QUICK).ended("success")


def test_another_status_can_be_expected(site, server):
    watch(site, server, Reply("Gone", 410), status=410).ended("success")


def test_a_page_read_with_a_token_is_not_safe_to_share(site, server):
    run = watch(site, server, page(""), headers={"x-bypass": "abc"}).ended("success")
    assert server.requests[0].headers["x-bypass"] == "abc"
    assert not any(artifact["safe_to_share"] for artifact in run.trace["artifacts"])


def test_each_post_is_probed_at_its_own_encoded_url(site, server):
    server.routes["*"] = page("")
    each = probe(server, url=server.url + "/{{ item.title }}/", for_each="run.posts")
    draft = step("write", "echo '# C# or F#?' > content/a.md; echo '# 하루' > content/b.md")
    site.workflow(draft=[draft], probes=[each]).run().ended("success")
    assert server.paths == ["/C%23%20or%20F%23%3F/", "/%ED%95%98%EB%A3%A8/"]


@pytest.mark.parametrize(("served", "result"), [("", "fail"), ("It&rsquo;s twelve now.", "pass")])
def test_fresh_tells_an_edit_from_the_old_copy(site, server, served, result):
    site.commit({POST: f"# A new post\n\n{PROSE}\n"})
    server.routes["/post"] = page(f"<h1>A new post</h1><p>{PROSE}<p>{served}")
    site.workflow(
        draft=[step("edit", f'echo "It\'s *twelve* now." >> {POST}')],
        probes=[probe(server, title="A new post", fresh=True, **QUICK)],
    )
    run = site.run()
    assert (run.verification["page"], run.code) == (result, 0 if served else 3)


@pytest.mark.parametrize(
    "files",
    [
        {POST: f"---\ntags: [new words here]\n---\n{PROSE}\n"},
        {POST: f"**{PROSE}**\n"},
        {"content/data.json": '{"text": "Words in a data file."}\n'},
    ],
)
def test_fresh_without_new_prose_is_inconclusive(site, server, files):
    site.commit({POST: f"{PROSE}\n"})
    write(site.root / "draft", files)
    server.routes["/post"] = page(PROSE)
    site.workflow(
        draft=[step("edit", f"cp -R {site.root}/draft/. .")], probes=[probe(server, fresh=True)]
    )
    assert site.run().failed_at("page", 3).verification["page"] == "inconclusive"


def test_a_moved_file_is_wholly_new(site, server):
    site.commit({"content/queue.md": f"{PROSE}\n"})
    server.routes["/post"] = page(PROSE)
    site.workflow(
        draft=[step("move", f"mv content/queue.md {POST}")],
        commit={"paths": ["content/**"], "allow": ["add", "delete"]},
        probes=[probe(server, fresh=True)],
    )
    site.run().ended("success")


@pytest.mark.parametrize(("fresh", "result"), [(True, "pass"), ("content/b.md", "fail")])
def test_fresh_can_name_one_of_several_files(site, server, fresh, result):
    server.routes["/post"] = page("All about apples")
    write_both = "echo All about apples > content/a.md; echo All about bees > content/b.md"
    site.workflow(draft=[step("write", write_both)], probes=[probe(server, fresh=fresh, **QUICK)])
    assert site.run().verification["page"] == result


@pytest.mark.parametrize("index_line", ["- [A new post](post)", "- Home"])
def test_an_index_update_does_not_make_an_old_copy_fresh(site, server, index_line):
    site.commit({POST: f"---\ntitle: A new post\n---\n{PROSE}\n", "content/list.md": "Posts\n"})
    server.routes["/post"] = page(f"<nav>Home</nav><h1>A new post</h1><p>{PROSE}")
    edit = f"echo Twelve now. >> {POST}; echo '{index_line}' >> content/list.md"
    site.workflow(draft=[step("edit", edit)], probes=[probe(server, fresh=True, **QUICK)])
    assert "Twelve now." in site.run().failed_at("page", 3).failure["message"]


def test_a_page_read_with_a_secret_in_its_url_is_not_safe_to_share(site, server):
    server.routes["/post"] = page("")
    secret = probe(server, url=server.url + "/post?t={{ env.KEY }}", secrets=["KEY"])
    run = site.workflows(post={"probes": [secret]}).run(env={"KEY": "abc123def"}).ended("success")
    assert not any(artifact["safe_to_share"] for artifact in run.trace["artifacts"])


@pytest.mark.parametrize("url", ["{{ vars.site }}/post", "http://127.0.0.1/{{ vars.nope }}"])
def test_a_mistake_in_a_probe_is_found_before_the_push(site, url):
    site.workflow(vars={"site": "no-scheme"}, probes=[{"name": "page", "url": url}])
    assert site.run().failed_at("page", 1).failure["blast_radius"] == "committed_not_pushed"
    assert site.subjects == []


def test_a_page_that_takes_too_long_to_parse_is_inconclusive(site, server):
    server.routes["/"] = Reply("<div>" * 200_000, headers={"content-type": "text/html"})
    probe = {"name": "page", "url": f"{server.url}/", "contains": ["Hi"], "timeout": "1s"}
    run = site.workflows(post={"probes": [probe]}).run().failed_at("page")
    assert (run.results("page"), "too long to parse" in run.failure["message"]) == (
        ["inconclusive"],
        True,
    )
