"""Each stated limit, at it and one past it, by the real command with little memory and time."""

import functools
import gzip
import resource

import pytest
from harness.hosts import Reply
from harness.serving import Served
from harness.sites import step, write

from gatepress.files import MIB

CHECK = "workflows:\n  post:\n    checks: [{name: a, run: x}]\n"
AT_AND_PAST = pytest.mark.parametrize("past", [0, 1], ids=["at", "past"])


def caps():
    resource.setrlimit(resource.RLIMIT_AS, (768 * MIB, 768 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.fixture
def site(site):
    site.start = functools.partial(site.start, preexec_fn=caps)
    # glibc would reserve 64 MiB of addresses for each thread, and never use them.
    site.env["MALLOC_ARENA_MAX"] = "1"
    return site


def validated(site, text):
    write(site.project, {"workflows.yaml": text})
    return site.gatepress("validate")


def check_refusal(done, past, limit):
    assert (done.code, f"limit of {limit}" in done.err) == ((2, True) if past else (0, False)), done


def check_step(site, past, limit, phase="checks", **keys):
    run = site.workflows(post={phase: [{"name": "a", **keys}]}).run()
    if not past:
        return run.ended("success")
    assert run.code, run
    assert f"limit of {limit}" in run.failure["message"]
    return run


def sized(size):
    return CHECK.ljust(size, "#")


def nested(depth):
    return f"{CHECK}    vars: {{a: {'[' * (depth - 4)}{']' * (depth - 4)}}}"


def with_nodes(count):
    """16 nodes lead up to the list that is padded, and each `*a` is 1,000."""
    thousands, ones = divmod(count - 16, 1000)
    items = [f"&a [{'x,' * 999}]", *["*a"] * (thousands - 1), *["x"] * ones]
    return f"{CHECK}    vars: {{a: [{','.join(items)}]}}"


def with_characters(count):
    """The keys and the check have 33."""
    millions, ones = divmod(count - 33, 10**6)
    return f"{CHECK}    vars: {{a: [&a {'x' * 10**6}, {'*a, ' * (millions - 1)}{'x' * ones}]}}"


@AT_AND_PAST
@pytest.mark.parametrize(
    ("make", "most", "limit"),
    [
        (sized, 5 * MIB, "5 MiB"),
        (nested, 50, "50"),
        (with_nodes, 10**6, "a million nodes"),
        (with_characters, 50 * 10**6, "50 million characters"),
    ],
)
def test_a_workflow_file(site, make, most, limit, past):
    check_refusal(validated(site, make(most + past)), past, limit)


def test_files_far_past_the_limits_are_not_read_to_their_end(site):
    check_refusal(validated(site, nested(10**6)), True, "50")
    laughs = "".join(f"l{n + 1}: &l{n + 1} [{f'*l{n},' * 10}]\n" for n in range(30))
    check_refusal(validated(site, f"l0: &l0 x\n{laughs}"), True, "a million nodes")
    with (site.project / "workflows.yaml").open("wb") as stream:
        stream.truncate(1024 * MIB)
    check_refusal(site.gatepress("validate"), True, "5 MiB")


def test_mistakes_are_listed_until_there_are_too_many(site):
    at, past = (validated(site, f"{CHECK}    secrets: [{'1,' * n}]") for n in (10_000, 10_001))
    assert at.err.endswith("10,000 errors; nothing was run.\n")
    check_refusal(past, True, "10,000 mistakes")
    assert "The first is in workflows.post.secrets[0]: this is not a valid" in past.err


@AT_AND_PAST
def test_a_template(site, past):
    write(site.project, {"post.j2": "x" * (5 * MIB + past)})
    site.workflow(draft=[{"name": "a", "uses": "template", "template": "post.j2", "to": "a.md"}])
    check_refusal(site.gatepress("validate"), past, "5 MiB")


@AT_AND_PAST
@pytest.mark.parametrize(
    ("make", "most", "limit"),
    [
        (lambda size: '{"a":"'.ljust(size - 2, "x") + '"}', 5 * MIB, "5 MiB"),
        (lambda depth: '{"a":' * depth + "1" + "}" * depth, 50, "50"),
    ],
    ids=["size", "depth"],
)
def test_a_steps_output(site, make, most, limit, past):
    write(site.root, {"output": make(most + past)})
    check_step(site, past, limit, run=f'cp {site.root}/output "$GATEPRESS_OUTPUT"')


@AT_AND_PAST
def test_an_artifact(site, past):
    report = """echo '{"artifacts": ["big"]}' > "$GATEPRESS_OUTPUT\""""
    run = check_step(site, past, "20 MiB", run=f"head -c {20 * MIB + past} /dev/zero >big;{report}")
    assert (20 * MIB in [each.stat().st_size for each in run.artifacts("report")]) == (not past)


@AT_AND_PAST
def test_what_fetch_gives(site, server, past):
    server.routes["*"] = Reply("x" * (5 * MIB + past))
    check_step(site, past, "5 MiB", "draft", uses="fetch", url=server.url)


@AT_AND_PAST
def test_an_http_body_after_decompression(site, server, past):
    body = gzip.compress(b" " * (20 * MIB + past), 1)
    server.routes["*"] = Reply(body, headers={"content-encoding": "gzip"})
    check_step(site, past, "20 MiB", "probes", url=server.url)


@AT_AND_PAST
def test_redirects(site, server, past):
    server.routes["*"] = [Reply("", 302, {"location": "/again"})] * (10 + past) + [Reply("End")]
    check_step(site, past, "10 redirects", "probes", url=server.url)
    assert len(server.requests) == 11


@AT_AND_PAST
def test_a_log(site, past):
    start, end = b"first line\n".rjust(16) * (5 * MIB // 16), b"last\n".rjust(16) * (5 * MIB // 16)
    write(site.root, {"printed": start + b"!" * past + end})
    run = site.workflows(post={"checks": [step("a", f"cat {site.root}/printed")]}).run()
    log = (run.ended("success").folder / run.evidence("a")["log"]).read_bytes()
    assert (log.startswith(start), log.endswith(end)) == (True, True)
    note = b"\n[1 byte left out: a log keeps its first and last 5 MiB]\n"
    assert log[5 * MIB : -5 * MIB] == note * past


def test_a_request_to_the_server(site):
    served = Served(site.workflows(post={"checks": [step("a", "true")]}))
    at, past = (
        served.post("/api/workflows/post/runs", b'{"slot": "soon"}'.rjust(256 * 1024 + more))
        for more in (0, 1)
    )
    assert (at.status, "soon" in at.text) == (400, True)
    assert (past.status, "limit of 256 KiB" in past.text) == (413, True)


def test_defaults_count_once_for_each_workflow(site):
    many = "".join(f"  w{n}: {{}}\n" for n in range(2000))
    text = f"defaults:\n  vars: {{a: [{'x,' * 600}]}}\nworkflows:\n{many}"
    write(site.project, {"workflows.yaml": text})
    assert "limit of a million nodes" in site.gatepress("validate").err
