"""The program: its commands, and how their errors end it."""

import gc
import io
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer

from everyprobe._version import __version__
from everyprobe.cli import help_pages, terminal
from everyprobe.core.errors import InputError, MissingExtra, TrainingError, on_command_line
from everyprobe.core.files_read import noting_reads

BAD_INPUT = 2

app = typer.Typer(
    cls=help_pages.ProgramHelp,
    epilog=help_pages.CLOSING,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"everyprobe {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, hidden=True)
    ] = False,
) -> None:
    """Score every linear probe of a representation at once, and name its worst task."""


for name, page in help_pages.PAGES.items():
    app.command(
        cls=help_pages.CommandHelp,
        rich_help_panel=page.heading,
        epilog=f"Example: everyprobe {name} {page.example}",
    )(getattr(import_module(f"everyprobe.cli.commands.{name}"), name))


@cache
def _command() -> Any:
    return typer.main.get_command(app)


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status."""
    command = _command()
    token = on_command_line.set(True)
    try:
        with noting_reads():
            status = command.main([*arguments] or ["--help"], "everyprobe", standalone_mode=False)
        return status or 0
    except (InputError, MissingExtra, TrainingError) as error:
        message = str(error)
    except typer.TyperException as error:
        cause = getattr(error, "format_message", error.__str__)()
        message = f"{cause.rstrip('.')}; see --help."
    except OSError as error:
        message = f"{error}; check the path, its permissions and the free disk space."
    except MemoryError:
        message = "This input does not fit in memory; use fewer columns or folds, or .npy files."
    finally:
        on_command_line.reset(token)
    terminal.error(message)
    return BAD_INPUT


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show is no error
    gc.set_threshold(50_000)  # imports make many objects, and next to no garbage
    status = run(sys.argv[1:])
    gc.freeze()  # or the interpreter would walk through all of them again as it ends
    sys.exit(status)
