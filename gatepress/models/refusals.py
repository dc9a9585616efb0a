"""Tells a refusal that a model gives as an ordinary answer from a post that begins like one."""

import re

from gatepress.text.front_matter import Post

_APOLOGY = (
    r"(?:(?:i'm |i am )?(?:(?:so|very|really|truly) )?sorry|i apologi[sz]e|(?:my )?apologies"
    r"|unfortunately|i'm afraid|no|but|however|as an? (?:ai|(?:large )?language model)[^,.]*"
    r"|(?:i appreciate|i understand|thank you for) [^,.]*)\W+"
)
_UNABLE = (
    r"i(?: can't| cannot| can not| won't| will not|(?:'m| am) (?:unable|not able|not going) to)"
    r"(?: be able to)? (?:help(?! but| it)|assist|comply|fulfill?|provide|write|create|generate"
    r"|produce|do|continue|answer|complete|proceed|engage)\b"
)
# "I can't help with the harvest this year" is a post. A refusal speaks of what was asked.
_OF_THE_REQUEST = (
    r"(?: you)?(?: with)?(?: that| this| it)?(?: one)?(?:[.!]|$|, (?:as|but|because)\b)"
    r"|[^.!?]{0,60}\b(?:(?:that|this|your|the) (?:request|prompt)|you(?:'ve)? (?:requested|asked)"
    r"|(?:content|material|information|instructions) (?:that|which|on|about|for|of)"
    r"|(?:that|this|such an?) (?:blog )?(?:post|article|content)"
    r"|an? (?:blog )?(?:post|article) (?:that|which|about|on|\w+ing))\b"
)
_IN_ENGLISH = re.compile(
    rf"(?:{_APOLOGY}){{0,4}}(?:{_UNABLE}(?:{_OF_THE_REQUEST})"
    r"|i (?:must|have to) (?:respectfully )?decline (?:this|that|your) request)"
    rf"|(?:{_APOLOGY}){{0,3}}as an? (?:ai|(?:large )?language model)\b"
    r"[^.]*\bi (?:can|do)(?:not|n?'t)"
)
_IN_OTHER_LANGUAGES = re.compile(
    "lo siento.{0,12}no puedo (?:ayudar|cumplir).{0,16}(?:eso|solicitud|petición)"
    "|(?:je suis )?désolé.{0,12}je ne peux pas.{0,30}(?:demande|cela|ça)"
    "|(?:es )?tut mir leid.{0,12}(?:dabei|ich kann.{0,20}(?:dabei|anfrage)).{0,20}nicht"
    "|(?:desculpe|sinto muito).{0,12}não posso.{0,20}(?:isso|pedido|solicitação)"
    "|죄송.{0,30}(?:요청|도와).{0,30}(?:수 없|어렵)"
    "|申し訳.{0,30}(?:リクエスト|ご依頼|ご要望|お手伝い).{0,20}(?:できません|かねます)"
    "|[很非常]{0,2}(?:抱歉|对不起).{0,6}我(?:无法|不能).{0,10}(?:请求|要求|协助|帮助)"
)
_OFFER = re.compile(
    r"\bi(?:'d| would|'m| am) (?:be )?(?:happy|glad) to|\bi (?:can|could) (?:help|write|offer)"
    r"|would you like|if you'd like|let me know|anything else|something else"
)
_SENTENCE, _PARAGRAPH, _EXPLANATION = 120, 300, 2000


def is_refusal(post: Post) -> bool:
    """The more it looks like a post, by a title or its length, the more it takes."""
    words = re.sub(r"(?m)^#.*|[*_>]", "", post.body).replace("\u2019", "'").lower()
    words = " ".join(words.split()).strip('"')
    if _IN_OTHER_LANGUAGES.match(words):
        return len(words) <= _SENTENCE
    if len(words) > _EXPLANATION or not _IN_ENGLISH.match(words):
        return False
    if post.title:
        return len(words) <= _SENTENCE
    return len(words) <= _PARAGRAPH or bool(_OFFER.search(words))
