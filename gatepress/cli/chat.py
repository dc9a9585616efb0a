"""`chat`."""

import io
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from gatepress.cli import completion, output, readers
from gatepress.engine.notices import Notice, Progress
from gatepress.engine.turn import Recalled
from gatepress.errors import Stopped, UsageError
from gatepress.process.stop import stop_on_signals
from gatepress.service.chat import Chat
from gatepress.service.queries import Queries
from gatepress.text.wording import counted, printable, shortened
from gatepress.trace.model import Trace

_ENDINGS = ("exit", "quit", "/exit", "/quit")


class _Terminal:
    """Answers and notes go to stdout, unless JSON is to go there."""

    def __init__(self, *, to_stderr: bool, debug: bool) -> None:
        self._to_stderr, self._debug, self._is_mid_line = to_stderr, debug, False

    def recalled(self, recalled: Recalled) -> None:
        if not self._debug:
            return
        rules = ", ".join(f"{name} {len(texts)}" for name, texts in recalled.profile.items())
        self.note(
            f"Memory: {counted(recalled.hit_count, 'hit')} among "
            f"{counted(recalled.searched, 'message')}; {recalled.history_count} sent as history; "
            f"rules: {rules}."
        )
        for hit in recalled.hits:
            self.note(
                f"  {hit.score:.2f}  {hit.created_at[:10]}  {hit.role}: {shortened(hit.text)}"
            )

    def answering(self, text: str) -> None:
        start = r"\n" if self._is_mid_line else r"^|\n"
        text, self._is_mid_line = re.sub(rf"({start})»", r"\1 »", text), True  # Only ours begin so.
        with suppress(OSError):
            click.echo(text, nl=False, err=self._to_stderr)

    def note(self, message: str) -> None:
        """With a mark of its own, and a colour that no answer can have."""
        self.end_line()
        output.emit(click.style(f"» {printable(message)}", fg="cyan"), to_stderr=self._to_stderr)

    def end_line(self) -> None:
        if self._is_mid_line:
            output.emit("", to_stderr=self._to_stderr)
        self._is_mid_line = False

    def progress(self, progress: Progress) -> None:
        if isinstance(progress, Notice):
            self.note(progress.message)


@click.command("chat", epilog=output.examples("chat notes", "chat notes --continue"))
@click.argument("key", shell_complete=completion.keys)
@click.option("--continue", "continues", is_flag=True, help="Go on from the last messages.")
@click.option(
    "--history-limit",
    type=click.IntRange(0, 10**6),
    default=20,
    show_default=True,
    metavar="N",
    help="Send at most the last N messages with a turn.",
)
@click.option("--debug-memory", is_flag=True, help="Show what each turn recalls, with scores.")
@output.common_options
def command(
    key: str, continues: bool, history_limit: int, debug_memory: bool, file: Path, as_json: bool
) -> int:
    """Talk with the drafter of KEY, until `exit` or the end of input.

    What you say of how its posts should be becomes a rule. It exits 1 if a turn failed.
    """
    queries = Queries(file, progress=readers.IndexProgress())
    chat = Chat(queries, key, continues=continues, history=history_limit)
    terminal = _Terminal(to_stderr=as_json, debug=debug_memory)
    is_typed = bool(sys.stdin and sys.stdin.isatty())
    if is_typed:
        terminal.note(f"Talking with the drafter of {key}. Ctrl-C stops an answer; `exit` leaves.")
    if continues:
        terminal.note(f"Continuing from {counted(len(chat.earlier()), 'message')}.")
    stopped_by = None
    try:
        for line in filter(None, map(str.strip, _typed() if is_typed else _piped())):
            if line.lower() in _ENDINGS:
                break
            with stop_on_signals() as stop, suppress(Stopped):
                _report(chat.say(line, terminal, stop, terminal.progress), terminal)
            if stop.signal and not (is_typed and stop.signal == signal.SIGINT):
                stopped_by = stop.signal
                break
    except KeyboardInterrupt:
        stopped_by = signal.SIGINT
    if chat.turns and (is_typed or stopped_by):
        terminal.note(f"The conversation is kept: gatepress chat {key} --continue")
    if as_json:
        output.print_json(chat.turns)
    return 128 + stopped_by if stopped_by else int(any(t.outcome == "failed" for t in chat.turns))


def _report(turn: Trace, terminal: _Terminal) -> None:
    terminal.end_line()
    if failure := turn.failure:
        is_kept = any((each.name, each.result) == ("message", "pass") for each in turn.steps)
        fate = (
            "Your message is kept, and made no rule." if is_kept else "Your message was not kept."
        )
        cause = "Stopped." if turn.outcome == "interrupted" else f"{failure.message} {failure.next}"
        output.say(f"{cause} {fate}", to_stderr=True)


def _piped() -> Iterator[str]:
    lines = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape") if sys.stdin else ()
    for number, line in enumerate(lines, 1):
        if re.search("[\0\udc80-\udcff]", line):
            cause = f"Line {number} of the input is not UTF-8, so it and the rest were not sent."
            raise UsageError(cause, "Save it as UTF-8.")
        yield line


def _typed() -> Iterator[str]:
    """A paste of several lines is one message. Ctrl-C clears a line, and leaves at an empty one."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    session: PromptSession[str] = PromptSession(output=create_output(always_prefer_tty=True))
    while True:
        try:
            yield session.prompt("> ")
        except EOFError:
            return
        except KeyboardInterrupt:
            if not session.default_buffer.text:
                raise
