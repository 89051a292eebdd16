"""What the terminal shows of a long audit: its progress bar, and its checkpoints."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich import progress

from everyprobe.cli import terminal
from everyprobe.run.checkpoints import checkpointing

CHECKPOINTS = ".everyprobe-checkpoints"


@contextmanager
def resumable(options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The options, with checkpoints that outlast any failure, even one in writing the results."""
    with checkpointing(options["checkpoint"] or CHECKPOINTS) as checkpoints:
        try:
            yield {**options, "checkpoint": checkpoints}
        except KeyboardInterrupt:
            if checkpoints.in_use:
                terminal.aside("Stopped. ", "The same command goes on from its checkpoint.")
            raise


@contextmanager
def bar(label: str = "Auditing") -> Iterator[Callable[[int, int], None]]:
    console = terminal.console(stderr=True)
    display = progress.Progress(
        progress.TextColumn(label),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[rows]}"),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task = display.add_task("", total=None, rows="")

    def show(done: int, total: int) -> None:
        if done < display.tasks[task].completed:  # another pass
            display.reset(task)
        rows = f"{done:,} of {total:,} rows"
        display.update(task, completed=done, total=total, rows=rows)
        tell(rows)

    with terminal.notes(), terminal.working(label, spinner=False) as tell, display:
        yield show
