"""`verify`: whether a run's folder is as the run left it, and agrees with its commit."""

import hashlib
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from gatepress import files
from gatepress.errors import Fault, RecordError
from gatepress.git.command import Git
from gatepress.kinds import registry
from gatepress.kinds.context import NetworkContext
from gatepress.process.children import Children
from gatepress.text.wording import counted, listed
from gatepress.trace import events, journal, messages, store
from gatepress.trace.masking import MASK
from gatepress.trace.model import Attempt, Result, Trace
from gatepress.trace.state import RunState, Status

LIMITS = (
    "This shows that the folder is consistent, not that it is true. Whoever can rewrite all of it "
    "can forge every hash. Only a pushed commit's trailer is out of their reach, and that vouches "
    "for the journal up to the commit: not for the push, the deploy or the probes, and not for a "
    "run that pushed nothing or was deleted."
)
_PATIENCE = 30.0


class Check(Struct):
    check: str
    result: Result
    message: str


class Verification:
    """`trace` is the journal's fold, or None if the journal cannot be read."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._events: list[events.Event] = []
        self._hashes: list[str] = []
        self.trace: Trace | None = None
        self.checks = [self._journal()]
        if self.trace:
            self.checks += [self._fold(self.trace), self._artifacts(self.trace), *self._messages()]

    @property
    def _was_cut_short(self) -> bool:
        resumed = any(isinstance(each, events.RunResumed) for each in self._events)
        return resumed or not isinstance(self._events[-1], events.RunFinished)

    def _journal(self) -> Check:
        path = self._folder / journal.FILE_NAME
        try:
            alive = journal.has_writer(self._folder)
            self._events = journal.read(self._folder).events
            *lines, rest = path.read_bytes().split(b"\n")
        except OSError as error:
            return Check("journal", "fail", f"{files.describe(error)}.")
        except RecordError as error:
            return Check("journal", "fail", error.message)
        if not self._events:
            return Check("journal", "fail", f"{path} has no whole line.")
        lines, last = lines[: len(self._events)], self._events[-1]
        self._hashes = [hashlib.sha256(line).hexdigest() for line in lines]
        self.trace = RunState.fold(self._events).trace()
        ended = isinstance(last, events.RunFinished)
        if (self.trace.run_id, self.trace.workflow_key) != (
            self._folder.name,
            self._folder.parent.name,
        ):
            return Check(
                "journal",
                "fail",
                f"It is that of run {self.trace.run_id} of {self.trace.workflow_key}.",
            )
        # No later line holds the last one's hash, so it is held to its own form, and to trace.json.
        written = msgspec.json.decode(lines[-1])
        if ended and (
            msgspec.json.encode(written) != lines[-1]
            or not _within(written, msgspec.to_builtins(last))
        ):
            return Check("journal", "fail", f"{path}:{len(lines)}: the last line was changed.")
        if ended and rest and not alive:
            return Check(
                "journal", "fail", f"{path}:{len(lines) + 1}: something follows the run's end."
            )
        chained = f"Each of {counted(len(lines), 'line')} holds the hash of the one before"
        if not ended:
            return Check(
                "journal",
                "warn",
                f"{chained}, but the run {'is still going' if alive else 'never ended'}.",
            )
        return Check("journal", "pass", f"{chained}.")

    def _fold(self, whole: Trace) -> Check:
        try:
            content = (self._folder / store.TRACE_FILE).read_bytes()
            journal.refuse_newer(self._folder / store.TRACE_FILE, content)
            written, trace = msgspec.json.decode(content), msgspec.json.decode(content, type=Trace)
        except (OSError, RecordError, msgspec.MsgspecError, ValueError, RecursionError) as error:
            return Check("trace", "fail", f"trace.json cannot be read: {str(error).rstrip('.')}.")
        known = msgspec.to_builtins(whole)
        if trace == whole and _within(written, known):
            return Check("trace", "pass", "trace.json is the journal's fold.")
        state = RunState.fold(self._events[:1])
        for event in self._events if trace.outcome == "running" else ():
            state.apply(event)
            if state.head.scope == trace.scope and state.trace() == trace:
                return Check(
                    "trace", "warn", f"trace.json is the fold of only the first {event.seq} lines."
                )
        differing = [key for key in written | known if written.get(key, 0) != known.get(key, 0)]
        return Check(
            "trace", "fail", f"trace.json differs from the journal's fold in {listed(differing)}."
        )

    def _artifacts(self, trace: Trace) -> Check:
        stored = {each.path_or_url: each.sha256 for each in trace.artifacts if each.sha256}
        faults = [
            f"{name} {fault}"
            for name, digest in stored.items()
            if (fault := self._fault_of(name, digest))
        ]
        if faults:
            return Check("artifacts", "fail", f"{listed(faults, 10)}.")
        message = f"{counted(len(stored), 'file')} with the hash that the journal has."
        names = (f"artifacts/{name}" for name in sorted(files.names_in(self._folder / "artifacts")))
        if strays := [name for name in names if name not in stored and "/." not in name]:
            unlisted = f"The journal does not list {listed(strays)}"
            if self._was_cut_short:
                return Check("artifacts", "warn", f"{message} {unlisted}, as after a crash.")
            return Check("artifacts", "fail", f"{unlisted}.")
        return Check("artifacts", "pass", message)

    def _fault_of(self, name: str, digest: str | None) -> str | None:
        if not (file := store.artifact_file(self._folder, name)):
            return "is missing"
        try:
            with file.open("rb") as stream:
                return (
                    None
                    if hashlib.file_digest(stream, "sha256").hexdigest() == digest
                    else "was changed"
                )
        except OSError as error:
            return f"cannot be read ({error.strerror})"

    def _messages(self) -> Iterator[Check]:
        vouched = [each.sha256 for each in self._events if isinstance(each, events.MessageKept)]
        file = store.artifact_file(self._folder, messages.FILE_NAME)
        *lines, rest = (file.read_bytes() if file and os.access(file, os.R_OK) else b"").split(
            b"\n"
        )
        found = [hashlib.sha256(line).hexdigest() for line in lines]
        if found[: len(vouched)] != vouched or (
            (rest or len(found) > len(vouched)) and not self._was_cut_short
        ):
            yield Check("messages", "fail", f"{messages.FILE_NAME} is not as the journal has it.")
        elif vouched:
            yield Check(
                "messages",
                "pass",
                f"{counted(len(vouched), 'message')} with the hash that the journal has.",
            )

    def compare_with(self, repositories: Iterator[Git], *, must_have_it: bool) -> None:
        """A commit that names this run is sought too, since a forged journal could leave it out."""
        if not (trace := self.trace):
            return
        made = {
            str(each.evidence.get("commit")): each.evidence.get("tree")
            for each in trace.steps
            if each.phase == "commit" and each.result in ("pass", "warn")
        }
        if trace.scope.commit and not any(effect.kind == "merge" for effect in trace.effects):
            made[trace.scope.commit] = trace.scope.tree
        pushed = [
            effect.target.split()[-1]
            for effect in trace.effects
            if effect.kind == "push" and effect.status == "done"
        ]
        looked = []
        for git in repositories:
            looked.append(str(git.cwd))
            named = git.run(
                "log",
                "--all",
                "--no-show-signature",
                "--format=%H",
                "-F",
                f"--grep=Gatepress-Run: {trace.run_id}",
            ).text.split()
            commits = [
                each
                for each in dict.fromkeys([*pushed, *named])
                if re.fullmatch("[0-9a-f]{40,64}", each)
            ]
            if checks := [
                check for each in commits if (check := self._commit(git, each, made, trace))
            ]:
                self.checks += checks
                return
        if not Status.of(trace).may_have_pushed:
            self.checks.append(
                Check("commit", "skipped", "The run pushed nothing, so no commit vouches for it.")
            )
        elif looked:
            self.checks.append(
                Check(
                    "commit",
                    "fail" if must_have_it else "warn",
                    f"Its commit is not in {listed(looked)}. Fetch there, or give --repo.",
                )
            )
        else:
            self.checks.append(
                Check("commit", "skipped", "The repository is not at hand. Name it with --repo.")
            )

    def _commit(self, git: Git, commit: str, made: dict[str, Any], trace: Trace) -> Check | None:
        answer = git.run("--no-replace-objects", "cat-file", "commit", commit)
        if answer.code != 0:
            return None
        tree, name = answer.text.split()[1], commit[:7]
        if made.get(commit, tree) != tree:
            return Check(
                "commit",
                "fail",
                f"{name} has the tree {tree[:7]}, not {str(made[commit])[:7]} which was checked.",
            )
        trailers = re.findall(
            r"(?m)^[ *]*Gatepress-Evidence: (\d{1,9}) ([0-9a-f]{64})\s*$", answer.text
        )
        held = [
            int(seq)
            for seq, digest in trailers
            if self._hashes[int(seq) - 1 : int(seq)] == [digest]
        ]
        if not trailers and commit not in made:
            return None  # A forge's merge commit, or a person's that mentions the run.
        if not held:
            return Check(
                "commit",
                "fail",
                f"The Gatepress-Evidence trailer of {name} is not of this journal.",
            )
        if (
            not Status.of(trace).may_have_pushed
            and git.run("for-each-ref", "--count=1", "--contains", commit, "refs/remotes").out
        ):
            return Check(
                "commit",
                "warn",
                f"{name} is on a remote's branch, and the journal has no push of it.",
            )
        checked = f"has the checked tree {tree[:7]}, and its" if commit in made else "has a"
        return Check(
            "commit",
            "pass",
            f"{name} {checked} trailer "
            f"{'that ' * (commit not in made)}vouches for the first {held[-1]} lines.",
        )


def _within(written: Any, known: Any) -> bool:
    """Equal, but for fields that a later release added, which an older trace lacks."""
    if isinstance(written, dict) and isinstance(known, dict):
        return all(key in known and _within(value, known[key]) for key, value in written.items())
    if isinstance(written, list) and isinstance(known, list):
        return len(written) == len(known) and all(map(_within, written, known))
    return bool(written == known)


def probe_again(trace: Trace, children: Children) -> Iterator[Check]:
    """Only built-in kinds look again: a trace may come from anywhere, and runs no code."""
    last = {
        (each.name, each.item): each
        for each in trace.steps
        if each.phase == "probes" and each.result != "skipped"
    }
    if not last:
        yield Check("live", "skipped", "The run probed no page.")
    with tempfile.TemporaryDirectory() as scratch:
        for attempt in last.values():
            yield _again(
                attempt,
                NetworkContext(Path(scratch), os.environ, children, time.monotonic() + _PATIENCE),
            )


def _again(attempt: Attempt, reach: NetworkContext) -> Check:
    kind, name = registry.find("probes", attempt.uses), f"live {attempt.name}"
    if MASK in str([attempt.evidence.get("url"), attempt.evidence.get("assertions")]):
        return Check(name, "skipped", "It needs a secret, which the trace does not have.")
    try:
        verdict = kind.verify_live(attempt.evidence, reach) if kind else None
    except Fault as fault:
        return Check(name, "inconclusive", str(fault))
    except (LookupError, TypeError, ValueError):
        return Check(name, "skipped", "The run saw no page there to compare with.")
    if verdict is None:
        return Check(name, "skipped", f"A `{attempt.uses}` probe is not run again.")
    return Check(name, verdict.result, verdict.message)
