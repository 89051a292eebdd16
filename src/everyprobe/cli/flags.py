"""The flags that several commands share. Those of the options follow from their declarations."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from everyprobe.core.declaring import Option
from everyprobe.core.errors import InputError
from everyprobe.core.options import FOLDS, SCORES, options_of

Command = Callable[..., int]

OUTPUT = "Output"  # a heading of --help


def flag(text: str, metavar: str | None = None, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **more)


def output(name: str, metavar: str | None, text: str) -> Any:
    return flag(text, metavar, name, rich_help_panel=OUTPUT)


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
RankBy = Annotated[
    str | None,
    flag(
        "What to rank by. For one factor of classes, accuracy is the default.",
        "worst|mean|accuracy|auroc|FACTOR",
        rich_help_panel=SCORES,
    ),
]
TestFactors = Annotated[
    Path | None, flag("The factors of the test rows.", "FILE", rich_help_panel=FOLDS)
]
Features = Annotated[
    Path, typer.Argument(help="The representation: a file, FILE:KEY, a folder or a pattern.")
]
Factors = Annotated[Path | None, typer.Argument(help="What it should encode. Default: same file.")]


def with_options(*keywords: Any) -> Callable[[Command], Command]:
    """Give a command a flag for each of these keywords. It gets them as the library takes them."""
    options = [option for option in options_of(*keywords) if option.flag]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def parsed(**given: Any) -> int:
            for option in options:
                value = given[option.name]
                if bool in option.kinds:
                    given[option.name] = value != option.default  # the flag turns the default over
                elif value is not None:
                    given[option.name] = option.parsed(value)
            return command(**given)

        declared = inspect.signature(command).parameters.values()
        parameters = [named for named in declared if named.kind != named.VAR_KEYWORD]
        parameters += map(_parameter, options)
        parsed.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        parsed.__annotations__ = {named.name: named.annotation for named in parameters}
        return parsed

    return decorate


def files_among(options: Mapping[str, Any]) -> list[Path]:
    """The inputs that options name, which no output may overwrite."""
    from everyprobe.io.sources.files import Files

    given = (options.get(name) for name in ("controls", "sample_weight", "ids", "by"))
    paths = (text for text in given if text and Files.are_named_by(text))
    return [Path(path) for path in paths if Path(path.split(":")[0]).exists()]


def metavar(option: Option) -> str | None:
    shapes = {int: "N", float: "X", Sequence[str]: "A,B"}
    shown = [*(shapes[kind] for kind in option.kinds if kind in shapes), *option.words]
    return option.metavar or "|".join(shown) or None


def names_for(plural: str, choices: Sequence[list[str]], given: str | None) -> list[str]:
    """Those of --names, or else the first choice whose names all differ."""
    count = len(choices[0])
    if given is not None:
        choices = [[name.strip() for name in given.split(",")]]
    for names in choices:
        if len(set(names)) == len(names) == count and all(names):
            return names
    raise InputError(f"{count} {plural} need {count} different names; give them with --names.")


def names_of_files(plural: str, paths: Sequence[Path], given: str | None) -> list[str]:
    from everyprobe.io.sources.files import Files

    return names_for(plural, [[Files.of(path).name for path in paths], [*map(str, paths)]], given)


def _parameter(option: Option) -> inspect.Parameter:
    shown = flag(option.help, metavar(option), str(option.flag), rich_help_panel=option.group)
    kind: Any
    default: bool | str | None
    if bool in option.kinds:
        kind = Annotated[bool, shown]
        default = False
    else:
        kind = Annotated[str | None, shown]
        default = None if option.default is None else str(option.default)
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
    )
