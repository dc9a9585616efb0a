"""Says why an agent stopped, and whether trying again can help."""

import re
import signal

from gatepress.agents.connection import Gone, Refused
from gatepress.agents.presets import Preset
from gatepress.errors import Fault
from gatepress.kinds.confinement import HIDDEN_TOOL
from gatepress.text.durations import format_duration
from gatepress.text.output import error_line
from gatepress.text.wording import printable, sentence, shortened

# For an agent whose model we do not see. Its error's words are all that there is to go by.
_NO_LOGIN = re.compile(
    r"(?i)\b401\b|authenticat|unauthori[sz]ed|invalid.{,9}api.key|api.key.{,20}(?:invalid|missing)"
    r"|\blog ?in\b|\bsign in\b|(?:token|session|login).{,9}expired"
    r"|credit balance|insufficient.quota"
)
_BUSY = re.compile(
    r"(?i)\b(?:429|50[0234]|529)\b|rate.?limit|overloaded|too many requests|usage limit"
    r"|resource.exhausted|high demand"
)
# An answer may speak of logins too, but not in these words.
_AN_ERROR = re.compile(
    r"(?i)^\W*(?:\w+ ){,2}error\b|\b(?:401|429|5\d\d)\b|/login|invalid.{,9}api.key|usage limit"
    r"|credit balance|not logged in"
)
_ENDINGS = {
    "refusal": ("refused the task", "Change the prompt."),
    "max_tokens": ("ran out of tokens before it had finished", "Ask for less."),
    "max_turn_requests": ("reached a limit of its own before it had finished", "Ask for less."),
    "cancelled": ("gave its turn up", "Read its last tool calls, and its log."),
}


def of_ending(preset: Preset, stop_reason: str, said: str) -> Fault:
    what, remedy = _ENDINGS[stop_reason]
    return Fault(sentence(f"{preset.title} {what}{last_words(said)}"), remedy)


def last_words(said: str) -> str:
    return f'. It said: "{shortened(printable(said))}"' if said else ""


def of_model(preset: Preset, fault: Fault) -> Fault:
    """The relay saw it."""
    is_login = fault.recoverability == "blocked_on_auth" and "billing" not in fault.remedy
    return Fault(
        sentence(f"{preset.title}'s model failed: {fault.message}"),
        preset.login if is_login else fault.remedy,
        point=fault.point,
        recoverability=fault.recoverability,
        evidence=fault.evidence,
    )


def of_words(preset: Preset, message: str, words: str, *, needs_login: bool = False) -> Fault:
    message = sentence(shortened(printable(message), 400))
    if needs_login or _NO_LOGIN.search(words):
        return Fault(
            message, preset.login, point="permission_auth", recoverability="blocked_on_auth"
        )
    if _BUSY.search(words):
        remedy = "Run again later, or give the step more `retries`."
        return Fault(message, remedy, point="external_service", recoverability="safe_to_retry")
    return Fault(message, "Read the step's log, fix the cause, and run again.")


def tells_of_outage(words: str) -> bool:
    return bool(_NO_LOGIN.search(words) or _BUSY.search(words))


def of_answer(preset: Preset, said: str) -> Fault | None:
    """Some agents pass their model's error off as an answer."""
    if _AN_ERROR.search(said) and (_NO_LOGIN.search(said) or _BUSY.search(said)):
        return of_words(preset, f"{preset.title} changed nothing{last_words(said)}", said)
    return None


def of_bare_error(preset: Preset, said: str) -> Fault | None:
    """In a chat, where an answer may well explain last night's 401."""
    is_bare = re.match(r"(?i)\W*(?:(?:\w+ ){,2}error\b|not logged in|invalid api key)", said)
    if is_bare and of_answer(preset, said):
        return of_words(preset, f"{preset.title} failed: {said}", said)
    return None


def of_error(
    preset: Preset, error: Gone | Refused | TimeoutError, output: str, timeout: float
) -> Fault:
    if isinstance(error, Refused):
        what = "needs a login" if error.needs_login else "failed"
        message = f"{preset.title} {what}: {error.message}"
        return of_words(preset, message, error.message, needs_login=error.needs_login)
    if isinstance(error, Gone):
        code, cause = error.code, error_line(output)
        how = "closed its output" if code is None else f"exited {code}"
        how = f"was killed ({signal.strsignal(-code)})" if code and code < 0 else how
        message = f"{preset.title} {how} before it had finished{f': {cause}' if cause else ''}"
        if code == 127:
            remedy = f"Install what is missing. If only the sandbox lacks it: {HIDDEN_TOOL}"
            return Fault(sentence(shortened(message, 400)), remedy, point="dependency_install")
        return of_words(preset, message, cause)
    return Fault(
        f"{preset.title} timed out after {format_duration(timeout)}.",
        "See in its last tool call where it stalled, or raise the step's `timeout`.",
        recoverability="safe_to_retry",
        evidence={"timed_out": True},
    )
