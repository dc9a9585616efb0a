"""What a reviewer did to a text: the sentences taken out or put in, and the words replaced."""

import re
import unicodedata
from collections.abc import Iterator
from difflib import SequenceMatcher, get_close_matches
from typing import Literal

from msgspec import Struct

_MOST_SENTENCES, _MOST_CHANGED, _MOST_TOKENS, _LONGEST_PHRASE = 2000, 60, 200, 4
_SLIGHT = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be been but by can did do does for from had has have he her his i if "
        "in into is it its not of on or s she so t than that the their then there these they this "
        "those to was we were what when which who will with would you your 그 이 저 것 수 등",
    )
)
_PARTICLE = "(?<=[가-힣]{2})(?:에서는|에서|에는|에게|으로|[은는이가을를의에와과도로만])$"


class Change(Struct):
    """`key` is the same for the same change to another text. `place` is where in this one."""

    what: Literal["deleted", "added", "replaced"]
    key: str
    old: str
    new: str
    place: str


def between(before: str, after: str) -> Iterator[Change]:
    old, new = _sentences(before), _sentences(after)
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    hunks = [each for each in matcher.get_opcodes() if each[0] != "equal"]
    gone = [at for _, start, end, _, _ in hunks for at in range(start, end)]
    # After a rewrite, nothing in particular was objected to.
    if len(gone) > min(max(len(old) / 2, 3), _MOST_CHANGED):
        return
    old_keys, new_keys = ({_key(each) for each in side} for side in (old, new))
    for _, start, end, new_start, new_end in hunks:
        put_in = new[new_start:new_end][:_MOST_CHANGED]
        for at in range(start, end):
            if reworded := _rewording(old[at], put_in):
                put_in.remove(reworded)
                yield from _replacements(old[at], reworded, before, after, str(at))
            elif (key := _key(old[at])) and key not in new_keys:
                yield Change("deleted", key, old[at], "", f"deleted {start}")
        for sentence in put_in:
            if (key := _key(sentence)) and key not in old_keys:
                yield Change("added", key, "", sentence, f"added {start}")


def _sentences(text: str) -> list[str]:
    found = re.split(r"(?<=[^\d\s][.!?。])[ \t]+|\n", unicodedata.normalize("NFC", text))
    return [each.strip() for each in found if each.strip()][:_MOST_SENTENCES]


def _tokens(text: str) -> list[str]:
    return re.findall(r"\w+(?:['\u2019]\w+)*|\S", text)


def _key(text: str) -> str:
    """Its words, whatever its numbers, case and markup."""
    return " ".join(re.findall(r"[^\W\d_]+", text.casefold()))


def _rewording(sentence: str, others: list[str]) -> str | None:
    by_tokens = {tuple(_tokens(each)[:_MOST_TOKENS]): each for each in others}
    close = get_close_matches(tuple(_tokens(sentence)[:_MOST_TOKENS]), by_tokens, 1, 0.55)
    return by_tokens[tuple(close[0])] if close else None


def _replacements(old: str, new: str, before: str, after: str, place: str) -> Iterator[Change]:
    first, second = _tokens(old)[:_MOST_TOKENS], _tokens(new)[:_MOST_TOKENS]
    matcher = SequenceMatcher(None, first, second, autojunk=False)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        taken, given = (
            [re.sub(_PARTICLE, "", each) for each in side]
            for side in (first[start:end], second[new_start:new_end])
        )
        if tag == "equal" or len(taken) > _LONGEST_PHRASE:
            continue
        # "Simply, run" to "Run" takes one word out, and a dropped "the" says nothing.
        recased = {each.casefold() for each in given} if len(taken) > len(given) else set()
        telling = [
            each
            for each in taken
            if _is_telling(each) and each not in given and each.casefold() not in recased
        ]
        # A word that mostly stays was wrong in one place, and is not unwanted.
        if telling and all(2 * _count(each, after) < _count(each, before) for each in telling):
            is_short = len(given) <= _LONGEST_PHRASE and not recased & {*map(str.casefold, taken)}
            key = " ".join(telling).casefold()
            was = " ".join(taken if is_short and given else telling)
            yield Change("replaced", key, was, " ".join(given) * is_short, f"{place} {start}")


def _is_telling(token: str) -> bool:
    """A word of substance, an emoji, a dash or an exclamation mark."""
    if token[0].isalpha():
        return token.casefold() not in _SLIGHT
    return token in "!\u2014" or unicodedata.category(token[0]) == "So"


def _count(token: str, text: str) -> int:
    if not token[0].isalpha():
        return text.count(token)
    ending = "" if re.match("[가-힣]", token) else r"\b"
    return len(re.findall(rf"\b{re.escape(token)}{ending}", text))
