"""Reads a URL for later steps."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import msgspec

from gatepress.errors import Fault
from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import OUTPUT_LIMIT, StepContext
from gatepress.kinds.options import Headers, Url, doc
from gatepress.net import api
from gatepress.net.client import Response, Unreachable, load_libraries
from gatepress.text.durations import format_duration
from gatepress.text.pages import Page
from gatepress.text.wording import counted, printable, sentence, shortened
from gatepress.text.yaml_nodes import is_too_deep

_MAX_REQUESTS = 3


class Busy(Fault):
    """The server asks to be left alone for `wait` seconds."""

    def __init__(self, url: str, wait: float) -> None:
        super().__init__(
            f"{url} is busy, and asks not to be read for {format_duration(wait)}.",
            "Run again after that, or raise the step's `timeout` to wait for it.",
            point="external_service",
            recoverability="safe_to_retry",
            evidence={"url": url, "retry_after": round(wait)},
        )
        self.wait = wait


def wait_as_asked(step: StepContext, url: str, wait: float) -> None:
    if wait > step.time_left / 2:
        raise Busy(url, wait)
    step.call.waiting(f"{url} is busy. Asking again in {format_duration(wait)}.")
    step.children.stop.sleep(wait)


def download(step: StepContext, url: str, headers: Mapping[str, str], etag: str = "") -> Response:
    """A Fault for anything but a 2xx answer, or a 304 to `etag`."""
    headers = {**headers, "if-none-match": etag} if etag else headers
    for number in range(1, _MAX_REQUESTS + 1):
        response = _get(step, url, headers)
        if response.status not in (429, 503) or "retry-after" not in response.headers:
            break
        wait = api.error_from(response).wait
        if number == _MAX_REQUESTS:
            raise Busy(url, wait)
        wait_as_asked(step, url, wait)
    if 200 <= response.status < 300 or (response.status == 304 and etag):
        return response
    raise _refusal(step, url, response)


def _get(step: StepContext, url: str, headers: Mapping[str, str]) -> Response:
    try:
        return step.get(url, headers)
    except Unreachable as error:
        raise Fault(
            sentence(f"{url} could not be read: {error.message}"),
            "Check the URL, the host and this machine's network.",
            point="external_service",
            recoverability="requires_change" if error.permanent else "safe_to_retry",
            evidence={"url": url},
        ) from None


def _refusal(step: StepContext, url: str, response: Response) -> Fault:
    masked = step.call.masker.file(response.body)  # Before the cut, which may fall in a secret.
    start = shortened(printable(masked[:2000].decode(errors="replace")))
    fault = Fault(
        f"{url} answered {response.status}.",
        "Check the URL.",
        point="external_service",
        evidence={"url": url, "status": response.status, "body": start},
    )
    if response.status in (408, 429) or response.status >= 500:
        fault.remedy, fault.recoverability = (
            "Run again, or give the step `retries`.",
            "safe_to_retry",
        )
    elif response.blocked:
        fault.remedy = "Give it the credentials that it wants."
        fault.point, fault.recoverability = "permission_auth", "blocked_on_auth"
    return fault


class Fetch(Kind, kw_only=True):
    """Sends a GET, and again after a `Retry-After`. Anything but a 2xx answer of at most 5 MiB
    fails."""

    url: Annotated[Url, doc("What to read.")]
    headers: Annotated[Headers, doc("Sent to the URL's own origin only.")] = {}

    writes_files: ClassVar[bool] = False
    gathers = "web"
    gives: ClassVar[Mapping[str, str]] = {
        "status": "The status.",
        "text": "The body.",
        "json": "The body as data, or null if it is not JSON.",
    }

    @classmethod
    def warm_up(cls) -> None:
        load_libraries()

    def run(self, step: StepContext) -> Verdict:
        response = download(
            step,
            self.url,
            {"accept": "application/json, */*;q=0.8"}
            | {name.lower(): value for name, value in self.headers.items()},
        )
        kind, size = response.headers.get("content-type", ""), len(response.body)
        evidence = {
            "url": self.url,
            "final_url": response.url,
            "status": response.status,
            "content_type": kind,
            "bytes": size,
        }
        if size > OUTPUT_LIMIT:
            message = f"{self.url} gives more than the limit of 5 MiB for a step's output."
            raise Fault(message, "Download it with a command.", evidence=evidence)
        text = Page(response.body, kind).source
        evidence["body"] = step.call.save("report", "body.txt", response.body)
        try:
            data = _data(text)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            if "json" in kind.partition(";")[0].replace("ndjson", "") and text.strip():
                message = sentence(f"{self.url} says that it is JSON, and is not: {error}")
                raise Fault(
                    message, "Read the saved body.", point="external_service", evidence=evidence
                ) from None
            data = None
        step.call.read(self.url, {"status": response.status, "bytes": size})
        outputs = {"status": response.status, "text": text, "json": data}
        return Verdict("pass", f"Read {counted(size, 'byte')} from {self.url}.", evidence, outputs)


def _data(text: str) -> Any:
    data = msgspec.json.decode(text)
    if is_too_deep({"": data}):
        raise ValueError("it nests deeper than the limit of 50")
    return data
