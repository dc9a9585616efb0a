"""Answers that a service calls complete, and that are not the post alone."""

import json

import pytest
from harness.models import ENV, Model, completion, ollama_chat
from harness.sites import POST, write

from gatepress.models.answers import strip_wrapping, unfence_front_matter
from gatepress.models.refusals import is_refusal
from gatepress.text.front_matter import read_post

HEAD = "---\ntitle: Day 2\n---"
TEXT = f"{HEAD}\n\nText"
REFUSAL = "I'm sorry, but I can't help with that request."


def drafting(site, model, prompt="Write.", **keys):
    write(site.project, {"prompt.j2": prompt})
    return site.workflow(draft=[model.step(**keys)]).run(env=ENV)


@pytest.mark.parametrize(
    ("answer", "post"),
    [
        (f"Some musing.</think>{TEXT}", TEXT),
        (f"```yaml\n{HEAD}\n```\n\nText", TEXT),
        (completion(TEXT, "eos"), TEXT),
        (completion(TEXT, "eos_token"), TEXT),
        (completion(TEXT, "COMPLETE"), TEXT),
        ("I'm sorry, but I can't help with the harvest this year.", None),
        (f"{HEAD}\n\nModels end with `</think>`:\n\n```\n</think>\n{HEAD}\n```", None),
        (f"# Hugo\n\nA post begins so:\n\n```yaml\n{HEAD}\n```", None),
    ],
)
def test_only_the_post_is_published(site, server, answer, post):
    drafting(site, Model(server, answer)).ended("success")
    assert site.published(POST) == (post or answer)


@pytest.mark.parametrize(
    ("answer", "keys", "words"),
    [
        (REFUSAL, {"set": {"title": "Day 2"}}, f'refused to answer: "{REFUSAL}"'),
        (REFUSAL, {"to": None}, "refused to answer"),
        (f"{HEAD}\n<think>Hm.</think>\nText", {}, "up to </think> on line 4"),
        (f"The user wants a post. I will write one.\n\n{TEXT}", {}, "before its front matter"),
        (f"Here is the post:\n\n```markdown\n{TEXT}\n```", {}, "before its front matter"),
        (f"```markdown\n{TEXT}\n```\nEnjoy!", {}, "before its front matter"),
        (completion(TEXT, "SAFETY"), {}, "refused"),
    ],
)
def test_what_is_not_the_post_alone_fails(site, server, answer, keys, words):
    run = drafting(site, Model(server, answer), **keys).failed_at("post")
    assert (words in run.failure["message"], run.trace["scope"]["files"]) == (True, [])


@pytest.mark.parametrize(
    "form",
    [
        "Hm.\n</think>\n\n%s",
        "Hm, `x`:\n```\ny\n```\nYes. </think> %s",
        "<THINKING>Hm.</THINKING>%s",
        "<think>Hm.</think>\n<reflection>Yes.</reflection>\n%s",
        '<reasoning effort="low">Hm.</reasoning>\n<answer>\n%s\n</answer>',
        "<thought>Hm.</thought>\n```markdown\n%s\n```",
        "```markdown\n<think>Hm.</think>\n%s\n```",
        "[THINK]Hm.[/THINK]%s",
        "◁think▷Hm.◁/think▷%s",
        "<|begin_of_thought|>Hm.<|end_of_thought|><|begin_of_solution|>%s<|end_of_solution|>",
        "<|START_THINKING|>Hm.<|END_THINKING|><|START_RESPONSE|>%s<|END_RESPONSE|>",
        "<|channel>thought\nHm.<channel|>%s",
        "<|channel|>analysis<|message|>Hm.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>%s<|return|>",
        "analysisHm.assistantfinal%s",
        "Here is my thought process:\nHm.\nHere is my response:\n%s",
        "Thinking...\nHm.\n...done thinking.\n\n%s",
        '<details type="reasoning" done="true">\n> Hm.\n</details>\n%s',
        "```thinking\nHm.\n```\n%s",
    ],
)
def test_reasoning_is_removed_in_each_wrapping(form):
    assert strip_wrapping(form % TEXT) == TEXT


@pytest.mark.parametrize(
    "text",
    [
        "Models end with </think> and then answer.",
        "They write `</think>`\nand then answer.",
        "They write:\n\n    </think>\n\nand then answer.",
        "Analysis of the tides.",
        "Thinking...\nis hard.",
        "<details><summary>More</summary>Text</details>",
        "<response>An answer in XML</response>",
        '{"reasons": ["It has a stray </think> Tag"], "verdict": "fail"}',
        "```yaml\nkey: value\n```\n\nThat is YAML.",
    ],
)
def test_what_only_looks_wrapped_stays_whole(text):
    assert unfence_front_matter(strip_wrapping(text)) == text


@pytest.mark.parametrize(
    ("answer", "post"),
    [
        ("```yaml\ntitle: Day 2\n```\nText", TEXT),
        ("---\n```yaml\ntitle: Day 2\n```\n---\n\nText", TEXT),
        (f"~~~\n{HEAD}\n~~~\n\n```markdown\nText\n```", TEXT),
        (f"```yaml\n{HEAD}\n```\n\n```markdown\nText\n```", TEXT),
        (f"```yaml\n{HEAD}\n```\n\nText\n```\nls\n```", f"{TEXT}\n```\nls\n```"),
        ('```toml\ntitle = "Day 2"\n```\nText', '+++\ntitle = "Day 2"\n+++\n\nText'),
    ],
)
def test_fenced_front_matter_is_unwrapped(answer, post):
    assert unfence_front_matter(strip_wrapping(answer)) == post


MORE = " The rain kept on, and the herons stood in the shallows all day." * 6


@pytest.mark.parametrize(
    "text",
    [
        "I’m sorry, I can’t assist with that.",
        "Sorry, I cannot fulfill this request.",
        "I apologize, but I'm not able to create content that promotes this.",
        "As an AI language model, I cannot browse the news.",
        "I must decline this request.",
        f"I won't write a blog post that does so.{MORE} I'd be happy to write another.",
        f"{HEAD}\n\n{REFUSAL}",
        "죄송하지만 그 요청은 도와드릴 수 없습니다.",
        "Lo siento, pero no puedo ayudar con esa solicitud.",
        "Je suis désolé, mais je ne peux pas répondre à cette demande.",
        "Es tut mir leid, aber dabei kann ich nicht helfen.",
        "Desculpe, mas não posso ajudar com isso.",
        "申し訳ありませんが、そのリクエストにはお応えできません。",
        "抱歉，我无法满足这个请求。",
    ],
)
def test_refusals(text):
    assert is_refusal(read_post(text))


@pytest.mark.parametrize(
    "text",
    [
        "I'm sorry that I have not written for so long.",
        "I can't help but love this post.",
        "I can't help it. I love herons.",
        "Sorry, I can't write a post today. Back tomorrow!",
        f"{REFUSAL} So said the machine.{MORE}",
        f"# Machines\n\n{REFUSAL} So it said.{MORE} Let me know what yours says.",
        "죄송합니다. 오늘은 글이 늦었습니다.",
    ],
)
def test_posts_that_open_like_a_refusal(text):
    assert not is_refusal(read_post(text))


def test_ollama_gets_room_for_a_long_prompt_or_the_step_fails(site, server):
    model, prompt = Model(server, TEXT, provider="ollama"), "Tides and herons. " * 2000
    failure = drafting(site, model, prompt, num_ctx=4096).failed_at("post").failure
    assert "exceeds the context length" in failure["message"]
    assert "raise `num_ctx` from 4096" in failure["next"]
    drafting(site, model, prompt, temperature=0, base_url=f"{server.url}/v1").ended("success")
    assert (site.published(POST), model.asked[-1]["options"]["temperature"]) == (TEXT, 0)


@pytest.mark.parametrize(
    ("reply", "option"),
    [
        (ollama_chat(TEXT, "stop", read=256, written=7), "num_ctx"),
        (ollama_chat(TEXT, "length", read=200, written=56), "num_ctx"),
        (ollama_chat(TEXT, "length", read=11, written=100), "max_tokens"),
    ],
)
def test_ollama_fails_with_the_limit_that_it_met(site, server, reply, option):
    run = drafting(site, Model(server, reply, provider="ollama"), num_ctx=256, max_tokens=100)
    assert f"`{option}` from" in run.failed_at("post").failure["next"]


def test_ollama_behind_a_proxy_that_has_only_openais_routes(site, server):
    model = Model(server, provider="ollama")
    server.routes = {"/v1/chat/completions": completion(TEXT)}
    drafting(site, model).ended("success")
    assert (site.published(POST), json.loads(server.requests[-1].body)["max_tokens"]) == (
        TEXT,
        4096,
    )
