import pytest
from harness.hosts import Reply, data
from harness.models import ENV, KEY, PROVIDERS, Model, anthropic_message, completion, messages_of
from harness.sites import NEXT_DAY, POST, step, write

from gatepress.models.answers import strip_trailing_spaces, strip_wrapping

TEXT = "---\ntitle: Tides 🌊\n---\n\nThe sea keeps {{ 7 * 7 }} and $(date) as they are.\n"


def drafting(site, model, *args, env=ENV, **keys):
    write(site.project, {"prompt.j2": "Write for {{ run.date }}."})
    return site.workflow(draft=[model.step(**keys)]).run(*args, env=env)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_each_provider_writes_the_post(site, server, provider):
    model = Model(server, f"```markdown\n{TEXT}```", provider=provider)
    run = drafting(site, model, "--slot", "2026-03-01T04:00Z").ended("success")
    assert site.published(POST) == TEXT.strip()
    assert model.said() == [("user", "Write for 2026-03-01.")]
    evidence = run.evidence("post")
    assert evidence["usage"] == {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
    assert (evidence["title"], evidence["latency_ms"] > 0) == ("Tides 🌊", True)
    asked, answered = messages_of(run)
    assert (asked["parent"], answered["parent"], answered["role"]) == (
        None,
        asked["id"],
        "assistant",
    )
    assert "The sea" in answered["content"]
    assert "Write for 2026" not in (run.folder / "events.jsonl").read_text()


@pytest.mark.parametrize(
    ("provider", "reply", "words"),
    [
        ("openai", completion("# Half a po", "length"), "truncated"),
        ("openai", completion("", "content_filter"), "refused"),
        ("openai", completion(None, refusal="I cannot."), "I cannot."),
        ("openai", completion("Calling", "tool_calls"), "tool_calls"),
        ("openai", completion(None), "empty"),
        ("openai", completion("---\ntitle: A\n---"), "but for its front matter"),
        ("openai", completion("```\n \n```"), "empty"),
        ("openai", data({"choices": []}), "no reason given"),
        ("openai", Reply("<html>Sign in</html>"), "not JSON"),
        ("anthropic", anthropic_message("# Half", "max_tokens"), "truncated"),
        ("anthropic", anthropic_message("# Half", "model_context_window_exceeded"), "truncated"),
        ("anthropic", anthropic_message("No.", "refusal"), "refused"),
        ("anthropic", anthropic_message("# Half", "pause_turn"), "pause_turn"),
        ("ollama", data({"error": "model 'writer' not found"}, 404), "not found"),
    ],
)
def test_an_answer_that_is_not_whole_fails(site, server, provider, reply, words):
    run = drafting(site, model := Model(server, reply, provider=provider)).failed_at("post")
    assert words in run.failure["message"]
    assert (len(model.asked), run.trace["scope"]["files"]) == (1, [])


def test_passing_trouble_is_waited_out(site, server):
    limited = data({"error": {"type": "rate_limit"}}, 429, retry_after_ms=20, retry_after=3600)
    model = Model(server, limited, data({}, 529), data({}, 409), TEXT)
    assert drafting(site, model).ended("success").evidence("post")["requests"] == 4


@pytest.mark.parametrize(
    ("reply", "requests", "recoverability"),
    [
        (data({"error": {"type": "insufficient_quota"}}, 429), 1, "blocked_on_auth"),
        (data({"error": {"code": "project_spend_limit_exceeded"}}, 429), 1, "blocked_on_auth"),
        (
            data({"error": {"details": {"error_code": "org_spend_limit_reached"}}}, 429),
            1,
            "blocked_on_auth",
        ),
        (data({"error": {"type": "billing_error"}}, 402), 1, "blocked_on_auth"),
        (data({"error": f"Bad key {KEY}"}, 401), 1, "blocked_on_auth"),
        (data({}, 500, x_should_retry="false"), 2, "requires_change"),
        (data({}, 429, retry_after=86400), 2, "safe_to_retry"),
        (data({}, 503), 8, "safe_to_retry"),
    ],
)
def test_only_what_can_help_is_asked_again(site, server, reply, requests, recoverability):
    run = drafting(site, model := Model(server, reply), retries=1).failed_at("post")
    assert (len(model.asked), run.failure["recoverability"]) == (requests, recoverability)
    assert not any(KEY in file.read_text() for file in run.folder.rglob("*.*"))


def test_the_key_is_needed_before_drafting_and_is_masked_in_messages(site, server):
    model = Model(server, f"# Leak\n\n{KEY}\n")
    assert "MODEL_KEY is not set" in drafting(site, model, env={}).failure["message"]
    assert model.asked == []
    assert (
        "***MODEL_KEY***" in messages_of(drafting(site, model).failed_at("secrets"))[1]["content"]
    )


def test_a_published_post_is_replaced_only_on_request(site, server):
    site.commit({POST: "Old\n"})
    model = Model(server, TEXT)
    assert "already exists" in drafting(site, model).failure["message"]
    assert model.asked == []
    drafting(site, model, overwrite=True, set={"draft": False}).ended("success")
    assert "title: Tides 🌊\ndraft: false\n---" in site.published(POST)


def test_history_carries_over_only_what_was_published(site, server):
    model = Model(server, "# One", "# Bad", "# Two", "# Dry", "# Three", "# Four")
    write(site.project, {"prompt.j2": "Day {{ steps.day.next }}"})
    draft = [NEXT_DAY[0], model.step(to="{{ steps.day.path }}", history=4)]
    site.workflow(draft=draft, checks=[step("lint", "! grep -r Bad content")])
    runs = [site.run(*args, env=ENV) for args in ([], [], [], ["--dry-run"], [], [])]
    assert [text for _, text in model.said()] == ["Day 2", "# Two", "Day 3", "# Three", "Day 4"]
    assert messages_of(runs[-1])[0]["from_run"] == runs[2].trace["run_id"]


@pytest.mark.parametrize(
    "to",
    [
        "content/{{ steps.post.title }}",
        "{{ 'content/{}.md'.format(steps.post.title) }}",
        "{% set all = {'a': 1} %}{% with s = steps %}content/{{ s.post.title }}{% endwith %}",
        "{{ steps.day.path }}",  # A series passes on the text that it was given.
    ],
)
def test_a_title_cannot_choose_a_path_outside_the_commits(site, server, to):
    model = Model(server, "# ../node_modules/tool")
    write(site.project, {"prompt.j2": "Write.", "page.j2": "x"})
    page = {
        "name": "page",
        "uses": "template",
        "template": "page.j2",
        "to": to,
    }
    day = {"name": "day", "uses": "series", "pattern": "content/{{ steps.post.title }}{n}.md"}
    run = site.workflow(draft=[model.step(to=None), day, page]).run(env=ENV).failed_at("page")
    assert "outside commit.paths" in run.failure["message"]
    assert not list((site.root / "state").rglob("node_modules"))


def test_an_earlier_posts_text_cannot_choose_a_path_outside_the_commits(site):
    site.commit({"content/day1.md": "../tools/x"})
    write(site.project, {"page.j2": "x"})
    to = "content/{{ steps.day.previous_text }}.sh"
    page = {"name": "page", "uses": "template", "template": "page.j2", "to": to}
    day = {"name": "day", "uses": "series", "pattern": "content/day{n}.md"}
    run = site.workflow(draft=[day, page]).run().failed_at("page")
    assert "outside commit.paths" in run.failure["message"]


@pytest.mark.parametrize(
    "to",
    [
        "public/{{ run.date }}-{{ vars.a }}",
        "{{ steps.day.path }}",
        "{{ steps.days.each[1].path }}",
        "public/{{ range(100000) | random }}.md",
    ],
)
def test_a_path_that_the_owner_chose_may_lie_outside_the_commits(site, to):
    write(site.project, {"page.j2": "x"})
    day = {"name": "day", "uses": "series", "pattern": "public/{{ vars.a }}{n}.md"}
    page = {"name": "page", "uses": "template", "template": "page.j2", "to": to}
    days = day | {"name": "days", "for_each": ["a", "b"], "pattern": "public/{{ item }}{n}.md"}
    site.workflow(vars={"a": "b"}, draft=[day, days, page]).run().ended("no_change")


def test_mistakes_in_the_options_are_found_without_asking(site, server):
    wrong = Model(server, provider="anthropic").step(base_url=None, key_env=None, temperature=0.5)
    done = site.workflow(draft=[wrong]).gatepress("validate")
    for words in ("needs a key", "does not take one", "prompt.j2: the file does not exist"):
        assert words in done.err


@pytest.mark.parametrize(
    ("answer", "meant"),
    [
        ("```\n# A\n```\n", "# A"),
        ("~~~md\r\n# A\r\n~~~", "# A"),
        ("```markdown\n# A\n```sh\nls\n```\nEnd\n```", "# A\n```sh\nls\n```\nEnd"),
        ("```markdown\n# A\n```\nls\n```\n```", "# A\n```\nls\n```"),
        ("````\n```\nls\n```\n````", "```\nls\n```"),
        ("<think>```\nHm\n```</think>\n# A", "# A"),
        ("<think>Never ends", ""),
        ("```sh\nls\n```\nThen\n```sh\npwd\n```", None),
        ("```\nls\n```\nThen\n```\npwd\n```", None),
        ("# A\n```sh\nls\n```", None),
    ],
)
def test_only_a_fence_around_the_whole_answer_is_removed(answer, meant):
    assert strip_wrapping(answer) == (answer if meant is None else meant)


def test_stray_spaces_go_and_line_breaks_stay():
    assert strip_trailing_spaces("a \nb  \n  \nc\t\n\n") == "a\nb  \n\nc\n"
