"""Long passes over the rows: their progress bar, their checkpoints and their cluster."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from rich import progress

from everyprobe.cli import terminal
from everyprobe.engine.checkpoints import Checkpoints
from everyprobe.engine.connection import connected
from everyprobe.engine.execution import Course


@contextmanager
def checkpointing(folder: Path) -> Iterator[Checkpoints]:
    """They outlast any failure, even one in writing the results."""
    checkpoints = Checkpoints(folder, partial(terminal.aside, "Note: "))
    try:
        yield checkpoints
    except KeyboardInterrupt:
        if checkpoints.in_use:
            terminal.aside("Stopped. ", "The same command goes on from its checkpoint.")
        raise
    checkpoints.clear()


@contextmanager
def running(title: str, cluster: str | None, checkpoints: Checkpoints) -> Iterator[Course]:
    console = terminal.console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn(title),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[rows]}"),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task = bar.add_task(title, total=None, rows="")

    def show(done: int, total: int) -> None:
        if done < bar.tasks[task].completed:  # another pass
            bar.reset(task)
        bar.update(task, completed=done, total=total, rows=f"{done:,} of {total:,} rows")

    with bar, connected(cluster) if cluster else nullcontext() as client:
        yield Course(client, checkpoints, show)
