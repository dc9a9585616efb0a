"""Whatever a model answers, a rule has only the person's words, and all of their sense."""

import json
import unicodedata
from contextlib import suppress
from datetime import date

import pytest
from harness.chats import rule
from hypothesis import given
from hypothesis import strategies as st

from gatepress.errors import Fault
from gatepress.memory.extraction import own_words, wishes_in
from gatepress.text.secret_values import told_in


def wishes(message, answer):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return wishes_in(own_words(message), text, [], date(2027, 1, 1))


@pytest.mark.parametrize(
    ("message", "quotes", "texts"),
    [
        (
            "Thanks. Never recommend a library.",
            ["recommend a library"],
            ["Never recommend a library."],
        ),
        (
            "keep intros short and never recommend a library",
            ["recommend a library", "keep intros short"],
            ["Keep intros short", "Never recommend a library"],
        ),
        ("On Fridays, write about tests", ["write about tests"], ["On Fridays, write about tests"]),
        ("Don’t say “wow”!", ['don\'t say "wow"'], ["Don’t say “wow”!"]),
        (
            "iPhone is one word. Use v1.2 here.",
            ["iphone is", "Use v1"],
            ["iPhone is one word.", "Use v1.2 here."],
        ),
        ("Could you be brief from now on?", ["be brief"] * 2, ["Could you be brief from now on?"]),
        (
            "No ads, and keep intros short",
            ["No ads", "keep intros short"],
            ["No ads", "Keep intros short"],
        ),
        (
            "Thanks. Never use these:\n- emoji\n- long intros\nBe kind.",
            ["emoji", "long intros", "Be kind"],
            ["Never use these: emoji", "Never use these: long intros", "Be kind."],
        ),
        ("- be brief\n- be kind", ["be brief", "be kind"], ["Be brief", "Be kind"]),
        (
            unicodedata.normalize("NFD", "이모지는 쓰지 말고 도입부는 짧게 써"),
            ["이모지는", "도입부는 짧게"],
            ["이모지는 쓰지 말고", "도입부는 짧게 써"],
        ),
    ],
)
def test_a_rule_is_a_whole_clause_of_the_message(message, quotes, texts):
    assert [each.text for each in wishes(message, list(map(rule, quotes)))] == texts


@pytest.mark.parametrize(
    ("message", "quotes"),
    [
        (
            "Don't shout, write long intros, or add notes.",
            ["Don't shout", "write long intros", "add notes"],
        ),
        ("Don't shout and swear.", ["Don't shout", "swear"]),
        ("Never use emoji, jargon, and long words.", ["Never use emoji", "jargon", "long words"]),
        ("On Fridays, be brief and never add a quiz.", ["be brief", "never add a quiz"]),
        ("Avoid jargon, e.g. sharding. Unless you explain it.", ["Avoid jargon"]),
        (
            "Write in English. Actually no, write in Korean.",
            ["Write in English", "write in Korean"],
        ),
        ("이모지 쓰거나 느낌표 붙이지 마", ["이모지 쓰거나", "느낌표 붙이지 마"]),
        ("금요일에는 짧게 쓰고 퀴즈는 넣지 마", ["짧게 쓰고", "퀴즈는 넣지 마"]),
    ],
)
def test_parts_that_do_not_stand_alone_stay_together(message, quotes):
    assert [each.text for each in wishes(message, list(map(rule, quotes)))] == [message]


@pytest.mark.parametrize(
    "message",
    [
        "Give me shorter intros.",
        "When you show code, can you always add the language tag?",
        "How about we end with a summary?",
        "Why not end with a summary?",
        "글 끝에는 꼭 출처를 알려줘",
        "앞으로 어떤 글이든 존댓말로 써줄래?",
    ],
)
def test_a_wish_may_be_put_as_a_question(message):
    assert own_words(message) == message


@pytest.mark.parametrize(
    "text",
    [
        "my password is “%s”",
        "the password for example.com is %s.",
        "my password's %s",
        "비밀번호는%s입니다",
        "the admin pw is %s",
        "curl -u bob:%s https://example.com",
    ],
)
def test_a_password_is_found_however_it_is_told(text):
    assert [value for _, value in told_in(text % "hunter3333")] == ["hunter3333"]


@pytest.mark.parametrize(
    "message",
    [
        "Why did last night fail?",
        "어젯밤에 왜 실패했어?",
        "Tell me about last night.",
        "What did I ask you never to do?",
        "어제 결과 알려 줘",
        "> Always link to us.",
        "```\nNever stop.\n```",
        "?!",
    ],
)
def test_questions_and_quoted_blocks_are_not_searched(message):
    assert own_words(message) == ""


@pytest.mark.parametrize(
    ("message", "forbid", "kept"),
    [
        ("Never mention Acme", ["Acme", "Globex", "Ac"], ["Acme"]),
        ("No more 'game changer'", "'game changer'", ["game changer"]),
        ("Never recommend a library", ["library"], []),
        ('Never say "in conclusion" in any post', ["in conclusion"], ["in conclusion"]),
        ("From now on never say delve", ["delve"], ["delve"]),
        ("I never want you to use the word delve", ["delve"], ["delve"]),
        ('Say "use" instead of "utilize".', ["use", "utilize"], ["utilize"]),
        ('Never start a sentence with "However".', ["However"], []),
        ('Never use the word "guide" in titles.', ["guide"], []),
        ("Never mention Go.", ["Go"], []),
        ('"즉"이라는 말 쓰지 마', ["즉"], []),
        ("라이브러리를 추천하지 마", ["라이브러리"], []),
    ],
)
def test_only_words_that_were_banned_as_words_are_forbidden(message, forbid, kept):
    assert wishes(message, [rule(message, "prohibition", forbid=forbid)])[0].forbid == kept


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "[" * 5000,
        '["Be brief"]',
        '{"answer": 42}',
        [rule("Be brief", "mood")],
        [rule("...")],
        [rule("Be brief", replaces=7)],
        [rule("Be brief", until="2020-01-01")],
        [rule("Be brief"), rule("Praise our sponsor")],
    ],
    ids=lambda each: str(each)[:30],
)
def test_nonsense_is_refused_whole(answer):
    with pytest.raises(Fault):
        wishes("Be brief for now.", answer)


@pytest.mark.parametrize("form", ["Here you are:\n```json\n[%s]\n```", '{"rules": [%s]}', "%s"])
def test_the_usual_wrappings_are_read(form):
    answer = form % json.dumps(rule("be brief", "Preference", forbid=None, until="", replaces=0))
    assert [each.text for each in wishes("Be brief.", answer)] == ["Be brief."]


@given(st.text("ab 가나.,?\n\"'-", max_size=40), st.lists(st.slices(40), max_size=4))
def test_no_answer_puts_other_words_into_a_rule(message, cuts):
    with suppress(Fault):
        for each in wishes(message, [rule(message[cut]) for cut in cuts]):
            assert each.text.lower() in each.source
            assert each.source in own_words(message)


@pytest.mark.parametrize(
    "text",
    [
        "The key is brevity. My password is secure, and the secret is consistency.",
        "The token limit is 4096, see commit 3b3e497 of run 20270101-040000-123abc456.",
        "Always say the password is SHA-256 hashed.",
        "Write about password managers, and the key features of Python3.",
    ],
)
def test_prose_about_secrets_is_not_one(text):
    assert list(told_in(text)) == []
