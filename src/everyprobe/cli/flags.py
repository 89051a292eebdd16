"""The flags that several commands share. Those of the options follow from their declarations."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from everyprobe.core.declaring import Option
from everyprobe.core.errors import InputError
from everyprobe.core.options import FOLDS, options_of

Command = Callable[..., int]


def flag(text: str, metavar: str | None = None, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **more)


def output(name: str, metavar: str | None, text: str) -> Any:
    return flag(text, metavar, name, rich_help_panel="Output")


Json = Annotated[
    Path | None, output("--json", "PATH|-", "Write the result as JSON; - is standard output.")
]
Report = Annotated[Path | None, output("--report", "PATH", "Write an HTML report.")]
FailBelow = Annotated[
    float | None, output("--fail-below", "R2", "Exit with status 1 if a worst R² is below this.")
]
FailAbove = Annotated[
    float | None,
    output("--fail-above", "R2", "Exit with status 1 unless the limit on the best R² is this low."),
]
RankBy = Annotated[str, flag("What to rank by.", "worst|mean|FACTOR", rich_help_panel="Scores")]
TestFactors = Annotated[
    Path | None, flag("The factors of the test rows.", "FILE", rich_help_panel=FOLDS)
]
Features = Annotated[
    Path, typer.Argument(help="The representation: a file, FILE:KEY, a folder or a pattern.")
]
Factors = Annotated[Path | None, typer.Argument(help="What it should encode. Default: same file.")]


def with_options(*keywords: Any) -> Callable[[Command], Command]:
    """Give a command a flag for each of these keywords. It gets them as the library takes them."""
    options = [each for each in options_of(*keywords) if each.flag]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def parsed(**given: Any) -> int:
            for each in options:
                value = given[each.name]
                if bool in each.kinds:
                    given[each.name] = value != each.default  # the flag turns the default over
                elif value is not None:
                    given[each.name] = each.parsed(value)
            return command(**given)

        own = inspect.signature(command).parameters.values()
        every = [
            *(each for each in own if each.kind != each.VAR_KEYWORD),
            *map(_parameter, options),
        ]
        parsed.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        parsed.__annotations__ = {each.name: each.annotation for each in every}
        return parsed

    return decorate


def files_among(options: Mapping[str, Any]) -> list[Path]:
    """The inputs that options name, which no output may overwrite."""
    from everyprobe.io.sources.files import Files

    given = (options.get(name) for name in ("controls", "sample_weight", "ids"))
    named = (each for each in given if each and Files.are_named_by(each))
    return [Path(each) for each in named if Path(each.split(":")[0]).exists()]


def with_cache(options: Mapping[str, Any]) -> dict[str, Any]:
    """A command keeps its features unless it is told not to."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "everyprobe"
    given = options["cache"] or usual
    return {**options, "cache": None if str(given).lower() == "none" else given}


def metavar(option: Option) -> str | None:
    shapes = {int: "N", float: "X", Sequence[str]: "A,B"}
    shown = [*(shapes[kind] for kind in option.kinds if kind in shapes), *option.words]
    return option.metavar or "|".join(shown) or None


def names_for(plural: str, choices: Sequence[list[str]], given: str | None) -> list[str]:
    """Those of --names, or else the first choice whose names all differ."""
    count = len(choices[0])
    for names in choices if given is None else [[name.strip() for name in given.split(",")]]:
        if len(set(names)) == len(names) == count and all(names):
            return names
    raise InputError(f"{count} {plural} need {count} different names; give them with --names.")


def names_of_files(plural: str, paths: Sequence[Path], given: str | None) -> list[str]:
    from everyprobe.io.sources.files import Files

    return names_for(plural, [[Files.of(each).name for each in paths], [*map(str, paths)]], given)


def _parameter(option: Option) -> inspect.Parameter:
    is_switch = bool in option.kinds
    default = False if is_switch else None if option.default is None else str(option.default)
    own = flag(option.help, metavar(option), str(option.flag), rich_help_panel=option.group)
    kind = Annotated[bool, own] if is_switch else Annotated[str | None, own]
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
    )
