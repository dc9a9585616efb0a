"""The environment of steps and git, in which a secret reaches only those who ask for it."""

import os
from collections.abc import Iterable

from gatepress.errors import Fault
from gatepress.git.command import LOCATING_VARIABLES, NO_PROMPTS
from gatepress.text.wording import listed
from gatepress.trace.masking import Masker

# With these, a drafting agent could approve its own draft.
OUR_OWN = frozenset({"GATEPRESS_TOKEN", "GATEPRESS_DATABASE_URL"})


class Environment:
    def __init__(self, secret_names: Iterable[str]) -> None:
        names = set(secret_names)
        self.secrets = {name: value for name in names if (value := os.environ.get(name))}
        self.declared: dict[str, str] = {}
        withheld = names | LOCATING_VARIABLES | OUR_OWN
        self._inherited = {k: v for k, v in os.environ.items() if k not in withheld} | NO_PROMPTS

    def masker(self) -> Masker:
        return Masker(self.secrets)

    def require(self, names: Iterable[str]) -> None:
        if unset := sorted(set(names) - set(self.secrets)):
            subject = "secret" if len(unset) == 1 else "secrets"
            raise Fault(
                f"The {subject} {listed(unset, 20)} {'is' if len(unset) == 1 else 'are'} not set.",
                "Set it in the environment that Gatepress starts with.",
                point="permission_auth",
                recoverability="blocked_on_auth",
                evidence={"unset": unset},
            )

    def visible(self, secret_names: Iterable[str]) -> dict[str, str]:
        """What `env` holds in an expression."""
        asked = {name: self.secrets[name] for name in secret_names if name in self.secrets}
        return self.declared | asked

    def whole(self, secret_names: Iterable[str]) -> dict[str, str]:
        return self._inherited | self.visible(secret_names)
