"""Sends a message to any service that Apprise knows."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from gatepress.jobs.announce.base import Announcement, InDoubt, public_text, secret_of
from gatepress.kinds.base import Verdict
from gatepress.kinds.context import PreflightContext, StepContext
from gatepress.kinds.options import SecretName, Text, doc
from gatepress.net import notifications


class Apprise(Announcement, kw_only=True):
    """Sends a message through Apprise, which needs the `notify` extra. It is never repeated."""

    url_env: Annotated[SecretName, doc("The secret variable that holds one Apprise URL.")]
    text: Annotated[Text, doc("The message, as plain text.")]
    title: Annotated[Text | None, doc("Its title, for a service that has them.")] = None

    gives: ClassVar[Mapping[str, str]] = {"service": "Apprise's name for the service."}

    @classmethod
    def warm_up(cls) -> None:
        notifications.load_apprise()

    def send(self, step: StepContext) -> Verdict:
        url, text = secret_of(step.surroundings, self.url_env), public_text(step, "text", self.text)
        title = public_text(step, "title", self.title) if self.title else ""
        try:
            service = notifications.announce(
                url, title, text, seconds=max(step.time_left, 0.5), stop=step.children.stop
            )
        except notifications.Undelivered as error:
            if error.may_have_arrived:
                raise InDoubt(error.message) from None
            raise
        evidence = {"url_env": self.url_env, "service": service, "text": text}
        return Verdict("pass", f"Sent to {self.url_env}.", evidence, {"service": service})

    def diagnose(self, where: PreflightContext) -> str:
        notifications.one_service(secret_of(where, self.url_env))
        return f"{self.url_env} holds one Apprise URL. Nothing was sent."
