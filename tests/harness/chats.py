"""A model that drafts, answers in a chat, and points at rules."""

import json

from harness.models import ENV, Model
from harness.sites import PROSE, write


def rule(quote, category="preference", **more):
    return {"quote": quote, "category": category, **more}


class Drafter(Model):
    """`replies` and `found` are used up in turn. `chats`, `looks` and `nights` are the requests."""

    def __init__(self, site, server, provider="openai", options=None, **keys):
        super().__init__(server, self._pick, provider=provider)
        self.replies, self.found, self.post = [], [], f"# A new post\n\n{PROSE}\n"
        self.chats, self.looks, self.nights = [], [], []
        write(site.project, {"prompt.j2": "Write about lighthouses."})
        site.env |= ENV
        site.workflow(**{"draft": [self.step(overwrite=True, **options or {})]} | keys)

    def _pick(self, messages):
        if self.asked[-1].get("stream"):
            self.chats.append(messages)
            return self.replies.pop(0) if self.replies else "Noted."
        if messages[-1]["content"].startswith("Message: "):
            self.looks.append(messages)
            found = self.found.pop(0) if self.found else []
            return json.dumps(found) if isinstance(found, list) else found
        self.nights.append(messages)
        return self.post


def chat(site, *lines, flags=(), key="post", **options):
    return site.start("chat", key, *flags, **options).type("\n".join(lines) + "\n").finish()


def saved(site, key="post"):
    lines = (site.project / f"memory/.messages/{key}.jsonl").read_bytes().splitlines()
    return [(each["role"], each["text"]) for each in map(json.loads, lines)]


def rules(site, *flags):
    return {each["text"]: each for each in site.gatepress("memory", "list", "--json", *flags).json}


def files_with(site, text):
    every = (each for each in site.root.rglob("*") if each.is_file())
    return [each for each in every if text.encode() in each.read_bytes()]
