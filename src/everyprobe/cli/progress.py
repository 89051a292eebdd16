"""What the terminal shows of a long audit: its progress bar, and its checkpoints."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import filesize, progress

from everyprobe.cli import terminal
from everyprobe.run.checkpoints import checkpointing

CHECKPOINTS = ".everyprobe-checkpoints"


@contextmanager
def resumable(options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The options, with checkpoints that outlast any failure, even one in writing the results."""
    with checkpointing(options["checkpoint"] or CHECKPOINTS) as checkpoints:
        try:
            yield {**options, "checkpoint": checkpoints}
        except BaseException:
            if checkpoints.in_use:
                where = _kept_in(checkpoints.files[0].parent, checkpoints.files)
                terminal.aside(
                    "Stopped. ", f"The same command goes on from its checkpoint, {where}."
                )
            raise


@contextmanager
def caching(options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A command keeps its features unless it is told not to, and says so however it ends."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "everyprobe"
    if str(options["cache"] or usual).lower() == "none":
        yield {**options, "cache": None}
        return
    folder = Path(options["cache"] or usual).expanduser()
    if folder.is_dir() and not options["cache"]:
        folder.chmod(0o700)  # with whatever earlier releases left in it
    try:
        yield {**options, "cache": folder}
    finally:
        if files := [*folder.glob("*/*/*.npy")]:
            kept = f"Features are kept {_kept_in(folder, files)}"
            terminal.aside("Cache: ", f"{kept}. Delete it at will, or pass --cache none.")


def _kept_in(folder: Path, files: list[Path]) -> str:
    n_bytes = sum(file.stat().st_size for file in files if file.exists())
    return f"in {folder} ({filesize.decimal(n_bytes)}), which only you can read"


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
