"""Where a command's words go: results to stdout, and progress, warnings and errors to stderr."""

import json
import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from rich.console import Console, Group, RenderableType
from rich.text import Text

from decision.api.result import Result
from decision.reports.render import Finding
from decision.reports.render.terminal import to_terminal
from decision.reports.render.text import printable
from decision.support.progress import Report

_LOG_EVERY_SECONDS = 10


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, which says that a gate failed. Nobody reading the notes is no reason to stop."""
        if not self.stderr:
            raise BrokenPipeError
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Drop what is written from now on, and what is still buffered, of which Python would complain at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _console(*, stderr: bool = False) -> Console:
    # Markup and emoji codes are off, so "[red]" in a user's text stays text. Style with Text objects.
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def show(*renderables: RenderableType) -> None:
    console = _console()
    if console.is_terminal:
        console.print(Group(*renderables))
        return
    with console.capture() as captured:
        console.print(Group(*renderables))
    sys.stdout.writelines(f"{line.rstrip()}\n" for line in captured.get().splitlines())  # Rich pads with spaces.


def show_json(value: object) -> None:
    """One JSON object on one line. ASCII, so that it is safe for any terminal and any encoding."""
    sys.stdout.write(json.dumps(value, allow_nan=False) + "\n")


def show_result(result: Result[Any], as_json: bool, cautions: Iterable[Finding] = ()) -> None:
    if as_json:
        show_json(result.as_json)
    else:
        show(to_terminal(result.document), "")
    for caution in cautions:
        warn(caution.text)


def _say(prefix: str, style: str, message: str) -> None:
    text = Text.assemble((prefix, style), printable(message, keep_lines=True))
    _console(stderr=True).print(text, soft_wrap=True)


def wrote(result: Result[Any]) -> None:
    if result.written:
        note(f"Wrote {(', ' if len(result.written) > 2 else ' and ').join(map(str, result.written))}.")


def note(message: str) -> None:
    _say("", "", message)


def warn(message: str) -> None:
    _say("warning: ", "bold yellow", message)


def error(message: str) -> None:
    _say("error: ", "bold red", message)


def next_step(command: str, purpose: str = "") -> None:
    """Name the natural next command. Quote any path or name in it with ``support.shell``."""
    _say(f"Next, {purpose}: " if purpose else "Next: ", "dim", command)


class LogHandler(logging.Handler):
    """Prints what the package logs: INFO as a note, anything higher as a warning."""

    def emit(self, record: logging.LogRecord) -> None:
        (warn if record.levelno > logging.INFO else note)(record.getMessage())


@contextmanager
def progress(description: str) -> Iterator[Report]:
    """Yield ``report(done, total)``, which draws a bar in a terminal and otherwise logs a line now and then."""
    console = _console(stderr=True)
    if not console.is_terminal:
        last = time.monotonic()

        def log(done: int, total: int | None) -> None:
            nonlocal last
            if time.monotonic() - last >= _LOG_EVERY_SECONDS:
                last = time.monotonic()
                note(f"{description}: {done:,}" + (f" of {total:,}" if total else ""))

        yield log
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
