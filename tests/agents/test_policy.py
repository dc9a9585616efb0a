from pathlib import Path

import pytest

from gatepress.agents.policy import Policy, Targets

DENY = Policy(deny=["execute git push*", "fetch *.evil.example", "read .env", "edit layouts/**"])
ALLOW = Policy(
    allow=["read", "edit content/**", "execute ls*", "fetch docs.python.org"], deny=["read .env"]
)


@pytest.mark.parametrize(
    ("policy", "kind", "given", "is_refused"),
    [
        (DENY, "execute", {"command": "git push origin"}, True),
        (DENY, "execute", {"command": "git add . &&  git  push"}, True),
        (DENY, "execute", {"command": "ls\nA=1 /usr/bin/git push"}, True),
        (DENY, "execute", {"command": 'echo "$(git push)"'}, True),
        (DENY, "execute", {"command": ["bash", "-lc", "cd x; git push"]}, True),
        (DENY, "execute", {"command": "echo 'then; git push' > content/a.md"}, False),
        (DENY, "execute", {"command": "git status"}, False),
        (DENY, "fetch", {"url": "https://good.example@A.EVIL.example./x"}, True),
        (DENY, "fetch", {"url": "https://good.example/a.evil.example"}, False),
        (DENY, "read", {"filepath": "/site/app/.env"}, True),
        (DENY, "edit", {"filePath": "content/../layouts/a.html"}, True),
        (DENY, "edit", {"file_path": "/site/content/a.md"}, False),
        (ALLOW, "read", {"path": "/etc/hosts"}, False),
        (ALLOW, "read", {"path": ".env"}, True),
        (ALLOW, "edit", {"file_path": "/site/content/a.md"}, False),
        (ALLOW, "edit", {"file_path": "/elsewhere/content/a.md"}, True),
        (ALLOW, "edit", {}, True),
        (ALLOW, "execute", {"command": "ls content 2>&1"}, False),
        (ALLOW, "execute", {"command": "ls; rm -r content"}, True),
        (ALLOW, "fetch", {"url": "https://docs.python.org.evil.example/"}, True),
        (ALLOW, "delete", {"path": "content/a.md"}, True),
        (Policy(allow=[]), "read", {}, True),
    ],
)
def test_what_is_refused(policy, kind, given, is_refused):
    (targets := Targets()).add(given, [], Path("/site"))
    assert bool(policy.why_not(kind, targets, "A tool")) == is_refused
