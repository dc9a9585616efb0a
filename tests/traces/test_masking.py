import base64
from typing import Literal
from urllib.parse import quote

import pytest
from harness.hosts import Reply
from harness.sites import POST, WRITE_POST, step
from hypothesis import given
from hypothesis import strategies as st

from gatepress.text.wording import shortened
from gatepress.trace import events
from gatepress.trace.masking import Masker, StreamMasker
from gatepress.trace.model import Id

SECRET = 's3cr3t/+ "key"=9f8e7d'


@pytest.mark.parametrize(
    "form",
    [
        SECRET,
        quote(SECRET, safe=""),
        SECRET.replace('"', '\\"'),
        base64.b64encode(SECRET.encode()).decode(),
    ],
)
def test_a_secret_is_masked_in_its_encodings(form):
    assert Masker({"KEY": SECRET}).text(f"<{form}>") == "<***KEY***>"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_secret_inside_longer_base64_is_masked(user):
    encoded = base64.b64encode(f"{user}:{SECRET}\n".encode()).decode()
    assert len(Masker({"KEY": SECRET}).text(encoded).replace("***KEY***", "")) <= 12


@pytest.mark.parametrize(
    ("url", "masked"),
    [
        ("https://bot:hunter2@host/x", "https://bot:***@host/x"),
        ("https://ghp_abc123@host/x", "https://***@host/x"),
        ("postgres://u:p@ss@host/db", "postgres://u:***@host/db"),
        (
            "ssh://git@host/x and https://host:8080/@me",
            "ssh://git@host/x and https://host:8080/@me",
        ),
    ],
)
def test_passwords_in_urls_are_masked(url, masked):
    assert Masker({}).text(url) == masked


@given(
    st.lists(
        st.sampled_from([SECRET, "line one\nline two", "https://u:pw@h", "\n", "é", "s3", " "])
    ),
    st.integers(1, 9),
)
def test_where_a_stream_is_cut_makes_no_difference(pieces, size):
    masker = Masker({"KEY": SECRET, "PEM": "line one\nline two"})
    data, stream = "".join(pieces).encode(), StreamMasker(masker)
    out = b"".join(stream.feed(data[at : at + size]) for at in range(0, len(data), size))
    assert (out + stream.feed(b"", last=True)).decode() == masker.text(data.decode())


def test_a_secret_in_an_endless_line_is_masked():
    stream = StreamMasker(Masker({"KEY": SECRET}))
    data = ("x" * 997 + SECRET).encode() * 50
    out = b"".join(stream.feed(data[at : at + 100]) for at in range(0, len(data), 100))
    assert out, "a line without an end must not be held for ever"
    assert out + stream.feed(b"", last=True) == (b"x" * 997 + b"***KEY***") * 50


def test_a_secret_reaches_only_the_step_that_asks(site):
    site.hook("pre-commit", 'test -z "$KEY$OTHER"')
    site.workflows(
        post=site.definition(
            draft=[step("agent", f'test -n "$KEY" && {WRITE_POST}', secrets=["KEY"])],
            checks=[step("build", 'test -z "$KEY$OTHER" && test -n "$PLAIN"')],
        ),
        other={"secrets": ["OTHER"], "checks": [step("ok", "true")]},
    )
    site.run(env={"KEY": "abcdef123", "OTHER": "ghijkl456", "PLAIN": "1"}).ended("success")


def test_an_unset_secret_fails_the_run_before_drafting(site):
    run = site.workflow(deploy={"run": "true", "secrets": ["TOKEN"]}).run().failed_at("isolate")
    assert run.failure["message"] == "The secret TOKEN is not set."
    assert run.classes == ("permission_auth", "blocked_on_auth", "no_file_changed")


def test_a_planted_secret_is_in_no_file_and_no_output(site, server):
    key = "sk-live-8f3b2a91c7d4"
    server.routes["*"] = lambda request: Reply(f"<title>{request.headers['x-key']}</title>")
    leak = (
        'printf %s "${KEY%????}"; sleep 0.1; echo "${KEY#????????????????}"; echo "$KEY" | base64;'
        f'echo "{{\\"sources\\": [\\"$KEY\\"], \\"$KEY\\": 1}}" > "$GATEPRESS_OUTPUT";'
        f"echo x > {POST}"
    )
    probe = {"name": "page", "url": server.url + "/{{ env.KEY }}", "title": "No", "timeout": "1ms"}
    site.workflow(
        secrets=["KEY"],
        draft=[step("agent", leak)],
        checks=[step("argument", ["echo", "{{ env.KEY }}"])],
        probes=[probe | {"headers": {"x-key": "{{ env.KEY }}"}}],
    )
    run = site.run("--var", f"a={key}", "--junit", "report.xml", env={"KEY": key})
    assert run.failed_at("page", 3).evidence("agent")["output_tail"].startswith("***KEY***\n")
    stored = [path.read_bytes() for path in site.root.rglob("*") if path.is_file()]
    for form in (key.encode(), base64.b64encode(key.encode())[:20]):
        assert not any(form in content for content in [*stored, (run.out + run.err).encode()])


@pytest.mark.parametrize("value", ["1", "pass", "e"])
def test_a_very_short_secret_does_not_garble_the_trace(site, value):
    site.workflows(post={"secrets": ["KEY"], "checks": [step("check", "true")]})
    assert site.run(env={"KEY": value}).ended("success").verification == {"check": "pass"}


def test_a_secret_that_is_shortened_coloured_or_escaped_is_masked():
    masker = Masker({"KEY": "correct horse <battery> staple"})
    assert masker.text(shortened("say correct horse <battery> staple", 20)) == "say ***KEY***"
    assert masker.text("correct \x1b[31mhorse\x1b[0m <battery> staple") == "***KEY***"
    assert masker.found_in("correct horse &lt;battery&gt; staple") == ["KEY"]
    assert masker.found_in("correct …") == []


@pytest.mark.parametrize(
    "form", [r"a\u0026b/c'd-9f8e", r"a&b\/c'd-9f8e", r"a\u0026b/c\u0027d-9f8e"]
)
def test_a_secret_is_masked_as_other_json_writers_escape_it(form):
    assert Masker({"KEY": "a&b/c'd-9f8e"}).text(f"<{form}>") == "<***KEY***>"


def test_secrets_that_overlap_are_both_masked():
    masker = Masker({"A": "north-wind", "B": "wind-and-rain"})
    assert masker.text("(north-wind-and-rain)") == "(***A******B***)"


def test_a_new_field_is_masked_whatever_its_name():
    class Edited(events.Line):
        result: str
        patch: str
        steps: set[str]
        call_id: Id
        role: Literal["1", "2"]

    masked = Masker({"KEY": "1"}).data(Edited("1", "a1", {"1"}, "c001", "1"))
    assert masked == Edited("***KEY***", "a***KEY***", ["***KEY***"], "c001", "1")


def test_a_secret_in_the_remotes_name_stays_out_of_the_trace(site):
    site.remote = site.remote.rename(site.root / "hush-4f9zq.git")
    site.workflow(secrets=["REPO"], repo={"url": "../{{ env.REPO }}.git"})
    run = site.run(env={"REPO": "hush-4f9zq"}).ended("success")
    stored = [each for each in run.folder.rglob("*") if each.is_file()]
    assert [each.name for each in stored if b"hush-4f9zq" in each.read_bytes()] == []
