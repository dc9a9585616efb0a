"""Tells search engines of new pages."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar
from urllib.parse import urljoin, urlsplit

from gatepress.errors import BadValue, Fault
from gatepress.jobs.announce.base import (
    Announcement,
    Endpoint,
    InDoubt,
    one_of,
    public_text,
    secret_of,
)
from gatepress.kinds.base import Verdict
from gatepress.kinds.context import PreflightContext, StepContext
from gatepress.kinds.options import SecretName, Url, doc, matching
from gatepress.net import client
from gatepress.text.wording import counted, listed

_KEY = r"[A-Za-z0-9-]{8,128}"
_KEY_FORM = "A key has 8 to 128 letters, digits and dashes."
_SERVE_KEY = (
    "Publish a file that holds only the key: KEY.txt at the site's root, or `key_location`."
)
_REMEDIES = {
    403: _SERVE_KEY,
    422: "Give `urls` on the host of the key's file, and in or below its folder.",
}
Key = Annotated[str, matching("key", _KEY, _KEY_FORM, echo=False)]


class IndexNow(Announcement, kw_only=True):
    """Submits URLs to the search engines that share IndexNow. It is never repeated."""

    urls: Annotated[list[Url], doc("The pages, all on one host.", min_length=1)]
    key: Annotated[Key | None, doc("The key, which the site serves in a file.")] = None
    key_env: Annotated[SecretName | None, doc("Or the secret variable that holds it.")] = None
    key_location: Annotated[Url | None, doc("That file, if it is not `/KEY.txt`.")] = None
    api_url: Annotated[Url, doc("Where to submit.")] = "https://api.indexnow.org/indexnow"

    gives: ClassVar[Mapping[str, str]] = {"status": "200, or 202 if the key is not verified yet."}

    @classmethod
    def option_errors(
        cls, options: Mapping[str, Any], publishes: bool
    ) -> Iterator[tuple[str, str, str]]:
        yield from one_of(options, "key", "key_env")

    def send(self, step: StepContext) -> Verdict:
        where = step.surroundings
        urls = list(dict.fromkeys(public_text(step, "urls", url) for url in self.urls))
        document = {"host": self._host(), "key": self._key(where), "urlList": urls}
        document |= {"keyLocation": self.key_location} if self.key_location else {}
        endpoint = Endpoint(self.api_url, self.api_url, _REMEDIES)
        response = endpoint.post(where, {}, document)
        if (status := response.status) not in (200, 202):
            raise InDoubt(endpoint.answered(response, ", which IndexNow does not define"), status)
        pending = " The key is not verified yet." if status == 202 else ""
        message = f"Submitted {counted(len(urls), 'URL')} to {self.api_url}.{pending}"
        return Verdict("pass", message, {"status": status, "urls": urls[:100]}, {"status": status})

    def diagnose(self, where: PreflightContext) -> str:
        """A search engine answers 202 to a key that it will later find wrong, and tells nobody."""
        self._host()
        key = self._key(where)
        place = self.key_location or urljoin(self.urls[0], f"/{key}.txt")
        try:
            response = client.request(place, {}, deadline=where.deadline, stop=where.stop)
        except client.Unreachable as error:
            raise Fault(f"{place} could not be read: {error.message}") from None
        if response.status != 200:
            raise Fault(f"{place} answered {response.status}.", _SERVE_KEY)
        if response.body.decode("utf-8-sig", "replace").strip() != key:
            raise Fault(f"{place} does not hold the key.", _SERVE_KEY)
        return f"{place} holds the key. Nothing was sent."

    def _host(self) -> str:
        hosts = sorted({str(urlsplit(url).hostname) for url in self.urls})
        if len(hosts) > 1:
            raise BadValue(f"urls: these are on {listed(hosts)}.", "Give each host its own step.")
        return hosts[0]

    def _key(self, where: PreflightContext) -> str:
        key = self.key or secret_of(where, str(self.key_env))
        if not re.fullmatch(_KEY, key):
            raise BadValue(f"{self.key_env} does not hold an IndexNow key.", _KEY_FORM)
        return key
