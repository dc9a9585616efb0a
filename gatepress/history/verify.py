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
from gatepress.trace.state import RunState

LIMITS = (
    "This shows that the folder is consistent, not that it is true. Whoever can rewrite all of it "
    "can forge every hash. Only a pushed commit's trailer is out of their reach, and that vouches "
    "for the journal up to the commit: not for the push, the deploy or the probes, and not for a "
    "run that pushed nothing or was deleted."
)
_TIMEOUT = 30.0
_EVIDENCE = re.compile(r"(?m)^[ *]*Gatepress-Evidence: (\d{1,9}) ([0-9a-f]{64})\s*$")
_Finding = tuple[Result, str]


class Check(Struct, omit_defaults=True):
    check: str
    result: Result
    message: str
    remedy: str = "Treat its evidence with doubt, or restore its folder from a backup."


class Verification:
    """`trace` is the journal's fold, or None if the journal cannot be read."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._events: list[events.Event] = []
        self._hashes: list[str] = []
        self.checks = [Check("journal", *self._journal())]
        self.trace = RunState.fold(self._events).trace() if self._events else None
        if self.trace:
            self.checks += [Check("trace", *self._fold(self.trace))]
            self.checks += [Check("artifacts", *self._artifacts(self.trace))]
            self.checks += [Check("messages", *each) for each in self._messages()]

    @property
    def _was_cut_short(self) -> bool:
        resumed = any(isinstance(each, events.RunResumed) for each in self._events)
        return resumed or not isinstance(self._events[-1], events.RunFinished)

    def _journal(self) -> _Finding | tuple[Result, str, str]:
        path = self._folder / journal.FILE_NAME
        try:
            alive, history = journal.has_writer(self._folder), journal.read(self._folder).events
            *lines, rest = path.read_bytes().split(b"\n")
        except OSError as error:
            return "fail", f"{files.describe(error)}."
        except RecordError as error:
            return "fail", error.message, error.remedy
        if not history:
            return "fail", f"{path} has no whole line."
        lines, start, last = lines[: len(history)], RunState.fold(history[:1]).start, history[-1]
        self._events, self._hashes = history, [hashlib.sha256(line).hexdigest() for line in lines]
        if (start.workflow_key, start.run_id) != self._folder.parts[-2:]:
            return "fail", f"It is that of run {start.run_id} of {start.workflow_key}."
        chained = f"Each of {counted(len(lines), 'line')} holds the hash of the one before"
        if not isinstance(last, events.RunFinished):
            return "warn", f"{chained}, but the run {'is still going' if alive else 'never ended'}."
        # No later line holds the last one's hash, so it is held to its own form, and to trace.json.
        written, known = msgspec.json.decode(lines[-1]), msgspec.to_builtins(last)
        if msgspec.json.encode(written) != lines[-1] or not _within(written, known):
            return "fail", f"{path}:{len(lines)}: the last line was changed."
        if rest and not alive:
            return "fail", f"{path}:{len(lines) + 1}: something follows the run's end."
        return "pass", f"{chained}."

    def _fold(self, whole: Trace) -> _Finding:
        try:
            content = (self._folder / store.TRACE_FILE).read_bytes()
            journal.refuse_newer(self._folder / store.TRACE_FILE, content)
            written, trace = msgspec.json.decode(content), msgspec.json.decode(content, type=Trace)
        except (OSError, RecordError, msgspec.MsgspecError, ValueError, RecursionError) as error:
            return "fail", f"trace.json cannot be read: {str(error).rstrip('.')}."
        known = msgspec.to_builtins(whole)
        if trace == whole and _within(written, known):
            return "pass", "trace.json is the journal's fold."
        state = RunState.fold(self._events[:1])
        for event in self._events if trace.outcome == "running" else ():
            state.apply(event)
            if state.header.scope == trace.scope and state.trace() == trace:
                return "warn", f"trace.json is the fold of only the first {event.seq} lines."
        differing = [key for key in written | known if written.get(key, 0) != known.get(key, 0)]
        return "fail", f"trace.json differs from the journal's fold in {listed(differing)}."

    def _artifacts(self, trace: Trace) -> _Finding:
        stored = {each.path_or_url: each.sha256 for each in trace.artifacts if each.sha256}
        if faults := list(filter(None, map(self._fault_of, stored, stored.values()))):
            return "fail", f"{listed(faults, 10)}."
        message = f"{counted(len(stored), 'file')} with the hash that the journal has."
        names = (f"artifacts/{name}" for name in sorted(files.names_in(self._folder / "artifacts")))
        if strays := [name for name in names if name not in stored and "/." not in name]:
            unlisted = f"The journal does not list {listed(strays)}"
            if self._was_cut_short:
                return "warn", f"{message} {unlisted}, as after a crash."
            return "fail", f"{unlisted}."
        return "pass", message

    def _fault_of(self, name: str, digest: str) -> str | None:
        if not (file := store.artifact_file(self._folder, name)):
            return f"{name} is missing"
        try:
            return None if files.sha256_of(file) == digest else f"{name} was changed"
        except OSError as error:
            return f"{name} cannot be read ({error.strerror})"

    def _messages(self) -> Iterator[_Finding]:
        hashes = [each.sha256 for each in self._events if isinstance(each, events.MessageKept)]
        file = store.artifact_file(self._folder, messages.FILE_NAME)
        content = file.read_bytes() if file and os.access(file, os.R_OK) else b""
        *lines, rest = content.split(b"\n")
        found = [hashlib.sha256(line).hexdigest() for line in lines]
        has_more = bool(rest) or len(found) > len(hashes)
        if found[: len(hashes)] != hashes or (has_more and not self._was_cut_short):
            yield "fail", f"{messages.FILE_NAME} is not as the journal has it."
        elif hashes:
            yield "pass", f"{counted(len(hashes), 'message')} with the hash that the journal has."

    def compare_with(self, repositories: Iterator[Git], *, must_have_it: bool) -> None:
        found = self._commits(RunState.fold(self._events), repositories, must_have_it)
        self.checks += [Check("commit", *each) for each in found]

    def _commits(self, state: RunState, gits: Iterator[Git], must_have_it: bool) -> list[_Finding]:
        """A commit that names this run is sought too, since a forged journal could leave it out."""
        trace = state.trace()
        trees = {
            str(each.evidence.get("commit")): each.evidence.get("tree")
            for each in trace.steps
            if each.phase == "commit" and each.result in ("pass", "warn")
        }
        merged = state.landed("branch") and state.landed()  # The forge made that commit.
        if trace.scope.commit and not merged:
            trees[trace.scope.commit] = trace.scope.tree
        landed = (state.landed("branch") or state.landed(), state.landed("revert"))
        search = (
            "--no-show-signature",
            "--format=%H",
            "-F",
            f"--grep=Gatepress-Run: {trace.run_id}",
        )
        looked = []
        for git in gits:
            looked.append(str(git.cwd))
            named = dict.fromkeys(
                [*filter(None, landed), *git.run("log", "--all", *search).text.split()]
            )
            commits = filter(re.compile("[0-9a-f]{40,64}").fullmatch, named)
            if found := list(filter(None, (self._commit(git, c, trees, state) for c in commits))):
                return found
        if not state.status.may_have_pushed:
            return [("skipped", "The run pushed nothing, so no commit vouches for it.")]
        if not looked:
            return [("skipped", "The repository is not at hand. Name it with --repo.")]
        absent = f"Its commit is not in {listed(looked)}. Fetch there, or give --repo."
        return [("fail" if must_have_it else "warn", absent)]

    def _commit(
        self, git: Git, sha: str, trees: dict[str, Any], state: RunState
    ) -> _Finding | None:
        shown = git.run("--no-replace-objects", "cat-file", "commit", sha)
        if shown.code != 0:
            return None
        tree, name = shown.text.split()[1], sha[:7]
        if trees.get(sha, tree) != tree:
            return (
                "fail",
                f"{name} has the tree {tree[:7]}, not {str(trees[sha])[:7]} which was checked.",
            )
        trailers = [(int(seq), digest) for seq, digest in _EVIDENCE.findall(shown.text)]
        held = [seq for seq, digest in trailers if self._hashes[seq - 1 : seq] == [digest]]
        if not trailers and sha not in trees:
            return None  # A forge's merge commit, or a person's that mentions the run.
        if not held:
            return "fail", f"The Gatepress-Evidence trailer of {name} is not of this journal."
        on_a_remote = ("for-each-ref", "--count=1", "--contains", sha, "refs/remotes")
        if not state.status.may_have_pushed and git.run(*on_a_remote).out:
            return "warn", f"{name} is on a remote's branch, and the journal has no push of it."
        has = f"the checked tree {tree[:7]}, and its trailer" if sha in trees else "a trailer that"
        return "pass", f"{name} has {has} vouches for the first {held[-1]} lines."


def _within(written: Any, known: Any) -> bool:
    """Equal, but for fields that a later release added, which an older trace lacks."""
    if isinstance(written, dict) and isinstance(known, dict):
        return all(key in known and _within(value, known[key]) for key, value in written.items())
    if isinstance(written, list) and isinstance(known, list):
        return len(written) == len(known) and all(map(_within, written, known))
    return bool(written == known)


def probe_again(trace: Trace, children: Children) -> Iterator[Check]:
    """Only built-in kinds look again: a trace may come from anywhere, and runs no code."""
    ran = [each for each in trace.steps if each.phase == "probes" and each.result != "skipped"]
    if not (probes := msgspec.structs.replace(trace, steps=ran).last_attempts()):
        yield Check("live", "skipped", "The run probed no page.")
    with tempfile.TemporaryDirectory() as scratch:
        for attempt in probes:
            context = NetworkContext(
                Path(scratch), os.environ, children, time.monotonic() + _TIMEOUT
            )
            yield _again(attempt, context)


def _again(attempt: Attempt, context: NetworkContext) -> Check:
    kind, name = registry.find("probes", attempt.uses), f"live {attempt.name}"
    if MASK in str([attempt.evidence.get("url"), attempt.evidence.get("assertions")]):
        return Check(name, "skipped", "It needs a secret, which the trace does not have.")
    try:
        verdict = kind.verify_live(attempt.evidence, context) if kind else None
    except Fault as fault:
        return Check(name, "inconclusive", fault.message, fault.remedy)
    except (LookupError, TypeError, ValueError):
        return Check(name, "skipped", "The run saw no page there to compare with.")
    if verdict is None:
        return Check(name, "skipped", f"A `{attempt.uses}` probe is not run again.")
    if verdict.result == "pass":
        return Check(name, "pass", verdict.message)
    is_gone = verdict.evidence.get("status") in (404, 410)
    changed = "The page is gone" if is_gone else "The page has changed"
    remedy = f"{changed} since the run. That casts no doubt on the trace; look at the site."
    return Check(
        name,
        verdict.result,
        verdict.message,
        remedy if verdict.result == "fail" else verdict.remedy,
    )
