"""`llm` and `chat` against a real model: `make test-model MODEL=FILE.gguf`, with llama-server."""

import os
import socket
import subprocess
import urllib.request

import pytest
from harness.chats import rules
from harness.command import wait_for
from harness.models import messages_of
from harness.sites import POST, step, write

pytestmark = pytest.mark.needs("llama-server")


@pytest.fixture
def base_url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    argv = [
        "llama-server",
        "-m",
        os.environ["MODEL"],
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "2048",
    ]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:

        def is_up():
            assert server.poll() is None, "llama-server could not load the model"
            try:
                return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200
            except OSError:
                return False

        try:
            wait_for(is_up)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def drafting(site, base_url, prompt, max_tokens, **keys):
    write(site.project, {"prompt.j2": prompt})
    post = {
        "name": "post",
        "uses": "llm",
        "base_url": base_url,
        "model": "local",
        "prompt": "prompt.j2",
    }
    post |= {"to": POST, "max_tokens": max_tokens, "temperature": 0}
    return site.workflow(draft=[post], **keys).run()


def test_a_real_model_drafts_and_mends(site, base_url):
    check = (
        f"grep -qi lighthouse {POST} || "
        f'{{ echo "The sentence must use the word lighthouse."; exit 1; }}'
    )
    write(site.project, {"check.sh": check})
    checks = [step("subject", 'sh "$GATEPRESS_PROJECT/check.sh"')]
    run = drafting(
        site, base_url, "Write one short sentence about the sea.", 200, checks=checks, repair=2
    )
    print(*(f"{each['role']}: {each['content']}" for each in messages_of(run)), sep="\n")
    assert run.ended("success").results("subject")[0] == "fail"
    assert "lighthouse" in site.published(POST).lower()
    assert run.trace["recovered"][0]["step"] == "subject"
    assert run.evidence("post")["usage"]["output_tokens"] > 0


def test_a_real_answer_that_is_cut_off_is_not_published(site, base_url):
    run = drafting(site, base_url, "Write a long story about the sea.", 8).failed_at("post")
    assert ("truncated" in run.failure["message"], site.subjects) == (True, [])


def test_a_real_model_makes_rules_of_what_is_said(site, base_url):
    """It needs a model of about 1.7 billion parameters."""
    drafting(site, base_url, "Write one short sentence about the sea.", 200)
    talking = site.start("chat", "post").type('Keep intros short, and never use the word "sea".\n')
    talking.process.communicate(timeout=600)
    assert {text: each["forbid"] for text, each in rules(site).items()} == {
        "Keep intros short": [],
        'Never use the word "sea".': ["sea"],
    }
