"""Finds credentials that nobody declared, by their shape, with Kingfisher's rules."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec import Struct

from gatepress import files
from gatepress.errors import Fault
from gatepress.git.changes import Change
from gatepress.git.draft import Draft
from gatepress.process.children import Children
from gatepress.text.decoding import decode
from gatepress.text.secret_values import as_read, looks_random, secrets_in
from gatepress.text.wording import printable, shortened

# The scanner takes most of a second to start, so prose with nothing like a key is spared it.
_KEY_LIKE = re.compile(r"[\w+/=-]{20,}", re.ASCII)
# Tutorials are full of these, and the last two are meant for browsers. They count only if the
# value is in our own environment.
_VAGUE_RULES = re.compile("generic|curl-|jwt|.*connection-string|mongodb|mapbox|posthog-project")
# The rules that Kingfisher takes from Veles all have medium confidence, and hide surer ones.
_VELES, _PREFIXED_KEY = "secrets/", re.compile(r"[A-Za-z]{2,9}[_.-][\w.-]*?[^\W_]{12}")
_PLACEHOLDER = re.compile(r"(\w)\1{7}")
_ARGUMENTS = (
    *("scan", "--no-validate", "--no-update-check"),  # So nothing leaves the machine.
    *("--no-ignore", "--no-dedup", "--quiet", "--jobs=1", "--format=jsonl", "--confidence=medium"),
)
_FOUND_SOME, _TIMEOUT = 200, 120.0


class Credential(Struct, frozen=True):
    rule: str
    value: str


class _Rule(Struct):
    name: str


class _Finding(Struct):
    snippet: str
    path: str
    confidence: str


class _Line(Struct):
    rule: _Rule | None = None
    finding: _Finding | None = None


def added_text(draft: Draft, change: Change) -> str:
    """With the file's name. git calls UTF-16 binary, and LFS shows only a pointer."""
    added = "\n".join(line for _, line in change.added_lines())
    if change.is_file and (change.is_binary or "oid sha256:" in added):
        content = (draft.worktree.root / change.path).read_bytes()
        added = f"{content.decode(errors='surrogateescape')}\n{decode(content, 'replace')}"
    return f"{change.path}\n{added}"


class Scanner:
    """It remembers what each text held, since a draft is looked at several times."""

    def __init__(self, children: Children, scratch: Path) -> None:
        self._children, self._scratch = children, scratch
        self._known: dict[str, list[Credential]] = {}

    def scan(self, texts: Mapping[str, str]) -> list[tuple[str, Credential]]:
        """Each credential, with the key of the text that has it."""
        hashes = {place: files.short_hash(ascii(text)) for place, text in texts.items()}
        new = {hashes[p]: text for p, text in texts.items() if hashes[p] not in self._known}
        readings = {name: f"{text}\n{as_read(text)}\n" for name, text in new.items()}
        suspects = {name: text for name, text in readings.items() if has_key_like(text)}
        self._known |= {name: [] for name in new} | (self._run(suspects) if suspects else {})
        return [(place, each) for place, name in hashes.items() for each in self._known[name]]

    def _run(self, texts: dict[str, str]) -> dict[str, list[Credential]]:
        from kingfisher import get_binary_path

        said, report = bytearray(), b""
        with TemporaryDirectory(dir=self._scratch) as name:
            (folder := Path(name, "texts")).mkdir()
            for key, text in texts.items():
                (folder / key).write_bytes(printable(text).encode(errors="replace"))
            cache = os.environ.get("KF_RULE_CACHE_DIR") or files.state_home() / "credential-rules"
            code = self._children.run(
                [get_binary_path(), *_ARGUMENTS, "--output=report", "texts"],
                cwd=Path(name),
                env={"HOME": name, "TMPDIR": name, "KF_RULE_CACHE_DIR": str(cache)},
                timeout=_TIMEOUT,
                sink=said.extend,
            )
            if code == _FOUND_SOME:
                report = Path(name, "report").read_bytes()
        if code not in (0, _FOUND_SOME):
            cause = shortened(printable(said.decode(errors="replace"))) or f"exit code {code}"
            raise Fault(
                f"The draft could not be searched for credentials: {cause}",
                "Install kingfisher-bin again, and run again.",
                point="tool_execution",
                recoverability="safe_to_retry",
            )
        found: dict[str, dict[Credential, None]] = {key: {} for key in texts}
        for line in msgspec.json.Decoder(_Line).decode_lines(report):
            if line.rule and (finding := line.finding):
                name, value = line.rule.name, finding.snippet
                if _is_sure(name, finding) or (len(value) >= 16 and _is_ours(value)):
                    credential = Credential(name.removeprefix(_VELES), value)
                    found[Path(finding.path).name][credential] = None
        return {key: list(each) for key, each in found.items()}


def has_key_like(text: str) -> bool:
    """A dated slug or a run's id is long and has digits, but only in short, lower-case words."""
    return "PRIVATE KEY" in text or any(
        (looks_random(run) and not run.islower())
        or any(re.search(r"\d|[A-Z].*[A-Z]", word) for word in re.findall(r"[^\W_]{12,}", run))
        for run in _KEY_LIKE.findall(text)
    )


def _is_sure(rule: str, finding: _Finding) -> bool:
    if _PLACEHOLDER.search(finding.snippet):
        return False
    if rule.startswith(_VELES):
        return bool(_PREFIXED_KEY.match(finding.snippet))
    return finding.confidence == "high" and not _VAGUE_RULES.match(rule)


def _is_ours(value: str) -> bool:
    return any(value in secret for each in os.environ.items() for secret in secrets_in(*each))
