"""Printing. Every string goes through `text`, so users' names cannot style or move anything."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from everyprobe.core.errors import Finding, by_rank

if TYPE_CHECKING:
    from everyprobe.report.verdict import Verdict

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
LINE_SECONDS = 3.0  # until the first plain line of progress
_LONGEST_SILENCE = 60.0  # seconds
_WIDEST = 100  # characters
_COLOURS = {"good": "green", "fair": "yellow", "poor": "red"}


def text(content: object, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(content)), style)


def console(stderr: bool = False) -> Console:
    output = Console(stderr=stderr, highlight=False)
    output.width = min(output.width, _WIDEST) if output.is_terminal else _WIDEST
    return output


def error(message: str) -> None:
    aside("Error: ", message, "bold red")


def aside(label: str, message: object, style: str = "dim") -> None:
    console(stderr=True).print(text(label, style) + text(message), soft_wrap=True)


@contextmanager
def working(label: str, spinner: bool = True) -> Iterator[Callable[[str], None]]:
    """A spinner. A file cannot hold one, so it gets plain lines, ever further apart.

    It yields the call that says how far the work has come.
    """
    errors = console(stderr=True)
    if errors.is_terminal:
        with errors.status(text(label)) if spinner else nullcontext():
            yield lambda _: None
        return
    start = time.monotonic()
    done = threading.Event()
    latest = ""

    def record(message: str) -> None:
        nonlocal latest
        latest = f"{message}; "

    def print_lines() -> None:
        wait = LINE_SECONDS
        while not done.wait(wait):
            aside(f"{label}: ", f"{latest}{time.monotonic() - start:,.0f} s so far")
            wait = min(1.5 * wait, _LONGEST_SILENCE)

    thread = threading.Thread(target=print_lines, daemon=True)
    thread.start()
    try:
        yield record
    finally:
        done.set()
        thread.join()


class _Notes(logging.Handler):
    def __init__(self, progress: Callable[[str], None]) -> None:
        super().__init__()
        self.kept: list[str] = []
        self._progress = progress

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "everyprobe.reading":
            self.kept.append(record.getMessage())
        elif record.name == "everyprobe.progress":
            self._progress(record.getMessage())
        else:
            aside("Note: ", record.getMessage())


@contextmanager
def notes(progress: Callable[[str], None] = lambda _: None) -> Iterator[None]:
    """Show what the library logs. Notes on reading wait for success, so an error stands alone."""
    logger = logging.getLogger("everyprobe")
    level = logger.level
    handler = _Notes(progress)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    for note in dict.fromkeys(handler.kept):
        aside("Note: ", note)


def show_warnings(findings: Iterable[Finding]) -> None:
    warnings, line = by_rank(findings)
    for finding in warnings:
        aside(f"Warning ({finding.code}): ", finding, "yellow")
    if line:
        aside("Notes: ", line)


def show_verdict(console: Console, verdict: "Verdict") -> None:
    console.print(text(verdict.headline, f"bold {_COLOURS[verdict.tone]}"))
    console.print()
    console.print(_facts(verdict.points))
    console.print()


def _facts(points: Mapping[str, str]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", max_width=24, overflow="fold")
    grid.add_column(overflow="fold")
    for key, value in points.items():
        grid.add_row(text(key), text(value))
    return grid


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    grid = Table(box=None, pad_edge=False, padding=(0, 1))
    for place, title in enumerate(header):
        grid.add_column(text(title), justify="right" if place else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(text, row))
    return grid
