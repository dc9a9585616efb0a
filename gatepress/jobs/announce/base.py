"""What the announcements share: telling "not sent" from "may have been sent"."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, TypeVar

from msgspec import Struct

from gatepress.errors import BadValue, DoctorWarning, Fault
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import PreflightContext, StepContext
from gatepress.net import api, delivery
from gatepress.net.client import Response, load_libraries
from gatepress.net.notifications import mask_url
from gatepress.text.durations import format_duration
from gatepress.text.wording import listed, printable, sentence, shortened

T = TypeVar("T")
_CHECK_SERVICE = "Check the address, the service's status and this machine's network."


class InDoubt(Fault):
    """It may have arrived. Any other Fault says that it did not."""

    def __init__(self, message: str, status: int | None = None, *, is_final: bool = False) -> None:
        super().__init__(sentence(message), point="external_service", evidence={"status": status})
        self.status, self.is_final = status, is_final


class Announcement(Kind):
    writes_files: ClassVar[bool] = False

    @abstractmethod
    def send(self, step: StepContext) -> Verdict: ...

    @classmethod
    def warm_up(cls) -> None:
        load_libraries()

    def run(self, step: StepContext) -> Verdict:
        try:
            return self.send(step)
        except InDoubt as doubt:
            verdict = Verdict.of(doubt)
            verdict.result, verdict.is_final = "inconclusive", doubt.is_final
            return verdict


class Endpoint(Struct):
    """Messages call it `name`. They show no part of `secret`, which an answer may quote."""

    name: str
    url: str
    remedies: Mapping[int, str] = {}
    secret: str = ""

    def post(self, where: PreflightContext, headers: Mapping[str, str], document: Any) -> Response:
        """Gives a 2xx answer."""
        try:
            response = delivery.post(
                self.url, headers, document, deadline=where.deadline, stop=where.stop
            )
        except delivery.NoAnswer as error:
            cause = mask_url(self.secret, error.message)
            if error.may_have_arrived:
                raise InDoubt(f"{self.name} gave no answer to the request: {cause}") from None
            raise Fault(
                sentence(f"{self.name} could not be reached: {cause}"),
                _CHECK_SERVICE,
                point="external_service",
                recoverability="safe_to_retry",
            ) from None
        if 200 <= response.status < 300:
            return response
        if delivery.is_refusal(response.status):
            raise self._refusal(response)
        raise InDoubt(self.answered(response), response.status)

    def post_for(
        self, shape: type[T], where: PreflightContext, headers: Mapping[str, str], document: Any
    ) -> T:
        """A 2xx alone is no proof: a wrong address may give one for any path."""
        response = self.post(where, headers, document)
        try:
            return api.decode_json(response, shape)
        except api.ApiError:
            message = self.answered(response, ", but not as its API does")
            raise InDoubt(message, response.status) from None

    def answered(self, response: Response, remark: str = "") -> str:
        place = response.headers.get("location") if 300 <= response.status < 400 else None
        if place:
            said = "a redirect" if self.secret else f"a redirect to {shortened(printable(place))}"
        else:
            said = mask_url(self.secret, api.body_excerpt(response))
        return sentence(f"{self.name} answered {response.status}{remark}: {said}")

    def _refusal(self, response: Response) -> Fault:
        error, status = api.error_from(response), response.status
        fault = Fault(
            self.answered(response),
            "Fix what the service reports.",
            point=error.point,
            recoverability=error.recoverability,
            evidence={"status": status},
        )
        if error.kind == "limited":
            fault.remedy = f"Wait {format_duration(max(round(error.wait), 1))}, and resume the run."
        elif status in self.remedies:
            fault.remedy = self.remedies[status]
        elif status < 400:
            fault.remedy = "Give the address that it has moved to."
        elif error.kind in ("missing", "unavailable"):
            fault.remedy = _CHECK_SERVICE
        return fault


def secret_of(where: PreflightContext, variable: str) -> str:
    """A run has stopped the step before this. `doctor` has not."""
    if value := where.env.get(variable, "").strip():
        return value
    raise DoctorWarning(f"{variable} is not set.", "Set it, or the announcement will not be sent.")


def public_text(step: StepContext, key: str, text: str) -> str:
    if names := step.call.masker.found_in(text):
        raise BadValue(
            f"{key}: once rendered, it holds the secret {listed(names)}.",
            "Take it out, since an announcement is read by others.",
        )
    if not (text := printable(text).strip()):
        raise BadValue(f"{key}: once rendered, this is empty.", "Give it a value.")
    return text


def one_of(options: Mapping[str, Any], plain: str, secret: str) -> Iterator[tuple[str, str, str]]:
    if plain in options and secret in options:
        yield secret, f"`{plain}` is given too.", "Keep one of them."
    elif plain not in options and secret not in options:
        yield plain, "this is missing.", f"Add it, or name a variable that holds it in `{secret}`."
