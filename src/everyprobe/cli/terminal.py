"""Printing. Every string goes through `text`, so users' names cannot style or move anything."""

import logging
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from everyprobe.core.errors import Finding
    from everyprobe.report.verdict import Verdict

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
LINE_SECONDS = 5.0
_WIDEST = 100
_COLOURS = {"good": "green", "fair": "yellow", "poor": "red"}


def text(content: object, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(content)), style)


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, highlight=False)
    made.width = min(made.width, _WIDEST) if made.is_terminal else _WIDEST
    return made


def error(message: str) -> None:
    aside("Error: ", message, "bold red")


def aside(label: str, message: object, style: str = "dim") -> None:
    console(stderr=True).print(text(label, style) + text(message), soft_wrap=True)


def working(message: str) -> AbstractContextManager[Any]:
    return console(stderr=True).status(text(message))


class Lines:
    """Progress where standard error is a file, which cannot hold a bar: a line now and then."""

    def __init__(self, label: str) -> None:
        self._label, self._due = label, time.monotonic() + LINE_SECONDS

    def offer(self, message: str) -> None:
        if time.monotonic() >= self._due and not console(stderr=True).is_terminal:
            aside(f"{self._label}: ", message)
            self._due = time.monotonic() + LINE_SECONDS


class _Notes(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.kept: list[str] = []
        self._lines = Lines("Working")

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "everyprobe.reading":
            self.kept.append(record.getMessage())
        elif record.name == "everyprobe.progress":
            self._lines.offer(record.getMessage())
        else:
            aside("Note: ", record.getMessage())


@contextmanager
def notes() -> Iterator[None]:
    """Show what the library logs. Notes on reading wait for success, so an error stands alone."""
    logger = logging.getLogger("everyprobe")
    level = logger.level
    logger.addHandler(handler := _Notes())
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    for note in dict.fromkeys(handler.kept):
        aside("Note: ", note)


def show_warnings(warnings: Iterable["Finding"], label: str = "") -> None:
    for finding in warnings:
        aside(f"Warning ({finding.code}): ", f"{label}{finding}", "yellow")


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
    made = Table(box=None, pad_edge=False, padding=(0, 1))
    for place, title in enumerate(header):
        made.add_column(text(title), justify="right" if place else "left", overflow="fold")
    for row in rows:
        made.add_row(*map(text, row))
    return made
