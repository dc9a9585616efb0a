"""Tells the masker of secrets that the workflow file does not name, before they reach the trace."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from gatepress.engine.context import RunContext
from gatepress.errors import Fault
from gatepress.kinds.credentials import added_text
from gatepress.text import secret_values
from gatepress.text.decoding import decode

_DOTENV = re.compile(r"\.env(\..*)?|.*\.env|\.envrc|\.dev\.vars|\.npmrc")
_MAX_FILES, _MAX_SIZE = 200, 65536


def mask_copied(run: RunContext, copied: Path, commit: str) -> None:
    """The secrets in what `repo.copy` brought. What the site already holds is no secret."""
    found: dict[str, str] = {}
    for file in islice(copied.rglob("*"), _MAX_FILES) if copied.is_dir() else [copied]:
        if file.is_file() and file.stat().st_size <= _MAX_SIZE:
            text = decode(file.read_bytes(), "replace").strip()
            settings = secret_values.settings_in(text, is_dotenv=bool(_DOTENV.fullmatch(file.name)))
            found |= {value: name for name, value in settings}
            if file == copied and len(text.split()) == 1 and secret_values.looks_random(text):
                found.setdefault(text, file.name)
    worktree = run.workspace.worktree
    assert worktree
    for value in found.keys() - worktree.repository.texts_in(commit, list(found)):
        run.recorder.masker.add_unique(found[value], value)


def mask_credentials(run: RunContext) -> None:
    """If they cannot be looked for, the `secrets` gate says so."""
    site = run.site
    drafted = [each for each in site.draft.changes if each.action != "delete"]
    with suppress(Fault, OSError):
        texts = {each.path: added_text(site.draft, each) for each in drafted}
        for _, credential in site.credentials_in(texts):
            run.recorder.masker.add_unique(credential.rule, credential.value, is_declared=False)
