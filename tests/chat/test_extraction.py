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
        ("- be brief\n- be kind", ["be brief", "be kind"], ["Be brief", "Be kind"]),
        (
            unicodedata.normalize("NFD", "이모지는 쓰지 말고 존댓말로 써"),
            ["이모지는", "존댓말로 써"],
            ["이모지는 쓰지 말고", "존댓말로 써"],
        ),
    ],
)
def test_a_rule_is_a_whole_clause_of_the_message(message, quotes, texts):
    assert [each.text for each in wishes(message, list(map(rule, quotes)))] == texts


@pytest.mark.parametrize(
    "message",
    [
        "Why did last night fail?",
        "어젯밤에 왜 실패했어?",
        "Tell me about last night.",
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
        wishes("Be brief.", answer)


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
        "Write about password managers, and the key features of Python3.",
    ],
)
def test_prose_about_secrets_is_not_one(text):
    assert list(told_in(text)) == []
